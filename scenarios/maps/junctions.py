"""Shapes junctions so that one simple rule keeps them safe, and finds which movements get in each other's way.

Afterwards a vehicle standing anywhere in a lane is clear of all other traffic, and every lane has room for one.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from . import curves
from .boxes import HEADROOM_M, boxes_overlap
from .curves import HEADING, X, Y, Z
from .graph import Body
from .layout import Layout, Movement, Strip

SAMPLE_M = 1.0
SIDE_MARGIN_M = 0.25
MOST_TRIMMED_M = 30.0
MOST_PASSES = 6
SIDESTEP_M = 25.0  # over which a movement changes lane inside a junction
SPARE_LANE_M = 3.5  # with one and a half of the longest vehicle, the shortest lane that is kept


class Clearance(NamedTuple):
    metres: float  # past its line, beyond which the second's centre is clear of the first
    in_file: bool  # they leave one lane and only draw apart, so that their vehicles can simply follow each other


@dataclass
class _Boxes:
    """Positions of the largest vehicle along some curves."""

    owner: np.ndarray  # the index of its curve
    along: np.ndarray
    poses: np.ndarray
    half_width: np.ndarray


def shape(layout: Layout, body: Body) -> None:
    """For vehicles up to the size of `body`."""
    shortest = 1.5 * body.length + SPARE_LANE_M
    _absorb_short_roads(layout, shortest)
    for _ in range(MOST_PASSES):  # each makes movements longer, and they may then sweep other lanes
        if not _trim_lanes(layout, body):
            break
        _absorb_short_roads(layout, shortest)


def clearances(movements: Sequence[Movement], body: Body) -> dict[tuple[int, int], Clearance]:
    """For each ordered pair that can touch, by index."""
    sweeps = _sweeps(movements, body)
    first, second = _touching(sweeps, sweeps, body)
    pairs, which = np.unique(sweeps.owner[first] * len(movements) + sweeps.owner[second], return_inverse=True)
    clear, stagger = np.full((2, len(pairs)), -np.inf)
    np.maximum.at(clear, which, sweeps.along[second] + SAMPLE_M)
    np.maximum.at(stagger, which, np.abs(sweeps.along[second] - sweeps.along[first]))
    found = {}
    for pair, metres, apart in zip(pairs.tolist(), clear.tolist(), stagger.tolist(), strict=True):
        one, other = divmod(pair, len(movements))
        if one != other:
            in_file = movements[one].start is movements[other].start and apart < body.length + body.width + SAMPLE_M
            found[one, other] = Clearance(metres, in_file)
    return found


def crossing_lanes(layout: Layout) -> list[tuple[Strip, Strip, np.ndarray]]:
    """Pairs of lanes that run over each other away from any junction, each with a place where they do."""
    spans = [np.arange(2.0, curves.length(lane.curve) - 2.0, 2.0) for lane in layout.lanes]
    boxes = _boxes([lane.curve for lane in layout.lanes], spans, [0.0] * len(spans))
    first, second = KDTree(boxes.poses[:, :2]).query_pairs(1.8, output_type="ndarray").T
    apart = (boxes.owner[first] != boxes.owner[second]) | (np.abs(boxes.along[first] - boxes.along[second]) > 10.0)
    level = np.abs(boxes.poses[first, Z] - boxes.poses[second, Z]) < HEADROOM_M
    places = {
        (boxes.owner[a], boxes.owner[b]): a for a, b in zip(first[apart & level], second[apart & level], strict=True)
    }
    return [(layout.lanes[one], layout.lanes[other], boxes.poses[at]) for (one, other), at in sorted(places.items())]


def _absorb_short_roads(layout: Layout, shortest: float) -> None:
    """Joins junctions that have no room to wait between them: each way across both becomes one movement."""
    arriving, leaving = layout.movements_by_lane()
    for lanes in layout.roads().values():
        ins = [movement for lane in lanes for movement in arriving[lane]]
        outs = [movement for lane in lanes for movement in leaving[lane]]
        if not (ins and outs) or min(curves.length(lane.curve) for lane in lanes) >= shortest:
            continue
        for movement in dict.fromkeys(ins + outs):
            arriving[movement.end].remove(movement)
            leaving[movement.start].remove(movement)
        pairs = [(into, out) for into in ins for out in outs if into.start not in lanes and out.end not in lanes]
        for into, out in sorted(pairs, key=lambda pair: pair[0].end is not pair[1].start):
            if into.end is not out.start and _already_served(into, out, leaving, arriving):
                continue
            across = _across(into, out)
            if _loops(across.curve):
                continue
            twin = next((known for known in leaving[into.start] if known.end is out.end), None)
            if twin is None:
                leaving[into.start].append(across)
                arriving[out.end].append(across)
            elif curves.length(across.curve) < curves.length(twin.curve):
                twin.curve, twin.signal, twin.control = across.curve, across.signal, across.control
        for lane in lanes:
            del arriving[lane], leaving[lane]
    layout.lanes = list(leaving)
    layout.movements = [movement for movements in leaving.values() for movement in movements]


def _already_served(
    into: Movement, out: Movement, leaving: dict[Strip, list[Movement]], arriving: dict[Strip, list[Movement]]
) -> bool:
    """Whether a lane change inside the junction can be done without."""
    return bool(leaving[into.start]) and any(known.start.road == into.start.road for known in arriving[out.end])


def _loops(curve: np.ndarray) -> bool:
    """Whether it comes back across itself, where vehicles that follow each other would meet."""
    along = np.arange(0.0, curves.length(curve), 1.5)
    first, second = KDTree(curves.sample(curve, along)[:, :3]).query_pairs(3.0, output_type="ndarray").T
    return bool((along[second] - along[first] > 20.0).any())


def _across(into: Movement, out: Movement) -> Movement:
    curve = curves.join(into.curve, into.end.curve)
    if into.end is not out.start:
        curve = curves.ending_at(curve, out.curve[0], SIDESTEP_M)
    curve = curves.join(curve, out.curve)
    signal = out.signal if into.signal is None else into.signal
    return Movement(into.start, out.end, curve, signal, out.control if into.control == "none" else into.control)


def _trim_lanes(layout: Layout, body: Body) -> bool:
    """Moves lines back, and the starts of lanes on, until no other lane's movement sweeps them. True if any moved."""
    lanes, movements = layout.lanes, layout.movements
    if not movements:
        return False
    lengths = np.array([curves.length(lane.curve) for lane in lanes])
    front_at_line = lengths - body.length / 2
    near = np.arange(0.0, MOST_TRIMMED_M, SAMPLE_M)
    spans = [np.concatenate([near[near < last], (last - near)[near < last]]) for last in front_at_line]
    standing = _boxes([lane.curve for lane in lanes], spans, [_half_width(lane, body) for lane in lanes])
    sweeps = _sweeps(movements, body)
    in_lane, in_sweep = _touching(standing, sweeps, body)

    number = {lane: index for index, lane in enumerate(lanes)}
    own = np.array([(number[movement.start], number[movement.end]) for movement in movements])
    foreign = (own[sweeps.owner[in_sweep]] != standing.owner[in_lane, None]).all(axis=1)
    trims: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])  # from the start and from the end, by road
    for box in np.unique(in_lane[foreign]):
        lane, along = standing.owner[box], float(standing.along[box])
        from_ends = along, float(front_at_line[lane]) - along
        end = int(from_ends[1] < from_ends[0])
        trims[lanes[lane].road][end] = max(trims[lanes[lane].road][end], from_ends[end] + SAMPLE_M)

    arriving, leaving = layout.movements_by_lane()
    for lane, whole in zip(lanes, lengths, strict=True):
        head, tail = trims[lane.road]
        if head + tail == 0.0:
            continue
        kept = min(1.0, 0.9 * whole / (head + tail))
        start, stop = head * kept, whole - tail * kept
        for movement in arriving[lane]:
            movement.curve = curves.join(movement.curve, curves.cut(lane.curve, 0.0, start))
        for movement in leaving[lane]:
            movement.curve = curves.join(curves.cut(lane.curve, stop, whole), movement.curve)
        lane.curve = curves.cut(lane.curve, start, stop)
    return bool(foreign.any())


def _half_width(lane: Strip, body: Body) -> float:
    """A vehicle wider than its lane counts as just fitting, or nothing could ever pass it."""
    return min(body.width / 2 + SIDE_MARGIN_M, lane.width / 2 - 0.1)


def _sweeps(movements: Sequence[Movement], body: Body) -> _Boxes:
    """From the nose crossing the line until the centre is in the next lane. Distances count from the line."""
    paths, spans, run_ups = [], [], []
    for movement in movements:
        approach = curves.length(movement.start.curve)
        run_up = min(body.length / 2, approach)
        paths.append(curves.join(curves.cut(movement.start.curve, approach - run_up, approach), movement.curve))
        whole = curves.length(paths[-1])
        spans.append(np.linspace(0.0, whole, math.ceil(whole / SAMPLE_M) + 1))
        run_ups.append(run_up)
    boxes = _boxes(paths, spans, [_half_width(movement.start, body) for movement in movements])
    boxes.along -= np.array(run_ups)[boxes.owner]
    return boxes


def _boxes(paths: Sequence[np.ndarray], spans: Sequence[np.ndarray], half_widths: Sequence[float]) -> _Boxes:
    owner = np.repeat(np.arange(len(paths)), [len(span) for span in spans])
    poses = [curves.sample(path, span) for path, span in zip(paths, spans, strict=True)]
    along = np.concatenate([np.zeros(0), *spans])
    return _Boxes(owner, along, np.concatenate([np.zeros((0, 4)), *poses]), np.array(half_widths)[owner])


def _touching(some: _Boxes, others: _Boxes, body: Body) -> tuple[np.ndarray, np.ndarray]:
    half_length = (body.length + SAMPLE_M / 2) / 2
    reach = 2 * math.hypot(half_length, body.width / 2 + SIDE_MARGIN_M)
    near = KDTree(some.poses[:, :2]).sparse_distance_matrix(KDTree(others.poses[:, :2]), reach, output_type="ndarray")
    first, second = near["i"], near["j"]
    apart = others.poses[second] - some.poses[first]
    sides = [
        (
            np.cos(boxes.poses[:, HEADING])[rows],
            np.sin(boxes.poses[:, HEADING])[rows],
            half_length,
            boxes.half_width[rows],
        )
        for boxes, rows in ((some, first), (others, second))
    ]
    touch = boxes_overlap(apart[:, X], apart[:, Y], *sides) & (np.abs(apart[:, Z]) < HEADROOM_M)
    return first[touch], second[touch]
