"""Processes: the RTI, the federate base, each role, the launcher and the command line."""
