"""Shapes junctions so that one simple rule keeps them safe.

Afterwards a vehicle standing anywhere in a lane is clear of all other traffic, and every lane has room for one.
"""

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from . import curves
from .curves import HEADING
from .graph import Body
from .layout import Layout, MapError, Movement, Strip
from .sweeps import SAMPLE_M, SIDE_MARGIN_M, boxes_along, half_width_in, sweeps_of, touching

MOST_TRIMMED_M = 30.0
MOST_PASSES = 6
SIDESTEP_M = 25.0  # over which a movement changes lane inside a junction
SPARE_LANE_M = 3.5  # with one and a half of the longest vehicle, the shortest lane that is kept


def shape(layout: Layout, body: Body) -> None:
    """For vehicles up to the size of `body`."""
    shortest = 1.5 * body.length + SPARE_LANE_M
    _enclose_tight_bends(layout, body)
    _absorb_short_roads(layout, shortest)
    for _ in range(MOST_PASSES):  # each makes movements longer, and they may then sweep other lanes
        if not _trim_lanes(layout, body):
            break
        _absorb_short_roads(layout, shortest)
    if not layout.lanes:
        cause = f"vehicles of {body.length:g} m have no room to wait between its junctions and tight bends"
        raise MapError("map", f"{cause}; make it larger")


def _enclose_tight_bends(layout: Layout, body: Body) -> None:
    """Makes a junction of each bend in which vehicles of two lanes could touch, so that they take turns there."""
    shares = _shares_in_tight_bends(layout.lanes, body)
    roads, unused = layout.roads(), itertools.count(max(lane.road for lane in layout.lanes) + 1)
    arriving, _ = layout.movements_by_lane()
    for road, tight in shares.items():
        tight, lanes = np.sort(tight), roads[road]
        lengths = [curves.length(lane.curve) for lane in lanes]
        bends = np.split(tight, np.flatnonzero(np.diff(tight) * min(lengths) > body.length) + 1)
        whole, done = [lane.curve for lane in lanes], 0.0
        for bend in bends:  # each takes off the road before it, and the lanes themselves keep what is left
            start, stop = bend[0], bend[-1] + SAMPLE_M / max(lengths)
            before = roads[number := next(unused)] = []
            for lane, curve, length in zip(lanes, whole, lengths, strict=True):
                piece = replace(lane, road=number, curve=curves.cut(curve, done * length, start * length))
                for movement in arriving[lane]:
                    movement.end = piece
                arriving[lane] = [Movement(piece, lane, curves.cut(curve, start * length, stop * length))]
                lane.curve = curves.cut(curve, stop * length, length)
                before.append(piece)
                layout.movements += arriving[lane]
            done = stop
    if shares:
        layout.lanes = [lane for lanes in roads.values() for lane in lanes]


def _shares_in_tight_bends(lanes: list[Strip], body: Body) -> dict[int, list[float]]:
    """By road, how far along it are the places at which a vehicle could touch one that overhangs, or is overhung."""
    body = body._replace(width=body.width - 2 * SIDE_MARGIN_M)  # traffic is not to be held up for a near miss
    if not any(_overhangs(lane, body).any() for lane in lanes):
        return {}
    lengths = np.array([curves.length(lane.curve) for lane in lanes])
    spans = [np.arange(body.length / 2, length - body.length / 2, SAMPLE_M) for length in lengths]
    boxes = boxes_along([lane.curve for lane in lanes], spans, [half_width_in(lane, body) for lane in lanes])
    legs = (np.searchsorted(curves.distances(lane.curve), span) - 1 for lane, span in zip(lanes, spans, strict=True))
    wide = boxes.where(np.concatenate([_overhangs(lane, body)[leg] for lane, leg in zip(lanes, legs, strict=True)]))
    first, second = touching(wide, boxes, body)
    foreign = wide.owner[first] != boxes.owner[second]
    shares: dict[int, list[float]] = defaultdict(list)
    for places in (wide.where(np.unique(first[foreign])), boxes.where(np.unique(second[foreign]))):
        for lane, along in zip(places.owner.tolist(), places.along.tolist(), strict=True):
            shares[lanes[lane].road].append(along / lengths[lane])
    return shares


def _overhangs(lane: Strip, body: Body) -> np.ndarray:
    """On which legs of a lane a vehicle's corners swing out by more than the room between two that pass."""
    curvature = np.abs(np.diff(lane.curve[:, HEADING])) / np.diff(curves.distances(lane.curve))
    return curvature * body.length**2 / 8 > lane.width - 2 * half_width_in(lane, body)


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
    standing = boxes_along([lane.curve for lane in lanes], spans, [half_width_in(lane, body) for lane in lanes])
    sweeps = sweeps_of(movements, body)
    in_lane, in_sweep = touching(standing, sweeps, body)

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
