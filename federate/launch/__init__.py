"""The parts of the launcher: who runs where, keys, other machines, and the summary."""
