"""Logs in, agents and reports out."""
