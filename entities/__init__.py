"""What drives: agents, their programs, vehicle dynamics and fleets."""
