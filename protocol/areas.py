"""Rectangles of whole map cells, by which a federate says what is near enough for it to hear."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

CELL_M = 250.0


class Area(NamedTuple):
    """In metres. It holds its west and south edges, and not the other two."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, x: ArrayLike, y: ArrayLike, radius: float = 0.0) -> Self:
        """The cells that come within `radius` of a place, or of the rectangle that holds several."""
        west, south = (math.floor((np.min(each) - radius) / CELL_M) * CELL_M for each in (x, y))
        east, north = (math.floor((np.max(each) + radius) / CELL_M + 1) * CELL_M for each in (x, y))
        return cls(west, south, east, north)

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x >= self.west) & (x < self.east) & (y >= self.south) & (y < self.north)

    def meets(self, other: "Area") -> bool:
        return (
            self.west < other.east and other.west < self.east and self.south < other.north and other.south < self.north
        )
