"""The world as data: scenario files, maps, lanes, signals and routes."""

from .loading import BUNDLED, load_scenario
from .scenario import Scenario

__all__ = ["BUNDLED", "Scenario", "load_scenario"]
