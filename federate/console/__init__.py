"""The instructor's console: a federate that shows the exercise in page/, and the same powers from a shell."""
