"""March discipline: a convoy's start, its orders, and the speeds that keep its order and interval."""

import numpy as np

from ...protocol.observation import STEP_S
from ...protocol.records import NONE, REMOVED
from ...scenarios.scenario import Convoy, ConvoyOrder
from .kernels.world import World, entry

CATCH_UP_FACTOR = 1.25  # of the ordered speed, within the road's limit
CLOSING_PER_S = 0.25  # m/s for each metre that a gap is off the interval
STRETCHED = 1.2  # intervals; the leader slows for a member that is further behind the one before it
SLOWEST_SHARE = 0.25


class March:
    """One convoy, all of whose members one fleet owns. `entries` are in order of march."""

    def __init__(self, line: Convoy, entries: np.ndarray) -> None:
        self.line = line
        self._slots = entries["slot"].astype(np.int64)
        self._entries = entries
        self._entered = 0
        self._set_off: int | None = None  # the step
        self._halted = False
        self._speed = line.speed or np.inf
        self._braking = ConvoyOrder(order="halt").braking
        self._planned: list[tuple[ConvoyOrder, int]] = []
        self._reroutes: list[
            tuple[int, int, np.ndarray]
        ] = []  # the goal, from which link on, and who has yet to take it

    def plan_order(self, order: ConvoyOrder, goal: int) -> None:
        self._planned.append((order, goal))
        self._planned.sort(key=lambda planned: planned[0].at)

    def obey(self, world: World, order: ConvoyOrder, goal: int) -> None:
        """`goal` is the first of the new route, for a reroute."""
        self._braking = order.braking
        if order.order == "reroute":
            links_passed = int(world.vehicles["links_passed"][self._slots].max())
            self._reroutes.append((goal, links_passed, self._slots))
        elif order.speed:
            self._speed = order.speed
        else:
            self._halted = order.order == "halt"

    def next_entry(self, world: World, step: int) -> np.ndarray | None:
        """The next member, once the one before it has drawn ahead."""
        if self._entered == len(self._slots) or step * STEP_S < self.line.start:
            return None
        if self._entered:
            slot = self._slots[self._entered - 1]
            before, state = world.vehicles[slot], world.states[slot]
            ahead = before["links_passed_m"] + before["along"] - self._entries["along"][0] - state["length"]
            if ahead < self.line.interval / 2 and not state["flags"] & REMOVED:
                return None
        return self._entries[self._entered : self._entered + 1]

    def note_entry(self) -> None:
        self._entered += 1

    def update(self, world: World, step: int) -> None:
        if self._set_off is None and self._is_followed(world) and self._entered:
            self._set_off = step
        while self._planned and self._set_off is not None and (step - self._set_off) * STEP_S >= self._planned[0][0].at:
            self.obey(world, *self._planned.pop(0))
        if self._reroutes:
            self._pass_on_reroutes(world)
        halted = self._halted or self._set_off is None
        keep_formation(world, self._slots, self.line.interval, self._speed, self._braking, halted)

    def _is_followed(self, world: World) -> bool:
        return self.line.wait_for_follower is None or gap_behind(world, self._slots) <= self.line.wait_for_follower

    def _pass_on_reroutes(self, world: World) -> None:
        """Each member turns off where the leader did."""
        remaining = []
        for goal, links_passed, slots in self._reroutes:
            there = (world.vehicles["links_passed"][slots] >= links_passed) & (
                world.states["flags"][slots] & REMOVED == 0
            )
            world.vehicles["goal"][slots[there]] = goal
            world.vehicles["leave_at"][slots[there]] = np.inf
            if not there.all():
                remaining.append((goal, links_passed, slots[~there]))
        self._reroutes = remaining


@entry
def gap_behind(world: World, slots: np.ndarray) -> float:
    """From the leader to the nearest vehicle behind it in its lane, by the last survey."""
    if not len(slots):
        return np.inf
    state = world.states[slots[0]]
    gap, at = np.inf, world.rearmost[world.links[state.link].lane]
    while at != NONE and at != slots[0]:
        node = world.nodes[at]
        gap, at = state.along - state.length / 2 - node.along - node.half_length, node.ahead
    return gap


@entry
def keep_formation(
    world: World, slots: np.ndarray, interval: float, speed: float, braking: float, halted: bool
) -> None:
    """Each follower closes on its interval, and the leader slows for as long as any of them lags."""
    leader = before = NONE
    for slot in slots:
        state, vehicle = world.states[slot], world.vehicles[slot]
        if state.flags & REMOVED:
            continue
        leader = slot if leader == NONE else leader
        vehicle.ordered_speed = speed if slot == leader else speed * CATCH_UP_FACTOR
        vehicle.speed_cap, vehicle.cap_braking = 0.0 if halted else vehicle.ordered_speed, braking
        if slot != leader and not halted:
            ahead, first = world.vehicles[before], world.vehicles[leader]
            gap = ahead.links_passed_m + ahead.along - vehicle.links_passed_m - vehicle.along - state.length
            closing = max(world.states[before].speed + CLOSING_PER_S * (gap - interval), 0.01)  # 0 would mean parked
            vehicle.speed_cap = min(vehicle.speed_cap, closing)
            if gap > STRETCHED * interval:
                march_speed = min(speed, world.links[world.states[leader].link].speed_limit)
                share = max(1.0 - (gap / interval - STRETCHED) / 2, SLOWEST_SHARE)
                first.speed_cap = min(first.speed_cap, share * march_speed)
        before = slot
