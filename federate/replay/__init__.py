"""Playing a recording or a DIS capture into an exercise."""
