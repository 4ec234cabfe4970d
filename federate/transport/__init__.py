"""The sockets under a federate: its session with the RTI, and its links to and from its peers."""
