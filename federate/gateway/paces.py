"""Velocities for outside entities that ask for no dead reckoning, and would otherwise seem never to move."""

import numpy as np

from ...protocol.dis.pdus import DEACTIVATED, FROZEN
from ...protocol.dis.reckoning import moves_between_updates
from ...protocol.dis.tracker import Tracker
from ...protocol.tables import find

LEAST_INTERVAL_S = 0.05  # between two places that give a velocity
FASTEST_M_S = 70.0  # one that seems faster was put in another place

_FIX = np.dtype([("id", "u8"), ("location", "3f8"), ("time", "f8"), ("shift", "3f8"), ("seconds", "f8")])


class Paces:
    """Each one's latest place, with its shift from the one before and the seconds that this took."""

    def __init__(self) -> None:
        self._fixes = np.zeros(0, _FIX)

    def velocities(self, tracker: Tracker, now: float) -> np.ndarray:
        """In ECEF axes, for each of the tracker's entities; zero for the others. A silence means slowing down."""
        states = tracker.states
        rows = np.flatnonzero(~moves_between_updates(states) & (states["appearance"] & (FROZEN | DEACTIVATED) == 0))
        fixes = self._follow(tracker.ids[rows], states["location"][rows], tracker.times[rows])
        velocities = np.zeros((len(states), 3))
        velocities[rows] = fixes["shift"] / np.maximum(fixes["seconds"], now - fixes["time"])[:, None]
        return velocities

    def _follow(self, ids: np.ndarray, locations: np.ndarray, times: np.ndarray) -> np.ndarray:
        fixes = np.zeros(len(ids), _FIX)
        fixes["id"], fixes["location"], fixes["time"], fixes["seconds"] = ids, locations, times, LEAST_INTERVAL_S
        known, rows = find(self._fixes["id"], ids)
        fixes[known] = self._fixes[rows]
        shift, seconds = locations - fixes["location"], times - fixes["time"]
        shift[~(np.linalg.norm(shift, axis=1) < FASTEST_M_S * seconds)] = 0
        is_new = seconds >= LEAST_INTERVAL_S
        for name, values in (("location", locations), ("time", times), ("shift", shift), ("seconds", seconds)):
            fixes[name][is_new] = values[is_new]
        self._fixes = fixes
        return fixes
