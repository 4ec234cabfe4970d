"""Learning the neural movement model, and driving routes in closed loop."""
