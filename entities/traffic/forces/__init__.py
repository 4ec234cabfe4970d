"""A SAF's vehicles: their slots, agents, regions, gates and convoys."""
