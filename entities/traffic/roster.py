"""Everybody in an exercise and where each starts. Every process works this out alike, then keeps its own share."""

from dataclasses import dataclass

import numpy as np

from ...protocol.tables import runs_of
from ...scenarios.loading import apportion
from ...scenarios.maps.layout import MapError, blaming
from ...scenarios.network import build_network
from ...scenarios.routes import ROAM, Routes, Start
from ...scenarios.scenario import Convoy, Population, Scenario
from .commands import LAST_CREATED_ID
from .moving.placing import ENTRY

FIRST_CONVOY_ID = 1000
CONVOY_IDS = 1000  # for each convoy
STARTING_GAP_M = 2.0
MOST_FULL_WITH_JUNCTIONS = 0.5  # of the places in a standing queue; any fuller and nothing can cross
KEPT_CLEAR_M = 30.0  # around an operator's start


@dataclass
class Group:
    """A population or a convoy."""

    line: Population | Convoy
    where: str  # its place in the scenario file
    members: np.ndarray  # an ENTRY for each; the lane is -1 for one that is not on the map at time 0
    drivers: np.ndarray  # for each, an index into line.drivers
    gates: np.ndarray  # ENTRY: where its vehicles enter


class Roster:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._random = np.random.default_rng(scenario.seed)
        self._body_length = max(kind.length for kind in scenario.types_in_use.values())
        self.network = build_network(scenario)
        self.routes = Routes(self.network, self._body_length)
        with blaming(scenario.source):
            self.spots = self._find_spots()
            self.operators = self._start_operators()
            self.convoys = [self._convoy(line, index) for index, line in enumerate(scenario.convoys)]
            self.populations = self._populations()

    def spot(self, number: int) -> Start:
        """A place for a vehicle that was given none, scattered by its number."""
        lane, along = self.spots[:, np.random.default_rng([self._scenario.seed, number]).integers(self.spots.shape[1])]
        return Start(int(lane), float(along), ROAM)

    def _find_spots(self) -> np.ndarray:
        """The lane, and the distance along it, of each place in a standing queue that filled the map."""
        spacing = self._body_length + STARTING_GAP_M
        counts = ((self.network.lanes["length"] - 0.5) // spacing).clip(min=0).astype(int)
        if not counts.any():
            raise MapError("map", f"no lane is long enough for a vehicle of {self._body_length:g} m")
        lanes, place_in_lane = runs_of(counts)
        return np.array([lanes, place_in_lane * spacing + self._body_length / 2])

    def _start_operators(self) -> list[Start]:
        starts: list[Start] = []
        for number, operator in enumerate(self._scenario.operators, 1):
            start = self.routes.add_route(operator.route, f"operators[{number}].route") if operator.route else None
            if start is None:
                free = self.spots[:, self._is_clear(starts)]
                if not free.size:
                    raise MapError(f"operators[{number}]", "the map has no room left for it")
                start = Start(int(free[0, 0]), float(free[1, 0]), ROAM)
            in_its_lane = (other.along for other in starts if other.lane == start.lane)
            if any(abs(start.along - along) < self._body_length + 1 for along in in_its_lane):
                raise MapError(f"operators[{number}].route", "starts where another operator does")
            starts.append(start)
        return starts

    def _is_clear(self, starts: list[Start]) -> np.ndarray:
        clear = np.ones(self.spots.shape[1], np.bool_)
        for start in starts:
            clear &= (self.spots[0] != start.lane) | (np.abs(self.spots[1] - start.along) > KEPT_CLEAR_M)
        return clear

    def _group(self, line: Population | Convoy, where: str, first_id: int) -> Group:
        members = np.zeros(line.count, ENTRY)
        members["id"], members["lane"], members["goal"] = first_id + np.arange(line.count), -1, ROAM
        drivers = np.repeat(np.arange(len(line.drivers)), apportion(line.count, list(line.drivers.values())))
        gates = entry_at(self.routes.add_route(line.route, f"{where}.route")) if line.route else self._edges()
        return Group(line, where, members, self._random.permutation(drivers), gates)

    def _convoy(self, line: Convoy, index: int) -> Group:
        return self._group(line, f"convoys[{index + 1}]", FIRST_CONVOY_ID + index * CONVOY_IDS)

    def _populations(self) -> list[Group]:
        groups, first_id = [], LAST_CREATED_ID + 1
        for number, line in enumerate(self._scenario.populations, 1):
            group = self._group(line, f"populations[{number}]", first_id)
            first_id += line.count
            if line.places:
                goals = self.routes.add_places(line.places, f"{group.where}.places")
                group.members["goal"] = self._random.integers(goals.start, goals.stop, line.count)
            elif line.route:
                group.members["goal"] = group.gates["goal"]
            groups.append(group)
        self._scatter([group for group in groups if not group.line.route])
        return groups

    def _scatter(self, groups: list[Group]) -> None:
        free = np.flatnonzero(self._is_clear(self.operators))
        has_crossings = np.isfinite(self.network.conflicts["clear_for_cars"]).any()  # in a bend, cars pass each other
        most = int(len(free) * (MOST_FULL_WITH_JUNCTIONS if has_crossings else 1.0))
        counts = [group.line.count for group in groups]
        wanted = sum(counts)
        if wanted > most:
            raise MapError("populations", f"the map has room for {most:,} vehicles, not {wanted:,}")
        chosen = self._random.choice(free, wanted, replace=False)
        for group, spots in zip(groups, np.split(chosen, np.cumsum(counts)), strict=False):
            group.members["lane"], group.members["along"] = self.spots[:, np.sort(spots)]

    def _edges(self) -> np.ndarray:
        """The start of each road that nothing leads into. A map that has only ways out is entered anywhere."""
        lanes = self.network.lanes
        fed = np.isin(lanes["road"], lanes["road"][lanes["last_arrival"] > lanes["first_arrival"]])
        long_enough = lanes["length"] > self._body_length / 2 + 1.0
        edges = np.flatnonzero(~fed & long_enough)
        if not len(edges) and (self.network.links["next_lane"] < 0).any():
            edges = np.unique(self.spots[0]).astype(int)
        gates = np.zeros(len(edges), ENTRY)
        gates["lane"], gates["moving"] = edges, True
        return gates


def entry_at(start: Start, entity_id: int = 0) -> np.ndarray:
    return np.array([(entity_id, 0, start.lane, start.along, start.goal, False, False)], ENTRY)
