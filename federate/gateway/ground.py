"""Puts outside land entities on this map's roads. Their terrain is not ours, and traffic ignores what floats."""

import numpy as np
from scipy.spatial import KDTree

from ...protocol.dis.entity_types import is_on_land
from ...scenarios import Scenario
from ...scenarios.network import build_network

SPACING_M = 2.0  # of the road's samples
NEAR_M = 15.0  # further from a lane, an entity is off the roads
HEIGHT_WEIGHT = 0.1  # enough to tell a bridge from the road under it, and too little for a wrong datum to matter


class Ground:
    def __init__(self, scenario: Scenario) -> None:
        self._roads = np.zeros((0, 3)) if scenario.map.grid else _road_samples(scenario)
        raised = np.count_nonzero(self._roads[:, 2])
        self.has_heights = scenario.map.ground is not None or raised > len(self._roads) / 2  # not only bridges
        self._scale = np.array([1, 1, HEIGHT_WEIGHT * self.has_heights])
        self._tree = KDTree(self._roads * self._scale) if raised else None

    def clamp(self, states: np.ndarray) -> None:
        rows = np.flatnonzero(is_on_land(states["entity_type"]))
        points = np.stack([states[axis][rows] for axis in "xyz"], axis=1)
        if not self.has_heights:
            states["z"][rows] = 0
        if self._tree:
            metres, nearest = self._tree.query(points * self._scale, distance_upper_bound=NEAR_M)
            on_road = np.isfinite(metres)
            states["z"][rows[on_road]] = self._roads[np.asarray(nearest)[on_road], 2]


def _road_samples(scenario: Scenario) -> np.ndarray:
    network, samples = build_network(scenario), [np.zeros((0, 3))]
    for link in network.links if network.points["z"].any() else ():
        points = network.points_of(link)
        along = np.arange(0, link["length"], SPACING_M)
        line = np.stack([np.interp(along, points["along"], points[axis]) for axis in "xyz"], axis=1)
        samples.append(line + np.array([link["x"], link["y"], 0]))
    return np.concatenate(samples)
