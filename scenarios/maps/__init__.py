"""Maps of each kind, and the geometry that turns them into one lane graph."""
