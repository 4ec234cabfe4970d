"""Which links lie near a place: a grid of square cells over the map, each with a list of links.

It is one array, so that the world that kernels pass around stays small: the grid's layout, where each cell's list
starts, and then the lists.
"""

import math

import numpy as np

from ....protocol.tables import runs_of
from ....scenarios.maps.graph import Network
from .arrays import Table
from .compiling import inlined

NEAR_M = 70.0  # a cell lists every link that comes this close to it
LEAST_CELL_M = 128
CELLS_PER_LINK = 4  # at most, however sparse the map is

_WEST, _SOUTH, _CELL, _COLUMNS, _ROWS, _STARTS = range(6)


def build_atlas(network: Network) -> np.ndarray:
    links = network.links
    ranges = np.column_stack([links["first_point"], links["last_point"] + 1]).ravel()
    points = np.pad([network.points["x"], network.points["y"]], ((0, 0), (0, 1)))
    starts = np.array([links["x"], links["y"]])
    low = starts + np.minimum.reduceat(points, ranges, axis=1)[:, ::2] - NEAR_M
    high = starts + np.maximum.reduceat(points, ranges, axis=1)[:, ::2] + NEAR_M
    corner = np.floor(low.min(axis=1, keepdims=True))
    area = (high.max(axis=1, keepdims=True) - corner).prod()
    cell = max(LEAST_CELL_M, math.ceil(math.sqrt(area / (CELLS_PER_LINK * len(links)))))
    first, last = (((edges - corner) // cell).astype(int) for edges in (low, high))
    (columns, rows), spans = last.max(axis=1) + 1, last - first + 1

    link, place = runs_of(spans.prod(axis=0))
    row, column = np.divmod(place, spans[0, link])
    cells = (first[1, link] + row) * columns + first[0, link] + column
    bounds = np.cumsum(np.r_[_STARTS + columns * rows + 1, np.bincount(cells, minlength=columns * rows)])
    layout = [*corner[:, 0].astype(int), cell, columns, rows]
    return np.concatenate([layout, bounds, link[np.argsort(cells, kind="stable")]], dtype=np.int32)


@inlined
def near(atlas: Table, x: float, y: float) -> tuple[int, int]:
    """The half-open range of the atlas that holds the links near a place, in order."""
    column, row = (x - atlas[_WEST]) / atlas[_CELL], (y - atlas[_SOUTH]) / atlas[_CELL]
    if not (0.0 <= column < atlas[_COLUMNS] and 0.0 <= row < atlas[_ROWS]):
        return 0, 0
    start = _STARTS + int(row) * atlas[_COLUMNS] + int(column)
    return atlas[start], atlas[start + 1]
