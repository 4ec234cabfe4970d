"""The map cut into rectangles that hold equal lengths of road, one for each SAF."""

import math
from collections.abc import Iterator

import numpy as np

from ....protocol.areas import Area
from ....protocol.classes import Handover
from ....scenarios.scenario import Scenario
from .garage import Garage
from .luggage import CREATED, FREE, WAITING

EVERYWHERE = Area(-math.inf, -math.inf, math.inf, math.inf)
BORDER_STEPS = 8  # between looks for vehicles that have crossed a border; they stay well within hearing
MOST_SAMPLES = 50_000  # of the map's roads, to divide it by


class RegionalGarage(Garage):
    """It keeps the vehicles in region `part` of `parts`, and gives up those that leave it."""

    def __init__(self, scenario: Scenario, part: int, parts: int, lockstep: bool, threads: int) -> None:
        super().__init__(scenario, lockstep, threads)
        self.take_region(part, parts)

    def take_region(self, part: int, parts: int) -> None:
        """Its vehicles that are now in another's region become `strays`."""
        self._part, self._regions = part, [EVERYWHERE]
        self._has_moved_in = True  # something is in a new place that it did not drive to
        if parts > 1:
            spots = self._roster.spots
            samples = self._locate(*spots[:, :: spots.shape[1] // MOST_SAMPLES + 1])
            self._regions = divide(samples, parts)

    def strays(self) -> Iterator[tuple[int, Handover]]:
        """Releases the vehicles that are another part's to drive from now on, and gives each lot with that part."""
        if len(self._regions) > 1 and (self._has_moved_in or self.steps % BORDER_STEPS == 0):
            slots, x, y = self._outside_region()
            homes = owners(self._regions, x, y)
            homes[self._is_bound(slots)] = 0
            for part in set(homes.tolist()) - {self._part}:
                yield from ((part, handover) for handover in self.release(slots[homes == part]))
            self._has_moved_in, self._kept_outside = False, (x[homes == self._part], y[homes == self._part])

    def whereabouts(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The corners of its region, and its vehicles outside that."""
        if len(self._regions) == 1:
            return None
        x, y = self._outside_region()[1:] if self._has_moved_in else self._kept_outside
        corners = np.clip(np.reshape(self._regions[self._part], (2, 2)), self._extent[:2], self._extent[2:])
        return np.append(x, corners[:, 0]), np.append(y, corners[:, 1])

    def adopt(self, handover: Handover) -> None:
        super().adopt(handover)
        self._has_moved_in |= not self._regions[self._part].holds(handover.states["x"], handover.states["y"]).all()

    def _queue(self, slots: np.ndarray, gates: np.ndarray) -> None:
        super()._queue(slots, gates)
        self._has_moved_in = True

    def _outside_region(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slots, x and y of those that are outside its region, or that belong with the first part."""
        papers, status = self._papers, np.ascontiguousarray(self._papers["status"])
        x, y = (np.where(status == WAITING, papers[name], self._own[name]) for name in "xy")
        outside = ~self._regions[self._part].holds(x, y)
        if self._part:
            outside |= self._is_bound(slice(None))
        slots = np.flatnonzero(outside & (status != FREE))
        return slots, x[slots], y[slots]

    def _is_bound(self, slots: np.ndarray | slice) -> np.ndarray:
        """Those that take turns with each other wherever they are, and so need one owner."""
        groups = self._group_of_slot[slots]
        in_convoy = groups >= len(self._roster.populations)
        return in_convoy | ((groups == CREATED) & (self._papers["status"][slots] == WAITING))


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
