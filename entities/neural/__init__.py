"""The neural movement model of Henninger and others (2000)."""
