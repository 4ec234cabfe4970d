"""Routes as goals: places on the map, each with the cost of reaching it from every lane.

A vehicle that is forced off its way therefore always knows how to go on.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from .maps import curves
from .maps.graph import Network
from .maps.layout import MapError
from .maps.tables import Place

ROAM, LEAVE = -1, -2  # in place of a goal
SHORTEST_CHANGE_M = 25.0  # of lane, for a change to fit
FURTHEST_PLACE_M = 100.0  # from a road
MAX_GOAL_LANES = 50_000_000

GOAL = np.dtype([("first_next", "i4"), ("last_next", "i4")])  # the range to draw the next goal from, or ROAM or LEAVE
APPROACH = np.dtype(
    [
        ("cost", "f4"),  # s from the start of this lane; infinite if there is no way
        ("arrival", "f4"),  # m along this lane at which the goal is reached; infinite if it lies elsewhere
    ]
)


def lane_change_cost(lane_length: Any) -> Any:
    """The seconds that a change counts for: more in a short lane, so that routes change early."""
    return 2.0 + 200.0 / lane_length


class Start(NamedTuple):
    lane: int
    along: float
    goal: int


class Routes:
    """The goals of one exercise. `approaches` has a row for each goal and a column for each lane."""

    def __init__(self, network: Network, body_length: float) -> None:
        self._network = network
        self._body_length = body_length
        self.goals = np.zeros(0, GOAL)
        self.approaches = np.zeros((0, len(network.lanes)), APPROACH)

    def add_route(self, route: Sequence[Place], where: str) -> Start:
        """Start at the first place, pass the others and leave at the last. With only one, start there and roam."""
        candidates = self._lanes_near(route[0], f"{where}[1]")
        if len(route) == 1:
            return self._start(*next(iter(candidates.items())), ROAM)
        goal = self.add_goals(route[1:], where, first_number=2)
        approach = self.approaches[goal]
        costs = {
            lane: np.inf if approach["arrival"][lane] < along else approach["cost"][lane]
            for lane, along in candidates.items()
        }
        lane = min(costs, key=costs.__getitem__)
        if np.isinf(costs[lane]):
            raise MapError(f"{where}[2]", "no road leads there from the place before")
        return self._start(lane, candidates[lane], goal)

    def add_goals(self, places: Sequence[Place], where: str, first_number: int = 1, then: int = LEAVE) -> int:
        """The first of a chain of goals, after which a vehicle is to LEAVE the exercise or ROAM."""
        first = len(self.goals)
        rows = self._approach_rows(places, where, first_number)
        for number, (before, row) in enumerate(itertools.pairwise(rows), first_number + 1):
            if np.isinf(row["cost"][np.isfinite(before["arrival"])]).all():
                raise MapError(f"{where}[{number}]", "no road leads there from the place before")
        for before, row in zip(rows[-2::-1], rows[:0:-1], strict=True):
            self._keep_arrivals(before, np.isfinite(row["cost"]))
        following = [(goal + 1, goal + 2) for goal in range(first, first + len(rows) - 1)]
        self._append([*following, (then, then + 1)], rows)
        return first

    def add_places(self, places: Sequence[Place], where: str) -> range:
        """Goals that each lead on to another of them, drawn at random."""
        goals = range(len(self.goals), len(self.goals) + len(places))
        rows = self._approach_rows(places, where, 1)
        reaches_all = np.isfinite(rows["cost"].max(axis=0))
        for number, row in enumerate(rows, 1):
            if not (reaches_all & np.isfinite(row["arrival"])).any():
                raise MapError(f"{where}[{number}]", "no road leads from there to all the other places")
            self._keep_arrivals(row, reaches_all)
        self._append([(goals.start, goals.stop)] * len(goals), rows)
        return goals

    def _start(self, lane: int, along: float, goal: int) -> Start:
        room = self._network.lanes["length"][lane] - self._body_length / 2 - 1.0
        return Start(lane, max(min(along, float(room)), 0.0), goal)

    def _append(self, goals: list[tuple[int, int]], rows: np.ndarray) -> None:
        self.goals = np.concatenate([self.goals, np.array(goals, GOAL)])
        self.approaches = np.concatenate([self.approaches, rows])

    def _approach_rows(self, places: Sequence[Place], where: str, first_number: int) -> np.ndarray:
        if (len(self.goals) + len(places)) * len(self._network.lanes) > MAX_GOAL_LANES:
            raise MapError(where, f"too many places for this map; places times lanes is limited to {MAX_GOAL_LANES:,}")
        rows = np.zeros((len(places), len(self._network.lanes)), APPROACH)
        rows["arrival"] = np.inf
        for number, (place, row) in enumerate(zip(places, rows, strict=True), first_number):
            near = self._lanes_near(place, f"{where}[{number}]")
            row["arrival"][list(near)] = list(near.values())
            self._fill_costs(row)
        return rows

    def _keep_arrivals(self, row: np.ndarray, leads_on: np.ndarray) -> None:
        """Stops a goal from being reached in a direction that the route cannot go on from."""
        if (np.isfinite(row["arrival"]) & ~leads_on).any():
            row["arrival"][~leads_on] = np.inf
            self._fill_costs(row)

    def _fill_costs(self, row: np.ndarray) -> None:
        row["cost"] = dijkstra(self._backward_graph, indices=np.flatnonzero(np.isfinite(row["arrival"])), min_only=True)

    @cached_property
    def _backward_graph(self) -> csr_array:
        lanes, links = self._network.lanes, self._network.links
        through = links[links["next_lane"] >= 0]
        edges = [(through["next_lane"], through["lane"], through["length"] / through["speed_limit"])]
        for side in ("left", "right"):
            changing = np.flatnonzero((lanes[side] >= 0) & (lanes["length"] >= SHORTEST_CHANGE_M))
            edges.append((lanes[side][changing], changing, lane_change_cost(lanes["length"][changing])))
        to, start, seconds = (np.concatenate(column) for column in zip(*edges, strict=True))
        return csr_array((seconds, (to, start)), shape=(len(lanes), len(lanes)))

    def _lanes_near(self, place: Place, where: str) -> dict[int, float]:
        """How far along each lane the place lies, for the nearest lane and then the rest of its street."""
        lanes = self._network.lanes
        links = self._network.links[lanes["first_link"]]
        within_reach = np.hypot(links["x"] - place[0], links["y"] - place[1]) < lanes["length"] + FURTHEST_PLACE_M
        found = []
        for lane in np.flatnonzero(within_reach).tolist():
            line = curves.cut(self._network.centre_line(lanes["first_link"][lane]), 0.0, lanes["length"][lane])
            found.append((*curves.project(line, place), lane))
        found.sort()
        if not found or found[0][0] > FURTHEST_PLACE_M:
            raise MapError(where, f"[{place[0]:g}, {place[1]:g}] is over {FURTHEST_PLACE_M:g} m from any road")
        nearest, _, lane = found[0]
        street = nearest + 2 * np.count_nonzero(lanes["road"] == lanes["road"][lane]) * lanes["width"][lane]
        return {lane: along for apart, along, lane in found if apart <= street}
