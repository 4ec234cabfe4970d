"""Drives agents through logged situations, many episodes at once."""
