"""What crosses a wire or lies in a recording, and the few helpers that every layer shares."""
