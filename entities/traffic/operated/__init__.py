"""Vehicles that a person, a scripted stand-in or another simulator drives."""
