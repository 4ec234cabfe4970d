"""One SAF's share of an exercise's vehicles."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ...protocol.documents import validate
from ...protocol.errors import InputError
from ...protocol.records import REMOVED
from ...scenarios.maps.layout import blaming
from ...scenarios.scenario import Convoy, ConvoyOrder, Scenario
from ..agent import Agent
from .commands import FIRST_CREATED_ID, LAST_CREATED_ID, Command, Create, Order, Remove
from .convoys import March
from .drivers import Drivers
from .kernels.acting import act
from .kernels.perception import perceive
from .kernels.placing import ENTRY
from .kernels.world import IN_CONVOY, SEES_ROUTE
from .populations import Share
from .roster import Group, Roster, entry_at
from .vehicles import NO_OBSERVATIONS, Vehicles

LEAST_VEHICLES_A_THREAD = 1500  # fewer take less time than waking a thread does

Job = Callable[[], None]


class Fleet(Vehicles):
    """Part `part` of `parts`. Part 0 also owns the convoys, and whatever is created while the exercise runs."""

    def __init__(
        self, scenario: Scenario, part: int = 0, parts: int = 1, *, lockstep: bool = True, threads: int = 1
    ) -> None:
        self._roster = roster = Roster(scenario)
        self._drivers = Drivers(scenario)
        super().__init__(scenario, roster.network, roster.routes, lockstep, threads)
        self._scenario, self._part, self._threads = scenario, part, threads
        self._pool = ThreadPoolExecutor(threads)
        self._observed_slots = np.zeros(0, np.intp)
        self._side = 0  # to which lane changes may start in this step
        self._creating_step = -1
        self._due: list[tuple[int, Job]] = []
        self._removing: list[int] = []
        self._created_ids: set[int] = set()
        self._waiting: list[np.ndarray] = []  # created, but not yet on the map

        self._shares = [self._take_share(group, part, parts) for group in roster.populations]
        convoys = zip(scenario.convoys, roster.convoys, strict=True)
        self._marches = {line.name: self._march(line, group) for line, group in convoys}
        # This also loads every kernel, so that no step has to wait for the compiler.
        self._place(np.concatenate([np.zeros(0, ENTRY), *(share.starters for share in self._shares)]))
        self._survey()
        self._find_collisions()
        self._drive(0, 0, 0)
        for march in self._marches.values():
            march.update(self._world, 0)

    def step(self, others: np.ndarray) -> None:
        """Advances by 0.1 s, given everybody else's states at `self.time`."""
        if self._due:
            self._apply_commands()
        # Changes to the left, entries, changes to the right and entries take turns, far enough apart for each to be
        # heard of before the next, so no two vehicles take one gap. A vehicle being created has the step to itself.
        turn, rest = divmod(self.steps, self._world.settle_steps)
        is_creating = self._creating_step == self.steps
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
            self._let_in_created()
        elif turn % 2 and not rest and not self._all_present():
            self._let_in(turn // 2)

    def command(self, command: Command) -> None:
        """Checks a command now, and applies it in its step. Raises InputError, alike in every fleet, if it is bad."""
        if isinstance(command, Create):
            apply = self._prepare_create(command)
        elif isinstance(command, Remove):
            apply = partial(self._removing.append, command.id)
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

    def _add_drivers(self, count: int, agent: Agent, vehicle: str, observed: bool, mode: int = 0) -> np.ndarray:
        """New slots, all driven by one agent."""
        slots = len(self._fresh) + np.arange(count)
        self._add_slots(count, vehicle, mode | self._drivers.mode(agent) | SEES_ROUTE * observed, agent.name)
        self._drivers.add(agent, count)
        if observed:
            self._observed_slots = np.concatenate([self._observed_slots, slots])
        return slots

    def _seat_members(self, group: Group, members: np.ndarray, mode: int = 0) -> np.ndarray:
        """The entries of these members, each with a new slot."""
        entries, line = group.members[members], group.line
        for index, name in enumerate(line.drivers):
            driven = np.flatnonzero(group.drivers[members] == index)
            agent = self._drivers.agent(name)
            entries["slot"][driven] = self._add_drivers(len(driven), agent, line.vehicle, line.observed, mode)
        return entries

    def _take_share(self, group: Group, part: int, parts: int) -> Share:
        members = np.arange(group.line.count * part // parts, group.line.count * (part + 1) // parts)
        return Share(group, members, self._seat_members(group, members), self.network)

    def _march(self, line: Convoy, group: Group) -> March:
        entries = self._seat_members(group, np.arange(line.count if self._part == 0 else 0), IN_CONVOY)
        for name in ("lane", "along", "goal"):
            entries[name] = group.gates[name]
        self._fresh["key"][entries["slot"]] = group.members["id"][0]
        march = March(line, entries)
        for number, order in enumerate(line.orders, 1):
            where = f"{group.where}.orders[{number}].route"
            march.plan_order(order, self._goal_for(order, self._scenario.source, where))
        return march

    def _let_in(self, turn: int) -> None:
        """Each population has turns of its own, and convoys and created vehicles share one."""
        which = turn % (len(self._shares) + 1)
        if which < len(self._shares):
            share = self._shares[which]
            entries = share.deal(np.random.default_rng([self._scenario.seed, turn]), self._own["time"] < self.time)
            if len(entries):
                share.note_entries(self._enter(entries))
            return
        for march in self._marches.values():
            entry = march.next_entry(self._world, self.steps)
            if entry is not None and len(self._enter(entry)):
                march.note_entry()
                return
        self._let_in_created()

    def _let_in_created(self) -> None:
        for index, entry in enumerate(self._waiting):
            if len(self._enter(entry)):
                del self._waiting[index]
                return

    def _enter(self, entries: np.ndarray) -> np.ndarray:
        """The slots of those that had room."""
        self._drivers.forget(entries["slot"])
        return self._place(entries)["slot"]

    def _apply_commands(self) -> None:
        commands, self._due = self._due, [(step, apply) for step, apply in self._due if step > self.steps]
        for step, apply in commands:
            if step <= self.steps:
                apply()

    def _goal_for(self, order: ConvoyOrder, source: str, where: str) -> int:
        if not order.route:
            return -1
        routes = self._roster.routes
        with blaming(source):
            goal = routes.add_goals(order.route, where)
        self._world = self._world._replace(goals=routes.goals, approaches=routes.approaches)
        return goal

    def _prepare_order(self, command: Order) -> Job:
        if command.convoy not in self._marches:
            known = ", ".join(self._marches) or "none"
            raise InputError("order", f"there is no convoy named {command.convoy!r}; the exercise has {known}")
        order = validate(ConvoyOrder, {"order": command.order, "route": command.route, "speed": command.speed}, "order")
        goal = self._goal_for(order, "order", "route")
        return lambda: self._marches[command.convoy].obey(self._world, order, goal)

    def _prepare_create(self, command: Create) -> Job:
        if not FIRST_CREATED_ID <= command.id <= LAST_CREATED_ID or command.id in self._created_ids:
            cause = f"needs an unused id from {FIRST_CREATED_ID} to {LAST_CREATED_ID}, not {command.id}"
            raise InputError("create", cause)
        if command.vehicle not in self._types:
            cause = f"this exercise's junctions are laid out for {', '.join(self._types)}, not {command.vehicle!r}"
            raise InputError("create", cause)
        agent, roster = self._drivers.agent(command.agent), self._roster
        with blaming("create"):
            start = roster.routes.add_route([command.near], "near") if command.near else roster.spot(command.id)
        self._created_ids.add(command.id)

        def apply() -> None:
            self._creating_step = self.steps
            if self._part == 0:
                (slot,) = self._add_drivers(1, agent, command.vehicle, command.observed)
                self._waiting.append(entry_at(start, command.id, slot))

        return apply

    def _remove(self, entity_id: int) -> None:
        """For good: no other vehicle takes its place."""
        self._waiting = [entry for entry in self._waiting if entry["id"] != entity_id]
        own = self._own
        slots = np.flatnonzero((own["id"] == entity_id) & (own["flags"] & REMOVED == 0))
        own["flags"][slots] |= REMOVED
        self._tallies["left"][0, 0] += len(slots)
        for share in self._shares:
            share.close(slots)
