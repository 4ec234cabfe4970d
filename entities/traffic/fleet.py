"""One SAF's share of an exercise's vehicles."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...protocol.documents import validate
from ...protocol.errors import InputError
from ...protocol.records import ENTITY_STATE, REMOVED
from ...scenarios.scenario import DOCTRINE, Convoy, ConvoyOrder, Scenario
from ..agent import Agent, doctrine_agent
from .commands import FIRST_CREATED_ID, LAST_CREATED_ID, Command, Create, Order, Remove
from .convoys import March, gap_behind, keep_formation
from .kernels.acting import act
from .kernels.perception import perceive
from .kernels.placing import ENTRY
from .kernels.world import GUARDED, IN_CONVOY, SEES_ROUTE, STEERED
from .roster import Group, Roster, entry_at
from .vehicles import NO_OBSERVATIONS, Vehicles

LEAST_VEHICLES_A_THREAD = 1500  # fewer take less time than waking a thread does
NEXT_IN_SLOT = 2**32  # added to a slot's id for each vehicle that takes the place of one that left


@dataclass
class _Batch:
    """Neighbouring slots that one agent drives."""

    agent: Agent
    start: int
    stop: int


@dataclass
class _Share:
    """The members of one population that this fleet owns."""

    group: Group
    members: np.ndarray  # their numbers in the group
    entries: np.ndarray  # for each, its slot, its goal and the id of the next vehicle in that slot


class Fleet(Vehicles):
    """Part `part` of `parts`. Part 0 also owns the convoys, and whatever is created while the exercise runs."""

    def __init__(
        self, scenario: Scenario, part: int = 0, parts: int = 1, *, lockstep: bool = True, threads: int = 1
    ) -> None:
        self._roster = roster = Roster(scenario)
        super().__init__(scenario, roster.network, roster.routes, lockstep, threads)
        self._scenario, self._part = scenario, part
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None
        self._agents: dict[str, Agent] = {}
        self._batches: list[_Batch] = []
        self._memory = np.zeros((0, 0), np.float32)
        self._draws = np.zeros(0, np.float32)
        self._observed_slots = np.zeros(0, np.intp)
        self._due: list[tuple[int, Callable[[], None]]] = []
        self._removing: list[int] = []
        self._created_ids: set[int] = set()
        self._waiting: list[np.ndarray] = []  # created, but not yet on the map

        self._shares = [self._take_share(group, part, parts) for group in roster.populations]
        convoys = zip(scenario.convoys, roster.convoys, strict=True)
        self._marches = {line.name: self._march(line, group) for line, group in convoys}
        on_map = [share.entries[share.entries["lane"] >= 0] for share in self._shares]
        self._place(np.concatenate([np.zeros(0, ENTRY), *on_map]))
        for share in self._shares:
            share.entries["id"][share.entries["lane"] >= 0] += NEXT_IN_SLOT
        self._load_kernels()

    @property
    def observed(self) -> dict[int, str]:
        """The name of the agent in each own vehicle whose observations are published, by id."""
        slots = self._observed_slots[self._own["time"][self._observed_slots] >= 0]
        batches = np.searchsorted([batch.stop for batch in self._batches], slots, side="right")
        return {
            int(self._own["id"][slot]): self._batches[at].agent.name for slot, at in zip(slots, batches, strict=True)
        }

    def step(self, others: np.ndarray) -> None:
        """Advances by 0.1 s, given everybody else's states at `self.time`."""
        if self._due:
            self._apply_commands()
        self._hear(others)
        slots = len(self._fresh)
        threads = max(min(self._threads, slots // LEAST_VEHICLES_A_THREAD), 1)
        self._together([self._survey, self._find_collisions], threads)
        for march in self._marches.values():
            march.update(self._world, self.steps)

        edges = [slots * thread // threads for thread in range(threads + 1)]
        spans = list(enumerate(itertools.pairwise(edges)))
        self.observations = NO_OBSERVATIONS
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
        if self.steps % 2 == 0 and not self._all_present():
            self._let_in(turn=self.steps // 2)

    def command(self, command: Command) -> None:
        """Checks a command now, and applies it in its step. Raises InputError, alike in every fleet, if it is bad."""
        if isinstance(command, Create):
            apply = self._prepare_create(command)
        elif isinstance(command, Remove):
            apply = partial(self._removing.append, command.id)
        else:
            apply = self._prepare_order(command)
        self._due.append((command.step, apply))

    def _apply_commands(self) -> None:
        commands, self._due = self._due, [(step, apply) for step, apply in self._due if step > self.steps]
        for step, apply in commands:
            if step <= self.steps:
                apply()

    def _together(self, jobs: list[Callable[[], None]], threads: int) -> None:
        if self._pool and threads > 1:
            running = [self._pool.submit(job) for job in jobs[1:]]
            jobs = [jobs[0], *(future.result for future in running)]
        for job in jobs:
            job()

    def _drive(self, thread: int, start: int, stop: int) -> None:
        self._decide(start, stop)
        self._act(thread, start, stop)

    def _decide(self, start: int, stop: int) -> None:
        perceive(self._world, self._observed, self._draws, start, stop, self.steps)
        draws = self._draws if len(self._draws) else None
        for batch in self._batches:
            first, last = max(batch.start, start), min(batch.stop, stop)
            if first < last:
                batch.agent.decide(self._observed, self._memory, self._actions, first, last, draws)

    def _act(self, thread: int, start: int, stop: int) -> None:
        act(self._world, self._actions, self._tallies[thread], start, stop, self.steps)

    def _load_kernels(self) -> None:
        """So that no step has to wait for the compiler."""
        self._hear(np.zeros(0, ENTITY_STATE))
        self._survey()
        self._count = 0
        self._find_collisions()
        self._drive(0, 0, 0)
        self._agent(DOCTRINE).decide(self._observed, np.zeros((64, 0), np.float32), self._actions, 0, 0)

    def _agent(self, name: str) -> Agent:
        if name not in self._agents:
            if name in self._scenario.agent_files:
                self._agents[name] = Agent.from_json(self._scenario.agent_files[name], name)
            else:
                try:
                    self._agents[name] = doctrine_agent(**self._scenario.doctrines.get(name, {}))
                except InputError as error:
                    cause = str(error).removeprefix("doctrine: ")
                    raise InputError(self._scenario.source, cause, f"doctrines.{name}") from None
        return self._agents[name]

    def _add_drivers(self, count: int, agent: Agent, vehicle: str, observed: bool, mode: int = 0) -> np.ndarray:
        """New slots, all driven by one agent."""
        first = len(self._fresh)
        if not count:
            return np.zeros(0, np.intp)
        if self._scenario.steering == "agent" or agent.steering == "neural":
            mode |= STEERED | SEES_ROUTE
        mode |= GUARDED * self._scenario.safety_layer | SEES_ROUTE * observed
        self._add_slots(count, vehicle, mode, agent.name)
        if self._batches and self._batches[-1].agent is agent:
            self._batches[-1].stop += count
        else:
            self._batches.append(_Batch(agent, first, first + count))
        self._memory = np.pad(self._memory, ((0, max(agent.memory_rows - len(self._memory), 0)), (0, count)))
        if self._scenario.variability:
            self._draws = np.pad(self._draws, (0, count))
        slots = np.arange(first, first + count)
        if observed:
            self._observed_slots = np.concatenate([self._observed_slots, slots])
        return slots

    def _seat_members(self, group: Group, members: np.ndarray, mode: int = 0) -> np.ndarray:
        """The entries of these members, each with a new slot."""
        entries = group.members[members]
        for index, name in enumerate(group.line.drivers):
            driven = group.drivers[members] == index
            entries["slot"][driven] = self._add_drivers(
                int(driven.sum()), self._agent(name), group.line.vehicle, group.line.observed, mode
            )
        return entries

    def _take_share(self, group: Group, part: int, parts: int) -> _Share:
        members = np.arange(group.line.count * part // parts, group.line.count * (part + 1) // parts)
        return _Share(group, members, self._seat_members(group, members))

    def _march(self, line: Convoy, group: Group) -> March:
        entries = self._seat_members(group, np.arange(group.line.count if self._part == 0 else 0), IN_CONVOY)
        for name in ("lane", "along", "goal"):
            entries[name] = group.gates[name]
        self._fresh["key"][entries["slot"]] = group.members["id"][0]
        march = March(line, entries["slot"].astype(np.int64), entries)
        for number, order in enumerate(line.orders, 1):
            march.plan_order(
                order, self._goal_for(order, self._scenario.source, f"{group.where}.orders[{number}].route")
            )
        keep_formation(self._world, np.zeros(0, np.int64), 1.0, 1.0, 1.0, False)
        if line.wait_for_follower and len(entries):
            gap_behind(self._world, 0)
        return march

    def _goal_for(self, order: ConvoyOrder, source: str, where: str) -> int:
        if not order.route:
            return -1
        routes = self._roster.routes
        with self._roster.blaming(source):
            goal = routes.add_goals(order.route, where)
        self._world = self._world._replace(goals=routes.goals, approaches=routes.approaches)
        return goal

    def _prepare_order(self, command: Order) -> Callable[[], None]:
        if command.convoy not in self._marches:
            known = ", ".join(self._marches) or "none"
            raise InputError("order", f"there is no convoy named {command.convoy!r}; the exercise has {known}")
        order = validate(ConvoyOrder, {"order": command.order, "route": command.route, "speed": command.speed}, "order")
        goal = self._goal_for(order, "order", "route")
        return lambda: self._marches[command.convoy].obey(self._world, order, goal)

    def _prepare_create(self, command: Create) -> Callable[[], None]:
        if not FIRST_CREATED_ID <= command.id <= LAST_CREATED_ID or command.id in self._created_ids:
            raise InputError(
                "create", f"needs an unused id from {FIRST_CREATED_ID} to {LAST_CREATED_ID}, not {command.id}"
            )
        if command.vehicle not in self._types:
            raise InputError(
                "create",
                f"this exercise's junctions are laid out for {', '.join(self._types)}, not {command.vehicle!r}",
            )
        if command.agent != DOCTRINE and command.agent not in self._agents:
            self._agents[command.agent] = Agent.from_json(command.agent, "the injected agent")
        with self._roster.blaming("create"):
            start = (
                self._roster.routes.add_route([command.near], "near") if command.near else self._roster.spot(command.id)
            )
        self._created_ids.add(command.id)

        def apply() -> None:
            if self._part == 0:
                (slot,) = self._add_drivers(1, self._agent(command.agent), command.vehicle, command.observed)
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
            kept = ~np.isin(share.entries["slot"], slots)
            share.members, share.entries = share.members[kept], share.entries[kept]

    def _let_in(self, turn: int) -> None:
        """Each population has turns of its own, and convoys and created vehicles share one, so no two take one gap."""
        round_number, which = divmod(turn, len(self._shares) + 1)
        if which < len(self._shares):
            self._let_in_members(self._shares[which], round_number)
            return
        for march in self._marches.values():
            entry = march.next_entry(self._world, self.steps)
            if entry is not None and len(self._enter(entry)):
                march.note_entry()
                return
        for index, entry in enumerate(self._waiting):
            if len(self._enter(entry)):
                del self._waiting[index]
                return

    def _let_in_members(self, share: _Share, round_number: int) -> None:
        """A shared draw deals the gates to the population's members, so fleets need not agree on who goes where."""
        gates, count = share.group.gates, share.group.line.count
        places = max(len(gates), count, 1)
        random = np.random.default_rng([self._scenario.seed, round_number])
        gate = (share.members + random.integers(places)) % places
        limits = self._world.links["speed_limit"][self._world.lanes["first_link"][gates["lane"]]]
        is_open = np.zeros(places, np.bool_)
        is_open[: len(gates)] = (
            random.random(len(gates)) < (limits / limits.max(initial=0.0)) ** 2
        )  # side roads bring few
        dealt = np.flatnonzero(is_open[gate])
        dealt = dealt[self._own["time"][share.entries["slot"][dealt]] < self.time]
        if len(dealt):
            entries = share.entries[dealt]
            for name in ("lane", "along", "moving"):
                entries[name] = gates[name][gate[dealt]]
            self._enter(entries)
            share.entries["id"][dealt[entries["placed"]]] += NEXT_IN_SLOT

    def _enter(self, entries: np.ndarray) -> np.ndarray:
        self._memory[:, entries["slot"]] = 0.0
        return self._place(entries)
