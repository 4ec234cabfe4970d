"""Cleans all of a file's drives at once, so that a thousand vehicles cost no more than one with as many rows."""
