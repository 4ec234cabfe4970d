"""Logs of driving: reading them into tracks, and writing tidy CSV."""
