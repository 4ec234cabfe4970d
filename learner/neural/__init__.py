"""Learning the neural movement model, and driving routes in closed loop."""

from .driving import RouteDrive, drive_route
from .training import calibrate_follower, learn_networks, learn_steering, why_no_steering

__all__ = ["RouteDrive", "calibrate_follower", "drive_route", "learn_networks", "learn_steering", "why_no_steering"]
