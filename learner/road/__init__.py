"""The road that a track was driven on: inferred from the track, matched to a map, and saved as a scenario."""
