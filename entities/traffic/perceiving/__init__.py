"""The start of a step, compiled: survey the lanes, find collisions, and fill the observations."""
