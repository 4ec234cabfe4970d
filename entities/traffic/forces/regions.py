"""The map cut into rectangles that hold equal lengths of road, one for each SAF."""

import math

import numpy as np

from ....protocol.areas import Area

EVERYWHERE = Area(-math.inf, -math.inf, math.inf, math.inf)


def divide(places: np.ndarray, count: int, area: Area = EVERYWHERE) -> list[Area]:
    """`places` has a row of x and one of y. Neighbours in the list are mostly neighbours on the map."""
    if count == 1:
        return [area]
    if not places.size:
        return [area] + [Area(0.0, 0.0, 0.0, 0.0)] * (count - 1)
    axis, before = int(np.ptp(places, axis=1).argmax()), count // 2
    values = np.sort(places[axis])
    last = values[len(values) * before // count]
    # Halfway to the next road, so that the border does not run down a lane
    border = float(last + values[min(np.searchsorted(values, last + 5.0), len(values) - 1)]) / 2
    is_before = places[axis] < border
    low, high = ({"east": border}, {"west": border}) if axis == 0 else ({"north": border}, {"south": border})
    return [
        *divide(places[:, is_before], before, area._replace(**low)),
        *divide(places[:, ~is_before], count - before, area._replace(**high)),
    ]


def owners(regions: list[Area], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The index of the region that holds each place."""
    west, south, east, north = np.array(regions).T[:, :, None]
    return Area(west, south, east, north).holds(x, y).argmax(axis=0)
