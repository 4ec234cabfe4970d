"""Imported roads that run over each other with no junction, as they do in any map of bridges that has no heights."""

import numpy as np

from ..maps import curves
from ..maps.layout import Layout, Strip
from ..maps.sweeps import crossing_lanes
from ..maps.tables import Plan

BRIDGE_M = 5.0
DECK_M = 20.0  # either side of the crossing
RAMP_M = 60.0


def parted(plan: Plan) -> tuple[Plan, dict[int, np.ndarray]]:
    """The plan with bridges, and the lesser road of each pair that no bridge could part, with the place."""
    layout = Layout.from_plan(plan)
    if not (crossings := crossing_lanes(layout)):
        return plan, {}
    plan = _with_bridges(plan, layout, crossings)
    return plan, _still_overlapping(plan)


def _with_bridges(plan: Plan, layout: Layout, crossings: list[tuple[Strip, Strip, np.ndarray]]) -> Plan:
    """Raises one road at each crossing: the one that runs more nearly east to west, so that its twin rises with it."""
    number = {lane: index for index, lane in enumerate(layout.lanes)}
    neighbours: dict[int, set[int]] = {lane.road: set() for lane in plan.lanes}
    for way in plan.connections:
        neighbours[plan.lanes[way.start].road].add(plan.lanes[way.end].road)
        neighbours[plan.lanes[way.end].road].add(plan.lanes[way.start].road)
    roads = {road: [number[lane] for lane in lanes] for road, lanes in layout.roads().items()}

    decks: dict[int, list[np.ndarray]] = {}  # by road, the crossings that it rises toward
    for one, other, pose in crossings:
        headings = [
            curves.sample(lane.curve, np.array([curves.project(lane.curve, pose[:2])[1]]))[0, 3]
            for lane in (one, other)
        ]
        upper, lower = (one, other) if abs(np.cos(headings[0])) > abs(np.cos(headings[1])) else (other, one)
        rising, unvisited = {lower.road}, [upper.road]
        while unvisited:
            road = unvisited.pop()
            if road not in rising and curves.project(layout.lanes[roads[road][0]].curve, pose[:2])[0] < DECK_M + RAMP_M:
                rising.add(road)
                decks.setdefault(road, []).append(pose[:2])
                unvisited += sorted(neighbours[road])

    lanes = list(plan.lanes)
    for road, places in decks.items():
        for index in roads[road]:
            points = curves.subdivided(np.array(lanes[index].points), DECK_M / 2)
            apart = np.linalg.norm(points[:, None, :2] - np.array(places), axis=2).min(axis=1)
            points[:, curves.Z] += np.interp(apart, [DECK_M, DECK_M + RAMP_M], [BRIDGE_M, 0.0])
            lanes[index] = lanes[index].model_copy(update={"points": tuple(map(tuple, points.round(3).tolist()))})
    return plan.model_copy(update={"lanes": tuple(lanes)})


def _still_overlapping(plan: Plan) -> dict[int, np.ndarray]:
    lesser: dict[int, np.ndarray] = {}
    for one, other, pose in crossing_lanes(Layout.from_plan(plan)):
        if one.road not in lesser and other.road not in lesser:
            lesser[min(one, other, key=lambda lane: (lane.speed_limit, curves.length(lane.curve))).road] = pose[:2]
    return lesser
