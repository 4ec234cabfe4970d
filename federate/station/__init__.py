"""A person's station: the federate that moves their vehicle, the page that they drive it in, and a study's parts."""
