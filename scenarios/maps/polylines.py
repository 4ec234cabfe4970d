"""Roads written as polylines: finds where they meet, and lays lanes, movements and signals there."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from . import curves
from .curves import HEADING, turn_between
from .layout import Layout, MapError, Movement, Strip
from .tables import Control, Phase, Programme, Road, RoadSignal

SHARPEST_TURN_RAD = math.radians(150)
STRAIGHT_ON_RAD = math.radians(35)
LEAST_SETBACK_M = 0.25

Key = tuple[int, ...]  # a point to the nearest half metre, so that roads which share it can be matched


@dataclass(eq=False)
class _Arm:
    """One end of a stretch of road, at a junction."""

    road: Road
    outward: float  # its heading away from the junction
    setback: float = 0.0  # m from the junction's centre to the end of its lanes
    inbound: list[Strip] = field(default_factory=list)  # from the kerb to the middle of the road
    outbound: list[Strip] = field(default_factory=list)

    @property
    def half_width(self) -> float:
        return self.road.lanes * self.road.lane_width / (2 if self.road.one_way else 1)


def lay_out(roads: Sequence[Road], signals: Sequence[RoadSignal], drives_on_right: bool) -> Layout:
    """Lanes come grouped by the junction that they lead to, in order of x and then y, which a grid relies on."""
    lines = [_checked_points(road, number) for number, road in enumerate(roads, 1)]
    signal_at = {_insert_point(lines, roads, signal, number): signal for number, signal in enumerate(signals, 1)}
    uses = Counter(_key(point) for line in lines for point in line)
    junctions: dict[Key, list[_Arm]] = defaultdict(list)
    stretches = []
    for number, (road, line) in enumerate(zip(roads, lines, strict=True), 1):
        breaks = [at for at in range(1, len(line) - 1) if uses[_key(line[at])] > 1 or _key(line[at]) in signal_at]
        for first, last in itertools.pairwise([0, *breaks, len(line) - 1]):
            points = line[first : last + 1]
            ends = _Arm(road, _bearing(points[0], points[1])), _Arm(road, _bearing(points[-1], points[-2]))
            junctions[_key(points[0])].append(ends[0])
            junctions[_key(points[-1])].append(ends[1])
            stretches.append((number, points, ends))
    for arms in junctions.values():
        _set_back(arms)
    for index, (number, points, ends) in enumerate(stretches):
        _lay_lanes(2 * index, points, ends, drives_on_right, number)

    layout = Layout()
    for key in sorted(junctions):
        arms = sorted(junctions[key], key=lambda arm: arm.outward)
        approaches = [arm for arm in arms if arm.inbound]
        stages = _stages(approaches)
        for arm in approaches:
            layout.lanes += arm.inbound if drives_on_right else reversed(arm.inbound)
            signal = None
            if key in signal_at:
                signal = len(layout.programmes)
                layout.programmes.append(_programme(signal_at[key], stages[arm], max(stages.values()) + 1))
            control = arm.road.control if len(arms) > 2 and signal is None else "none"
            layout.movements += _movements(arm, arms, signal, control, drives_on_right)
    return layout


def _key(point: np.ndarray) -> Key:
    return tuple(round(2 * value) for value in point.tolist())


def _bearing(start: np.ndarray, end: np.ndarray) -> float:
    return math.atan2(end[1] - start[1], end[0] - start[0])


def _checked_points(road: Road, number: int) -> np.ndarray:
    points = curves.without_repeats(np.array([(*point, 0.0)[:3] for point in road.points]))
    if curves.length(points) < 1.0:
        raise MapError(f"map.roads[{number}].points", "the road is under 1 m long; points are metres, not degrees")
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        if abs(turn_between(_bearing(before, corner), _bearing(corner, after))) > SHARPEST_TURN_RAD:
            raise MapError(f"map.roads[{number}].points", f"the road doubles back at [{corner[0]:g}, {corner[1]:g}]")
    return points


def _insert_point(lines: list[np.ndarray], roads: Sequence[Road], signal: RoadSignal, number: int) -> Key:
    """Makes the signal's place a point of the nearest road, unless one lies within a few metres."""
    (apart, along), index = min((curves.project(line, signal.at), index) for index, line in enumerate(lines))
    if apart > roads[index].lanes * roads[index].lane_width + 2.0:
        raise MapError(f"map.signals[{number}].at", f"the nearest road is {apart:.0f} m away")
    offsets = curves.distances(lines[index]) - along
    if np.abs(offsets).min() < 3.0:
        return _key(lines[index][np.abs(offsets).argmin()])
    point = curves.sample(lines[index], np.array([along]))[0]
    lines[index] = np.insert(lines[index], np.searchsorted(offsets, 0.0), point, axis=0)
    return _key(point)


def _set_back(arms: list[_Arm]) -> None:
    """Leaves room for the kerb lane to turn with the corner radius, and for lanes to shift sideways."""
    for one, other in itertools.combinations(arms, 2):
        turn = min(abs(turn_between(one.outward + math.pi, other.outward)), math.radians(135))
        kerb_lane = max(arm.half_width - arm.road.lane_width / 2 for arm in (one, other))
        radius = min(one.road.corner_radius, other.road.corner_radius)
        needed = max(
            (radius + kerb_lane) * math.tan(turn / 2), 3.0 * abs(one.half_width - other.half_width), LEAST_SETBACK_M
        )
        one.setback, other.setback = max(one.setback, needed), max(other.setback, needed)


def _lay_lanes(road_id: int, points: np.ndarray, ends: tuple[_Arm, _Arm], drives_on_right: bool, number: int) -> None:
    first, last = ends
    road = first.road
    centre = curves.rounded(points, road.corner_radius + first.half_width - road.lane_width / 2)
    whole = curves.length(centre)
    if whole < first.setback + last.setback + 1.0:
        x, y, _ = points[0]
        cause = f"the {whole:.0f} m from [{x:g}, {y:g}] leave no room between the junctions; lower corner_radius"
        raise MapError(f"map.roads[{number}]", cause)
    centre = curves.cut(centre, first.setback, whole - last.setback)
    directions = [(centre, first, last)] + ([] if road.one_way else [(curves.reverse(centre), last, first)])
    for direction, (curve, start, end) in enumerate(directions):
        for from_kerb in range(road.lanes):
            toward_kerb = first.half_width - (from_kerb + 0.5) * road.lane_width
            shifted = curves.shift_left(curve, -toward_kerb if drives_on_right else toward_kerb)
            lane = Strip(road_id + direction, shifted, road.lane_width, road.speed_limit)
            start.outbound.append(lane)
            end.inbound.append(lane)


def _movements(
    arm: _Arm, arms: list[_Arm], signal: int | None, control: Control, drives_on_right: bool
) -> Iterator[Movement]:
    """Every lane goes straight on; the kerb lane takes the near turns, and the middle lane the far ones."""
    heading = arm.inbound[0].curve[-1, HEADING]
    turns = {other: turn_between(heading, other.outward) for other in arms if other is not arm and other.outbound}
    turns = {other: turn for other, turn in turns.items() if abs(turn) <= SHARPEST_TURN_RAD}
    last = len(arm.inbound) - 1
    for from_kerb, lane in enumerate(arm.inbound):
        outermost = {other: 0 if (turn < 0) == drives_on_right else last for other, turn in turns.items()}
        ways = [other for other in turns if abs(turns[other]) < STRAIGHT_ON_RAD or outermost[other] == from_kerb]
        for other in ways or turns:
            yield Movement.between(lane, other.outbound[min(from_kerb, len(other.outbound) - 1)], signal, control)


def _stages(approaches: list[_Arm]) -> dict[_Arm, int]:
    """Opposite approaches share a green."""
    stages: dict[_Arm, int] = {}
    for arm in approaches:
        facing = (
            other for other in stages if abs(turn_between(arm.outward + math.pi, other.outward)) < STRAIGHT_ON_RAD
        )
        stages[arm] = next((stages[other] for other in facing), len(set(stages.values())))
    return stages


def _programme(signal: RoadSignal, stage: int, stages: int) -> Programme:
    if signal.phases:
        return Programme(phases=signal.phases, offset=signal.offset, trigger=signal.trigger)
    turn = signal.green + signal.yellow + signal.all_red
    red = (max(stages, 2) - 1) * turn + signal.all_red
    phases: tuple[Phase, ...] = (("green", signal.green), ("yellow", signal.yellow), ("red", red))
    return Programme(phases=phases, offset=signal.offset - stage * turn)
