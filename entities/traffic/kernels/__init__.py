"""The compiled loops of one step: survey the lanes, perceive, and, once agents have decided, act."""
