"""Learning from a driver while the exercise goes on."""
