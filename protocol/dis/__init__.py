"""IEEE 1278.1 Distributed Interactive Simulation, versions 5, 6 and 7. docs/dis.md says what is supported."""
