"""The language that agents are written in: sensors, primitives, expressions and the lane-parallel machine."""
