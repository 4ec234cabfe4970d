"""The end of a step, compiled: right of way, safety and motion; and vehicles that are put on the map."""
