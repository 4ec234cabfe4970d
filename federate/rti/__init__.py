"""The run-time infrastructure: a small process that owns membership, time and commands, and carries no state."""
