"""Many curves in one array, for the work that a town's map would make slow one curve at a time."""

import math
from collections.abc import Sequence

import numpy as np

from ...protocol.angles import wrapped
from ...protocol.tables import runs_of
from .curves import ARC_STEP_RAD, HEADING, SAME_POINT_M, X, Y, Z, distances


class Bundle:
    def __init__(self, points: np.ndarray, counts: np.ndarray) -> None:
        self.points = points
        self._last = np.cumsum(counts) - 1
        self._first = self._last + 1 - counts
        self._along = distances(points)  # also across the gaps between curves
        self.lengths = self._along[self._last] - self._along[self._first]

    @classmethod
    def of(cls, curves: Sequence[np.ndarray]) -> "Bundle":
        return cls(np.concatenate([np.zeros((0, 4)), *curves]), np.array([len(curve) for curve in curves], int))

    def curves(self) -> list[np.ndarray]:
        return np.split(self.points, self._last + 1)[:-1]

    def sample(self, owner: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The points at these distances along the curves that `owner` names."""
        along = self._along[self._first[owner]] + at
        leg = (np.searchsorted(self._along, along, "right") - 1).clip(self._first[owner], self._last[owner] - 1)
        share = (along - self._along[leg]) / np.maximum(self._along[leg + 1] - self._along[leg], 1e-12)
        return self.points[leg] + share.clip(0.0, 1.0)[:, None] * (self.points[leg + 1] - self.points[leg])

    def bends_within(self, radius: np.ndarray) -> np.ndarray:
        """Which curves are somewhere tighter than their own radius."""
        owner = runs_of(self._last + 1 - self._first)[0]
        bends = np.abs(wrapped(np.diff(self.points[:, HEADING])))
        is_tight = (bends * radius[owner[1:]] > np.diff(self._along) + SAME_POINT_M) & (np.diff(owner) == 0)
        return np.bincount(owner[1:], is_tight, len(radius)) > 0


def connect(starts: np.ndarray, ends: np.ndarray) -> Bundle:
    """A smooth curve between each pair of other curves' points: a cubic Bezier, nearly an arc where one fits."""
    start, end = (each[:, X] + 1j * each[:, Y] for each in (starts, ends))
    chord, bearing = np.abs(end - start), np.angle(end - start)
    before, after = wrapped(bearing - starts[:, HEADING]), wrapped(ends[:, HEADING] - bearing)
    swing = np.abs(before) + np.abs(after)
    is_straight = (swing < 0.01) | (chord < 10 * SAME_POINT_M)
    reach = chord / (3 * np.cos(np.minimum(np.abs(before + after), math.pi) / 4) ** 2)
    # The straighter end gets the longer handle.
    lean = np.where(before * after > 0, np.abs(after) / np.maximum(swing, 0.01), 0.5).clip(0.25, 0.75)
    first = start + 2 * lean * reach * np.exp(1j * starts[:, HEADING])
    second = end - 2 * (1 - lean) * reach * np.exp(1j * ends[:, HEADING])

    counts = np.where(is_straight, 2, 2 * np.ceil(swing / ARC_STEP_RAD / 2 - 1e-6).astype(int) + 3)
    owner, number = runs_of(counts)
    start, first, second, end = (each[owner] for each in (start, first, second, end))
    t = number / (counts[owner] - 1)
    u = 1 - t
    place = u**3 * start + 3 * u * u * t * first + 3 * u * t * t * second + t**3 * end
    heading = np.angle(u * u * (first - start) + 2 * u * t * (second - first) + t * t * (end - second))
    points = np.column_stack([place.real, place.imag, u * starts[owner, Z] + t * ends[owner, Z], heading])
    points[is_straight[owner]] = np.stack([starts, ends], axis=1)[is_straight].reshape(-1, 4)
    turns = np.cumsum(np.rint(np.diff(points[:, HEADING], prepend=0.0) / math.tau))  # due west is both pi and -pi
    points[:, HEADING] -= math.tau * (turns - turns[np.arange(len(owner)) - number])
    return Bundle(points, counts)
