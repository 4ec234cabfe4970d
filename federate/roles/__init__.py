"""The federates that an exercise is made of."""
