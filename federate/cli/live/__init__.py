"""Commands that run an exercise, or join one that is running."""
