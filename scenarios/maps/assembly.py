"""From a shaped layout to the lane graph's arrays."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...protocol.observation import LIGHT_STATES, STEP_S
from . import curves, junctions
from .curves import HEADING, X, Y, Z, turn_between
from .graph import (
    CAR,
    CONFLICT,
    GIVE_WAY,
    LANE,
    LINK,
    NO_CONTROL,
    PHASE,
    POINT,
    RADIUS_PER_METRE,
    SIGNAL,
    STOP,
    TURN,
    Body,
    Network,
    index_arrivals,
)
from .layout import Layout, Movement
from .sweeps import clearances
from .tables import Programme

STRAIGHT_RADIUS_M = 1e6
GENTLEST_TURN_RADIUS_M = 200.0
TIGHTEST_RADIUS_M = 2.5  # anything tighter is a flaw in the map's drawing
FAR_TURN_RAD = math.radians(35)
STRAIGHT_ON_APPEAL = 3.0

_CONTROLS = {"none": NO_CONTROL, "give-way": GIVE_WAY, "stop": STOP}


def assemble(layout: Layout, body: Body, drives_on_right: bool) -> Network:
    junctions.shape(layout, body)
    _, leaving = layout.movements_by_lane()
    ways = [(lane, movement) for lane in layout.lanes for movement in leaving[lane] or [None]]
    paths = [curves.join(lane.curve, *([movement.curve] if movement else [])) for lane, movement in ways]
    number = {lane: index for index, lane in enumerate(layout.lanes)}
    lanes = _lanes(layout, [len(leaving[lane]) or 1 for lane in layout.lanes])

    links = np.zeros(len(ways), LINK)
    links["x"], links["y"] = np.array([path[0, :2] for path in paths]).T
    links["lane"] = [number[lane] for lane, _ in ways]
    links["next_lane"] = [number[movement.end] if movement else -1 for _, movement in ways]
    links["signal"] = [movement.signal if movement and movement.signal is not None else -1 for _, movement in ways]
    links["control"] = [_CONTROLS[movement.control] if movement else NO_CONTROL for _, movement in ways]
    links["angle"] = [
        movement.curve[-1, HEADING] - movement.curve[0, HEADING] if movement else 0 for _, movement in ways
    ]
    links["speed_limit"] = [lane.speed_limit for lane, _ in ways]
    links["line"] = lanes["length"][links["lane"]]
    links["length"] = [curves.length(path) for path in paths]
    _weigh_appeal(links, lanes)

    points = _pack([_points(path) for path in paths], POINT, links, "point")
    links["last_point"] -= 1
    _look_ahead_to_bends(points, links, len(lanes))
    turns = _pack([list(_turns(path)) for path in paths], TURN, links, "turn")
    through = {index: movement for index, (_, movement) in enumerate(ways) if movement}
    conflicts = _pack(_conflicts(through, links, body, drives_on_right), CONFLICT, links, "conflict")
    links["guarded"] = (
        (links["signal"] >= 0) | (links["control"] > 0) | (links["last_conflict"] > links["first_conflict"])
    )
    signals, phases = _signals(layout.programmes, links)
    return Network(lanes, links, index_arrivals(lanes, links), points, turns, conflicts, signals, phases)


def _pack(groups: list, dtype: np.dtype, owners: np.ndarray, name: str) -> np.ndarray:
    """One array of every owner's rows. Fills in each owner's range of them."""
    edges = np.cumsum([0, *map(len, groups)])
    owners[f"first_{name}"], owners[f"last_{name}"] = edges[:-1], edges[1:]
    return np.concatenate([np.zeros(0, dtype), *(np.asarray(group, dtype) for group in groups)], dtype=dtype)


def _lanes(layout: Layout, link_counts: list[int]) -> np.ndarray:
    lanes = np.zeros(len(layout.lanes), LANE)
    lanes["last_link"] = np.cumsum(link_counts)
    lanes["first_link"] = lanes["last_link"] - link_counts
    lanes["length"] = [curves.length(lane.curve) for lane in layout.lanes]
    lanes["width"] = [lane.width for lane in layout.lanes]
    has_right = np.array([False] + [one.road == other.road for one, other in itertools.pairwise(layout.lanes)])
    index = np.arange(len(lanes))
    lanes["right"] = np.where(has_right, index - 1, -1)
    lanes["left"] = np.where(np.roll(has_right, -1), index + 1, -1)
    lanes["road"] = np.maximum.accumulate(np.where(has_right, 0, index))  # named after its rightmost lane
    return lanes


def _weigh_appeal(links: np.ndarray, lanes: np.ndarray) -> None:
    """Roamers favour wide, fast roads, and going straight over a crossroads.

    At a T they have no such bias, or they would gather on the streets that ring a map.
    """
    road, exit_road = lanes["road"][links["lane"]], lanes["road"][links["next_lane"]]
    pairs, pair, links_in_pair = np.unique([road, exit_road], axis=1, return_inverse=True, return_counts=True)
    exits = np.bincount(pairs[0])[road]
    capacity = np.bincount(lanes["road"], links["speed_limit"][lanes["first_link"]])
    straight_over = (exits >= 3) & (np.abs(links["angle"]) < FAR_TURN_RAD)
    links["appeal"] = capacity[exit_road] * np.where(straight_over, STRAIGHT_ON_APPEAL, 1.0) / links_in_pair[pair]


def _points(path: np.ndarray) -> np.ndarray:
    along = curves.distances(path)
    rates = np.diff(path, axis=0) / np.diff(along)[:, None]
    points = np.zeros(len(path), POINT)
    points["along"], points["z"], points["heading"] = along, path[:, Z], path[:, HEADING]
    points["x"], points["y"] = (path[:, :2] - path[0, :2]).T
    points["cos"][:-1], points["sin"][:-1], points["grade"][:-1], points["curvature"][:-1] = rates.T
    points["curvature"] = points["curvature"].clip(-1 / TIGHTEST_RADIUS_M, 1 / TIGHTEST_RADIUS_M)
    points["pitch"] = np.arctan(points["grade"])
    return points


def _look_ahead_to_bends(points: np.ndarray, links: np.ndarray, lane_count: int) -> None:
    radius = 1 / np.maximum(np.abs(points["curvature"]), 1 / STRAIGHT_RADIUS_M)
    relaxed = RADIUS_PER_METRE * points["along"]
    from_start = radius + relaxed
    for _ in range(4):  # links to look across; any lane holds a vehicle, so this spans a braking distance in town
        at_lane_start = np.full(lane_count + 1, STRAIGHT_RADIUS_M)  # the last is for the map's edge
        np.minimum.at(at_lane_start, links["lane"], np.minimum.reduceat(from_start, links["first_point"]))
        from_start[links["last_point"]] = at_lane_start[links["next_lane"]] + relaxed[links["last_point"]]
    for first, last in zip(links["first_point"], links["last_point"], strict=True):
        tightest = np.minimum.accumulate(from_start[last:first:-1])[::-1]
        points["radius_ahead"][first:last] = tightest - relaxed[first + 1 : last + 1]


def _turns(path: np.ndarray) -> Iterator[tuple]:
    """Each run of bending to one side."""
    along, heading = curves.distances(path), path[:, HEADING]
    curvature = np.diff(heading) / np.diff(along)
    sides = np.sign(curvature) * (np.abs(curvature) > 1 / GENTLEST_TURN_RADIUS_M)
    edges = [0, *(np.flatnonzero(np.diff(sides)) + 1), len(sides)]
    for first, last in itertools.pairwise(edges):
        angle = heading[last] - heading[first]
        if not sides[first] or abs(angle) < 0.02:
            continue
        middle = np.interp(abs(angle) / 2, np.abs(heading[first : last + 1] - heading[first]), along[first : last + 1])
        chord = path[last] - path[first]
        if abs(angle) < math.radians(155):
            to_corner = (chord[X] * math.sin(heading[last]) - chord[Y] * math.cos(heading[last])) / math.sin(angle)
        else:  # the lines of a U-turn meet far away, or never
            to_corner = middle - along[first]
        x = path[first, X] - path[0, X] + to_corner * math.cos(heading[first])
        y = path[first, Y] - path[0, Y] + to_corner * math.sin(heading[first])
        yield along[first], middle, along[last], min(max(angle, -math.pi), math.pi), x, y, heading[first]


def _conflicts(through: dict[int, Movement], links: np.ndarray, body: Body, drives_on_right: bool) -> list[list]:
    """Each link's conflicts. Links of one lane follow each other instead, until they have parted."""
    indices, movements = list(through), list(through.values())
    side = 1 if drives_on_right else -1
    rank = (2 * (links["control"] > 0) + (side * links["angle"] > FAR_TURN_RAD)).tolist()  # the lowest goes first
    line = links["line"].tolist()
    links["parted"] = links["line"] + body.length / 2
    parted = links["parted"]
    conflicts: list[list] = [[] for _ in links]
    for_all = clearances(movements, body)
    for_cars = for_all if body == CAR else clearances(movements, CAR)
    for (one, other), (metres, in_file) in for_all.items():
        mine, theirs = indices[one], indices[other]
        clear = line[theirs] + metres
        if movements[one].start is movements[other].start:
            parted[theirs] = max(parted[theirs], clear)
        if in_file:
            continue
        approach = side * turn_between(movements[one].curve[0, HEADING], movements[other].curve[0, HEADING])
        from_kerb_side = FAR_TURN_RAD < approach < math.pi - FAR_TURN_RAD
        yields = rank[mine] > rank[theirs] or (rank[mine] == rank[theirs] and from_kerb_side)
        yields &= movements[one].start is not movements[other].start
        clear_for_cars = line[theirs] + for_cars[one, other].metres if (one, other) in for_cars else -np.inf
        conflicts[mine].append((theirs - mine, yields, clear, clear_for_cars))
    return conflicts


def _signals(programmes: list[Programme], links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signals = np.zeros(len(programmes), SIGNAL)
    signals["offset"] = [round(programme.offset / STEP_S) for programme in programmes]
    signals["trigger"] = [programme.trigger or 0.0 for programme in programmes]
    signalled = links[links["signal"] >= 0]
    signals["lane"][signalled["signal"]] = signalled["lane"]
    groups = []
    for programme in programmes:
        states, seconds = zip(*programme.phases, strict=True)
        ends = (round(end / STEP_S) for end in itertools.accumulate(seconds))
        groups.append(list(zip(ends, map(LIGHT_STATES.index, states), strict=True)))
    return signals, _pack(groups, PHASE, signals, "phase")
