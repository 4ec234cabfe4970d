"""The federate that joins an exercise to a DIS network. docs/dis.md describes it."""
