"""A map while it is being built: lanes and the movements between them, as curves that later passes reshape."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...protocol.angles import wrapped
from ...protocol.errors import InputError
from . import curves
from .bundles import Bundle, connect
from .tables import Control, Ground, Plan, Programme

EASY_SIDEWAYS_M_S2 = 1.5  # at the speed limit; the kinks of a surveyed lane are rounded this gently where there is room
LEAST_TURN_RADIUS_M = 5.5
SHIFT_SIDEWAYS_M_S2 = 4.0  # at the speed limit, where a lane only moves sideways
MOST_EASED_M = 8  # or half a second at the speed limit


class MapError(ValueError):
    """A map that cannot be driven. `blaming` gives it the name of the file at fault."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(cause)
        self.place = place


@contextlib.contextmanager
def blaming(source: str) -> Iterator[None]:
    try:
        yield
    except MapError as error:
        raise InputError(source, str(error), error.place) from None


@dataclass(eq=False)
class Strip:
    """A lane, from the junction behind it to the line of the junction ahead."""

    road: int  # one direction between two junctions; its lanes are listed together, from right to left
    curve: np.ndarray
    width: float
    speed_limit: float


@dataclass(eq=False)
class Movement:
    """One way through a junction."""

    start: Strip
    end: Strip
    curve: np.ndarray
    signal: int | None = None
    control: Control = "none"

    @classmethod
    def between(cls, start: Strip, end: Strip, signal: int | None = None, control: Control = "none") -> "Movement":
        return cls(start, end, _connections([(start, end)]).points, signal, control)


@dataclass
class Layout:
    lanes: list[Strip] = field(default_factory=list)
    movements: list[Movement] = field(default_factory=list)
    programmes: list[Programme] = field(default_factory=list)

    @classmethod
    def from_plan(cls, plan: Plan) -> "Layout":
        lanes = [
            Strip(
                lane.road,
                curves.rounded(np.array(lane.points), lane.speed_limit**2 / EASY_SIDEWAYS_M_S2),
                lane.width,
                lane.speed_limit,
            )
            for lane in plan.lanes
        ]
        pairs = [(lanes[way.start], lanes[way.end]) for way in plan.connections]
        _ease_connections(lanes, pairs)
        movements = [
            Movement(*pair, curve, way.signal, way.control)
            for pair, curve, way in zip(pairs, _connections(pairs).curves(), plan.connections, strict=True)
        ]
        return cls(lanes, movements, list(plan.programmes))

    def drape(self, ground: Ground) -> None:
        """Lays everything on the ground. A road's own heights then count from there, as a bridge's do."""
        from scipy.ndimage import map_coordinates  # slow to import, and most maps are flat

        posts = np.array(ground.posts)
        for piece in (*self.lanes, *self.movements):
            piece.curve = curve = curves.subdivided(piece.curve, ground.spacing)
            columns, rows = ((curve[:, :2] - ground.corner) / ground.spacing).T
            curve[:, curves.Z] += map_coordinates(posts, [rows, columns], order=1, mode="nearest")

    def roads(self) -> dict[int, list[Strip]]:
        roads: dict[int, list[Strip]] = {}
        for lane in self.lanes:
            roads.setdefault(lane.road, []).append(lane)
        return roads

    def movements_by_lane(self) -> tuple[dict[Strip, list[Movement]], dict[Strip, list[Movement]]]:
        """Those that arrive in each lane, and those that leave it."""
        arriving: dict[Strip, list[Movement]] = {lane: [] for lane in self.lanes}
        leaving: dict[Strip, list[Movement]] = {lane: [] for lane in self.lanes}
        for movement in self.movements:
            arriving[movement.end].append(movement)
            leaving[movement.start].append(movement)
        return arriving, leaving


def _connections(pairs: list[tuple[Strip, Strip]]) -> Bundle:
    ends = np.array([(start.curve[-1], end.curve[0]) for start, end in pairs]).reshape(-1, 2, 4)
    return connect(ends[:, 0], ends[:, 1])


def _ease_connections(lanes: list[Strip], tight: list[tuple[Strip, Strip]]) -> None:
    """Shortens roads, a metre at a time, where a map leaves too little room to steer from one into the next."""
    spare = {lane.road: curves.length(lane.curve) / 2 for lane in lanes}
    for eased_m in itertools.count():
        tight = [(start, end) for start, end in tight if eased_m < max(MOST_EASED_M, start.speed_limit / 2)]
        tight = list(itertools.compress(tight, _are_too_tight(tight)))
        if not tight:
            return
        tails, heads = {start.road for start, _ in tight}, {end.road for _, end in tight}
        eased = {road for road in tails | heads if spare[road] >= 2.0}
        for lane in lanes:
            if lane.road in eased:
                whole = curves.length(lane.curve)
                metre = min(1.0, whole / 4)
                lane.curve = curves.cut(lane.curve, metre * (lane.road in heads), whole - metre * (lane.road in tails))
        for road in eased:
            spare[road] -= (road in heads) + (road in tails)


def _are_too_tight(pairs: list[tuple[Strip, Strip]]) -> np.ndarray:
    turn = np.array([end.curve[0, curves.HEADING] - start.curve[-1, curves.HEADING] for start, end in pairs])
    limit = np.array([min(start.speed_limit, end.speed_limit) for start, end in pairs])
    radius = np.where(np.abs(wrapped(turn)) > 0.5, 0.0, limit**2 / SHIFT_SIDEWAYS_M_S2)
    return _connections(pairs).bends_within(np.maximum(radius, LEAST_TURN_RADIUS_M))
