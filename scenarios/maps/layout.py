"""A map while it is being built: lanes and the movements between them, as curves that later passes reshape."""

from dataclasses import dataclass, field

import numpy as np

from . import curves
from .tables import Control, Plan, Programme

IMPORTED_CORNER_RADIUS_M = 60.0  # surveyed lanes already follow their bends; this only takes the kinks out


class MapError(ValueError):
    """A map that cannot be driven. Whoever knows the scenario's name turns this into an InputError."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(cause)
        self.place = place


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
        return cls(start, end, curves.connect(start.curve[-1], end.curve[0]), signal, control)


@dataclass
class Layout:
    lanes: list[Strip] = field(default_factory=list)
    movements: list[Movement] = field(default_factory=list)
    programmes: list[Programme] = field(default_factory=list)

    @classmethod
    def from_plan(cls, plan: Plan) -> "Layout":
        lanes = [
            Strip(
                lane.road, curves.rounded(np.array(lane.points), IMPORTED_CORNER_RADIUS_M), lane.width, lane.speed_limit
            )
            for lane in plan.lanes
        ]
        movements = [
            Movement.between(lanes[way.start], lanes[way.end], way.signal, way.control) for way in plan.connections
        ]
        return cls(lanes, movements, list(plan.programmes))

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
