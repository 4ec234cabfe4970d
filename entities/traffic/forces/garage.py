"""A fleet's slots: who is in each, and how vehicles come into them and go to other owners."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ....protocol.classes import Handover
from ....protocol.observation import STEP_S
from ....protocol.records import REMOVED, SIMULATED_HERE
from ....protocol.tables import find, lineage, pick, whole
from ....scenarios.scenario import Scenario
from ..moving.arriving import locate, resume
from ..moving.placing import ENTRY, place
from ..roster import Roster
from ..vehicles import Vehicles
from ..world.arrays import IN_CONVOY, SEES_ROUTE
from .convoys import March
from .drivers import Drivers
from .luggage import CREATED, DRIVING, FREE, PAPERS, WAITING, Crew, Luggage
from .route_book import RouteBook

PARCEL_VEHICLES = 5_000  # about 2 MB, of which packing and sending make several copies
SPARE_SHARE = 8  # a crew that has run out of slots gets one more for each so many that it has


class Garage(Vehicles):
    """Slots of one crew lie together, so that its agent decides for all of them in a few calls."""

    def __init__(self, scenario: Scenario, lockstep: bool, threads: int) -> None:
        self._roster = roster = Roster(scenario)
        self._drivers = Drivers(scenario)
        super().__init__(scenario, roster.network, roster.routes, lockstep, threads)
        self._groups = [*roster.populations, *roster.convoys]
        self._book = RouteBook(roster.routes)
        self._marches = {index: March(line) for index, line in enumerate(scenario.convoys, len(roster.populations))}
        self._papers = np.zeros(0, PAPERS)
        self._crews: dict[Crew, int] = {}
        self._group_of_slot = np.zeros(0, np.int32)
        self._free: dict[int, list[int]] = defaultdict(list)  # slots, by crew
        self._observed_slots = np.zeros(0, np.intp)

    def slot_of(self, entity: int) -> int | None:
        slots = np.flatnonzero((self._papers["id"] == entity) & (self._papers["status"] != FREE))
        return int(slots[0]) if len(slots) else None

    def agent_text(self, slot: int) -> str:
        return self._drivers.agent(list(self._crews)[self._papers["crew"][slot]].agent).to_json()

    def checkpoint(self) -> Iterator[Handover]:
        """All that another fleet would need to drive on. Each parcel is packed when it is asked for."""
        return self._parcels(np.flatnonzero(self._papers["status"] != FREE))

    def release(self, slots: np.ndarray) -> list[Handover]:
        """These vehicles leave the fleet, but not the exercise."""
        handovers = list(self._parcels(slots))
        self._vacate(slots)
        self._hide(slots)
        return handovers

    def adopt(self, handover: Handover) -> None:
        """The states say which of the luggage's vehicles come, and where they are now."""
        luggage = Luggage.unpack(handover.luggage)
        known, rows = find(lineage(luggage.papers["id"]), lineage(handover.states["id"]))
        states, papers = pick(handover.states, known), luggage.papers[rows]
        slots = np.empty(len(rows), np.intp)
        for key, crew in luggage.crews.items():
            in_crew = papers["crew"] == key
            slots[in_crew] = self._take_slots(crew, np.count_nonzero(in_crew), spares=True)
        papers["crew"], states["marking"] = self._papers["crew"][slots], self._own["marking"][slots]
        vehicles = luggage.vehicles[rows]
        for table in (vehicles, papers):
            table["goal"] = self._book.translate(table["goal"], luggage.pages)
        self._drivers.remember(slots, luggage.memory[rows])
        self._sequences[slots] = luggage.sequences[rows]

        present = states["flags"] & REMOVED == 0
        moved = present & (np.abs(states["time"] - luggage.step * STEP_S) > STEP_S / 2)
        entered = present & ((papers["status"] == WAITING) | (papers["id"] != states["id"]))
        vehicles[entered] = self._fresh[slots[entered]]
        papers["id"][present], papers["status"][present] = states["id"][present], DRIVING
        states["time"], states["flags"] = np.where(present, self.time, -1.0), states["flags"] | SIMULATED_HERE
        self._papers[slots], self._world.vehicles[slots] = papers, vehicles
        self._follow_routes()
        if entered.any():  # plans each one's way from its gate, for `resume` to follow
            place(self._world, self._entries(slots[entered], "id", "lane", "along", "goal"), 0)
        whole(self._own)[slots] = whole(states)
        for group in luggage.marches:
            for slot in slots[moved & (self._group_of_slot[slots] == group)].tolist():
                self._marches[group].take_back(self._world, slot)
        if (moved | entered).any():
            self._drivers.forget(slots[entered])
            self._sequences[slots[moved]] += np.uint64(max(self.steps - luggage.step, 0))  # leaves a gap to show it
            resume(self._world, slots[moved | entered], self._tallies[0])
        for group, saved in luggage.marches.items():
            self._marches[group].restore(saved, lambda goals: self._book.translate(goals, luggage.pages))
        if luggage.marches:
            self._follow_routes()
            self._muster()

    def _crew(self, group: int, agent: str, vehicle: str, observed: bool) -> Crew:
        return Crew(group, agent, vehicle, observed, self._drivers.marking(agent))

    def _take_slots(self, crew: Crew, count: int | np.intp, spares: bool = False) -> np.ndarray:
        index = self._crews.setdefault(crew, len(self._crews))
        free = self._free[index]
        if (lacking := count - len(free)) > 0:
            held = np.count_nonzero(self._papers["crew"] == index) + lacking
            free += self._add_crew_slots(crew, int(lacking + spares * (held // SPARE_SHARE + 4))).tolist()[::-1]
        slots = np.array(free[len(free) - count :][::-1], np.intp)
        del free[len(free) - count :]
        return slots

    def _add_crew_slots(self, crew: Crew, count: int) -> np.ndarray:
        agent, slots = self._drivers.agent(crew.agent), len(self._fresh) + np.arange(count)
        in_convoy = crew.group in self._marches
        mode = self._drivers.mode(agent) | SEES_ROUTE * crew.observed | IN_CONVOY * in_convoy
        self._add_slots(count, crew.vehicle, mode, crew.marking)
        self._drivers.add(agent, count)
        self._papers = np.concatenate([self._papers, np.zeros(count, PAPERS)], dtype=PAPERS)
        self._papers["crew"][slots] = self._crews[crew]
        self._group_of_slot = np.pad(self._group_of_slot, (0, count), constant_values=crew.group)
        if in_convoy:
            self._fresh["key"][slots] = self._groups[crew.group].members["id"][0]
        if crew.observed:
            self._observed_slots = np.concatenate([self._observed_slots, slots])
        return slots

    def _queue(self, slots: np.ndarray, gates: np.ndarray) -> None:
        """These wait to enter at those places."""
        papers = self._papers
        for name in ("lane", "along", "moving"):
            papers[name][slots] = gates[name]
        papers["x"][slots], papers["y"][slots] = self._locate(papers["lane"][slots], papers["along"][slots])
        papers["status"][slots] = WAITING

    def _enter(self, slots: np.ndarray) -> int:
        """How many of these had room."""
        self._drivers.forget(slots)
        placed = self._place(self._entries(slots, "id", "lane", "along", "goal", "moving"))["slot"]
        self._papers["status"][placed] = DRIVING
        return len(placed)

    def _entries(self, slots: np.ndarray, *fields: str) -> np.ndarray:
        entries = np.zeros(len(slots), ENTRY)
        entries["slot"] = slots
        for name in fields:
            entries[name] = self._papers[name][slots]
        return entries

    def _vacate(self, slots: np.ndarray) -> None:
        self._papers["status"][slots] = FREE
        crews = self._papers["crew"][slots]
        for crew in np.unique(crews).tolist():
            self._free[crew] += slots[crews == crew].tolist()
        if self._marches:
            self._muster()

    def _hide(self, slots: np.ndarray) -> None:
        if self._all_present():  # then `states` gave out the array itself, which must stay as it was published
            self._world = self._world._replace(states=self._world.states.copy())
        self._own["time"][slots] = -1.0
        self._own["flags"][slots] |= REMOVED

    def _parcels(self, slots: np.ndarray) -> Iterator[Handover]:
        return map(self._parcel, np.array_split(slots, len(slots) // PARCEL_VEHICLES + 1))

    def _parcel(self, slots: np.ndarray) -> Handover:
        papers, vehicles, states = (pick(table, slots) for table in (self._papers, self._world.vehicles, self._own))
        states["id"], states["time"] = papers["id"], self.time
        every_crew = list(self._crews)
        crews = {key: every_crew[key] for key in np.flatnonzero(np.bincount(papers["crew"])).tolist()}
        marches = {crew.group: self._marches[crew.group] for crew in crews.values() if crew.group in self._marches}
        goals = np.concatenate([vehicles["goal"], papers["goal"], *(march.goals for march in marches.values())])
        private = papers, vehicles, self._sequences[slots], self._drivers.recall(slots)
        saved = {group: march.save() for group, march in marches.items()}
        return Handover(states, Luggage(self.steps, *private, crews, self._book.pages(goals), saved).pack())

    def _muster(self) -> None:
        held = np.flatnonzero((self._group_of_slot >= min(self._marches)) & (self._papers["status"] != FREE))
        held = held[np.argsort(self._papers["id"][held])]
        for group, march in self._marches.items():
            slots = held[self._group_of_slot[held] == group]
            march.muster(slots, self._papers["id"][slots])

    def _waiting(self, group: int = CREATED) -> np.ndarray:
        return np.flatnonzero((self._group_of_slot == group) & (self._papers["status"] == WAITING))

    def _follow_routes(self) -> None:
        routes = self._roster.routes
        if routes.goals is not self._world.goals:
            self._world = self._world._replace(goals=routes.goals, approaches=routes.approaches)

    def _locate(self, lanes: np.ndarray, along: np.ndarray) -> np.ndarray:
        places = np.empty((2, len(lanes)))
        locate(self._world, lanes.astype(np.int64), along.astype(np.float64), places)
        return places
