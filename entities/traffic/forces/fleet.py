"""One SAF's share of an exercise's vehicles."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ....protocol.classes import Handover
from ....protocol.dis.ids import OUTSIDE
from ....protocol.documents import validate
from ....protocol.errors import InputError, SafsimError
from ....protocol.records import NONE, REMOVED
from ....protocol.tables import NEXT_IN_LINE
from ....scenarios.maps.layout import MapError, blaming
from ....scenarios.routes import LEAVE, ROAM
from ....scenarios.scenario import ConvoyOrder, Scenario
from ..commands import FIRST_CREATED_ID, LAST_CREATED_ID, Command, Create, Order, Remove, Route
from ..moving.acting import act
from ..moving.arriving import resume
from ..perceiving.perception import perceive
from ..roster import entry_at
from ..vehicles import NO_OBSERVATIONS
from .luggage import CREATED, DRIVING, FREE, WAITING
from .populations import REDRAW_STEPS, Gates, first_in_line
from .regions import RegionalGarage

HEARING_STEPS = 3  # for a fleet to be sent the traffic around a place that is new to it
LEAST_VEHICLES_A_THREAD = 1500  # fewer take less time than waking a thread does

Job = Callable[[], None]


class Fleet(RegionalGarage):
    """The vehicles in region `part` of `parts`. The first also has convoys, and created vehicles until they enter."""

    def __init__(
        self, scenario: Scenario, part: int = 0, parts: int = 1, *, lockstep: bool = True, threads: int = 1
    ) -> None:
        super().__init__(scenario, part, parts, lockstep, threads)
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)
        self._gates = [Gates(group, self._world) for group in self._roster.populations]
        self._side = 0  # to which lane changes may start in this step
        self._creating_steps: set[int] = set()
        self._due: list[tuple[int, Job]] = []
        self._removing: list[int] = []
        self._created_ids: set[int] = set()
        self._departures = 0  # that have been dealt with

        starters = [self._take_share(group) for group in range(len(self._groups))]
        for group, march in self._marches.items():
            for number, order in enumerate(march.line.orders, 1):
                where = f"{self._groups[group].where}.orders[{number}].route"
                march.plan_order(order, self._goal_for(order, scenario.source, where))
            self._muster()
        # This also loads every kernel, so that no step has to wait for the compiler.
        self._enter(np.concatenate([np.zeros(0, np.intp), *starters]))
        self._survey()
        self._find_collisions()
        self._drive(0, 0, 0)
        resume(self._world, np.zeros(0, np.intp), self._tallies[0])
        for march in self._marches.values():
            march.update(self._world, 0)

    def start_empty(self, step: int) -> None:
        """For a fleet that joins late, or whose vehicles have been adopted: it is at this step, and has none."""
        slots = np.flatnonzero(self._papers["status"] != FREE)
        self._vacate(slots)
        self._hide(np.arange(len(self._papers)))
        self.steps, self._due, self._removing = step, [], []

    def adopt(self, handover: Handover) -> None:
        super().adopt(handover)
        if (handover.states["flags"] & REMOVED).any():
            self._see_off()

    def step(self, others: np.ndarray) -> None:
        """Advances by 0.1 s, given everybody else's states at `self.time`."""
        if self._due:
            self._apply_commands()
        # Changes to the left, entries, changes to the right and entries take turns, far enough apart for each to be
        # heard of before the next, so no two vehicles take one gap. A vehicle being created has the step to itself.
        turn, rest = divmod(self.steps, self._world.settle_steps)
        is_creating = self.steps in self._creating_steps
        self._side = 0 if rest or is_creating else (1, 0, -1, 0)[turn % 4]
        self._hear(others)
        slots = len(self._fresh)
        threads = max(min(self._threads, slots // LEAST_VEHICLES_A_THREAD), 1)
        self._together([self._survey, self._find_collisions], threads)
        for march in self._marches.values():
            march.update(self._world, self.steps)

        spans = list(enumerate(itertools.pairwise(slots * thread // threads for thread in range(threads + 1))))
        if len(self._observed_slots):
            self._together([partial(self._decide, *span) for _, span in spans], threads)
            present = self._observed_slots[self._own["flags"][self._observed_slots] & REMOVED == 0]
            self.observations = self._observation_records(present) if len(present) else NO_OBSERVATIONS
            self._together([partial(self._act, thread, *span) for thread, span in spans], threads)
        else:
            self._together([partial(self._drive, thread, *span) for thread, span in spans], threads)
        self.steps += 1

        while self._removing:
            self._remove(self._removing.pop())
        if is_creating:
            self._creating_steps.remove(self.steps - 1)
            self._let_in_created()
        elif turn % 2 and not rest and not self._all_present():
            self._let_in(turn // 2)
        if self._departures != (departures := sum(self._tallies["left"][:, 0].tolist())):
            self._departures = departures
            self._see_off()
        if self.steps % REDRAW_STEPS == 0:
            for group in range(len(self._gates)):
                self._send_to_gates(self._waiting(group), group)

    def command(self, command: Command) -> None:
        """Checks a command now, and applies it in its step. Raises SafsimError if it is bad."""
        if isinstance(command, Create):
            apply = self._prepare_create(command)
        elif isinstance(command, Remove):
            apply = partial(self._removing.append, command.id)
        elif isinstance(command, Route):
            apply = self._prepare_route(command)
        else:
            apply = self._prepare_order(command)
        self._due.append((command.step, apply))

    def _together(self, jobs: list[Job], threads: int) -> None:
        if threads > 1:
            running = [self._pool.submit(job) for job in jobs[1:]]
            jobs = [jobs[0], *(future.result for future in running)]
        for job in jobs:
            job()

    def _drive(self, thread: int, start: int, stop: int) -> None:
        self._decide(start, stop)
        self._act(thread, start, stop)

    def _decide(self, start: int, stop: int) -> None:
        perceive(self._world, self._observed, self._drivers.draws, start, stop, self.steps)
        self._drivers.decide(self._observed, self._actions, start, stop)

    def _act(self, thread: int, start: int, stop: int) -> None:
        act(self._world, self._actions, self._tallies[thread], start, stop, self.steps, self._side)

    def _take_share(self, index: int) -> np.ndarray:
        """Gives slots to the group's members that start in this fleet. Returns those that are on the map at once."""
        group = self._groups[index]
        members, line, starts = group.members.copy(), group.line, group.members["lane"] >= 0
        if not starts.all():
            gates = group.gates if index in self._marches else self._gates[index].draw(members["id"][~starts], 0)
            for name in ("lane", "along", "moving", *(["goal"] if index in self._marches else [])):
                members[name][~starts] = gates[name]
        is_own = np.full(len(members), self._part == 0)
        if len(self._regions) > 1 and index not in self._marches:
            is_own = self._regions[self._part].holds(*self._locate(members["lane"], members["along"]))
        slots = np.zeros(len(members), np.intp)
        for number, name in enumerate(line.drivers):
            crew, driven = self._crew(index, name, line.vehicle, line.observed), is_own & (group.drivers == number)
            slots[driven] = self._take_slots(crew, np.count_nonzero(driven), spares=len(self._regions) > 1)
        for name in ("id", "goal"):
            self._papers[name][slots[is_own]] = members[name][is_own]
        self._queue(slots[is_own], members[is_own])
        return slots[is_own & starts]

    def _see_off(self) -> None:
        """Frees the slots of those that have left, or queues their replacements."""
        papers = self._papers
        gone = np.flatnonzero((self._own["flags"] & REMOVED != 0) & (papers["status"] == DRIVING))
        groups = self._group_of_slot[gone]
        for group in np.unique(groups).tolist():
            slots = gone[groups == group]
            if 0 <= group < len(self._gates) and len(self._gates[group]):
                papers["id"][slots] = (papers["id"][slots] + NEXT_IN_LINE) % OUTSIDE  # where DIS's ids begin
                papers["since"][slots] = self.steps
                self._send_to_gates(slots, group)
            else:
                self._vacate(slots)

    def _send_to_gates(self, slots: np.ndarray, group: int) -> None:
        if len(slots):
            self._queue(slots, self._gates[group].draw(self._papers["id"][slots], self.steps))

    def _let_in(self, turn: int) -> None:
        """Each population has turns of its own, and convoys and created vehicles share one."""
        group = turn % (len(self._gates) + 1)
        if group < len(self._gates):
            if len(waiting := self._waiting(group)):
                self._enter(waiting[first_in_line(self._papers[waiting])])
            return
        for march in self._marches.values():
            slot = march.next_to_enter(self._world, self._papers, self.steps)
            if slot is not None and self._enter(np.array([slot])):
                return
        self._let_in_created()

    def _let_in_created(self) -> None:
        waiting = self._waiting(CREATED)
        waiting = waiting[self._papers["since"][waiting] + HEARING_STEPS < self.steps]
        for slot in waiting[np.argsort(self._papers["id"][waiting])]:
            if self._enter(np.array([slot])):
                return

    def _apply_commands(self) -> None:
        commands, self._due = self._due, [(step, apply) for step, apply in self._due if step > self.steps]
        for step, apply in commands:
            if step <= self.steps:
                apply()

    def _goal_for(self, order: ConvoyOrder, source: str, where: str, then: int = LEAVE) -> int:
        if not order.route:
            return ROAM
        with blaming(source):
            goal = self._book.goal_for(order.route, then, where)
        self._follow_routes()
        return goal

    def _prepare_order(self, command: Order) -> Job:
        marches = {march.line.name: march for march in self._marches.values()}
        if command.convoy not in marches:
            known = ", ".join(marches) or "none"
            raise InputError("order", f"there is no convoy named {command.convoy!r}; the exercise has {known}")
        order = validate(ConvoyOrder, {"order": command.order, "route": command.route, "speed": command.speed}, "order")
        goal = self._goal_for(order, "order", "route")
        return lambda: marches[command.convoy].obey(self._world, order, goal)

    def _prepare_route(self, command: Route) -> Job:
        order = validate(ConvoyOrder, {"order": "reroute", "route": command.route}, "route")
        goal = self._goal_for(order, "route", "route", then=ROAM)
        if (slot := self.slot_of(command.id)) is not None and self._papers["status"][slot] == DRIVING:
            if march := self._marches.get(int(self._group_of_slot[slot])):
                raise SafsimError(f"entity {command.id} is in the convoy {march.line.name!r}: give that the order")
            onward = self.network.links["next_lane"][self._own["link"][slot]]
            if onward == NONE or np.isinf(self._world.approaches["cost"][goal, onward]):
                raise SafsimError(f"no road leads entity {command.id} to the route's first place")

        def apply() -> None:
            if (slot := self.slot_of(command.id)) is None:
                return
            if self._papers["status"][slot] == WAITING:
                self._papers["goal"][slot] = goal
                return
            vehicle = self._world.vehicles[slot]
            vehicle["goal"], vehicle["leave_at"] = goal, np.inf
            resume(self._world, np.array([slot]), self._tallies[0])  # plans again, so that a place in this lane counts

        return apply

    def _prepare_create(self, command: Create) -> Job:
        if not FIRST_CREATED_ID <= command.id <= LAST_CREATED_ID or command.id in self._created_ids:
            cause = f"needs an unused id from {FIRST_CREATED_ID} to {LAST_CREATED_ID}, not {command.id}"
            raise InputError("create", cause)
        if command.vehicle not in self._types:
            cause = f"this exercise's junctions are laid out for {', '.join(self._types)}, not {command.vehicle!r}"
            raise InputError("create", cause)
        crew, roster = self._crew(CREATED, command.agent, command.vehicle, command.observed), self._roster
        try:
            start = roster.routes.add_route([command.near], "near") if command.near else roster.spot(command.id)
        except MapError as error:
            raise SafsimError(str(error)) from None
        self._created_ids.add(command.id)

        def apply() -> None:
            self._creating_steps.add(self.steps + HEARING_STEPS)
            if self._part == 0:
                slots = self._take_slots(crew, 1)
                for name, value in (("id", command.id), ("goal", start.goal), ("since", self.steps)):
                    self._papers[name][slots] = value
                self._queue(slots, entry_at(start))

        return apply

    def _remove(self, entity: int) -> None:
        """For good: no other vehicle takes its place."""
        if (slot := self.slot_of(entity)) is not None:
            self._tallies["left"][0, 0] += not self._own["flags"][slot] & REMOVED
            self._own["flags"][slot] |= REMOVED
            self._vacate(np.array([slot]))
