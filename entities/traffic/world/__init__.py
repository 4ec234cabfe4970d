"""What the compiled loops of a step share: the arrays, and where things are on the lanes."""
