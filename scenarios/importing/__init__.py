"""Reads the map and terrain files that a scenario names, once, into tables that it then carries."""
