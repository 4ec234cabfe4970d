"""The scenarios and agents that come with safsim."""
