"""March discipline: a convoy's start, its orders, and the speeds that keep its order and interval."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....protocol.observation import STEP_S
from ....protocol.records import NONE, REMOVED
from ....scenarios.scenario import Convoy, ConvoyOrder
from ..world.arrays import World
from ..world.compiling import entry
from .luggage import WAITING

CATCH_UP_FACTOR = 1.25  # of the ordered speed, within the road's limit
CLOSING_PER_S = 0.25  # m/s for each metre that a gap is off the interval
STRETCHED = 1.2  # intervals; the leader slows for a member that is further behind the one before it
SLOWEST_SHARE = 0.25
WAY = ("path", "along", "goal", "leave_at", "links_passed", "links_passed_m")  # how far a vehicle is on its route


class Reroute(NamedTuple):
    goal: int
    links_passed: int  # by the leader when it turned off
    ids: list[int]  # of those who have yet to take it


class March:
    """One convoy. Its members all belong to one fleet, except any that a person has taken over."""

    def __init__(self, line: Convoy) -> None:
        self.line = line
        self._slots = np.zeros(0, np.int64)
        self._ids = np.zeros(0, np.uint64)
        self._set_off: int | None = None  # the step
        self._halted = False
        self._speed = line.speed or np.inf
        self._braking = ConvoyOrder(order="halt").braking
        self._planned: list[tuple[ConvoyOrder, int]] = []
        self._obeyed = 0  # of those
        self._reroutes: list[Reroute] = []

    @property
    def goals(self) -> np.ndarray:
        """That some members have yet to take."""
        return np.array([each.goal for each in self._reroutes], np.int32)

    def muster(self, slots: np.ndarray, ids: np.ndarray) -> None:
        """The members that the fleet has now, in order of march."""
        self._slots, self._ids = slots.astype(np.int64), ids

    def save(self) -> tuple[Any, ...]:
        return self._set_off, self._halted, self._speed, self._braking, self._obeyed, self._reroutes

    def restore(self, saved: Sequence[Any], translate: Callable[[np.ndarray], np.ndarray]) -> None:
        """From another fleet, unless this one has been leading the march."""
        if not len(self._slots):
            self._set_off, self._halted, self._speed, self._braking, self._obeyed, reroutes = saved
            self._reroutes = [Reroute(int(translate(np.array([goal]))[0]), *rest) for goal, *rest in reroutes]

    def take_back(self, world: World, slot: int) -> None:
        """Before `resume`: a member that was driven beyond the way that it had planned takes up another's."""
        state, vehicles = world.states[slot], world.vehicles
        others = self._slots[world.states["flags"][self._slots] & REMOVED == 0].tolist()[::-1]
        if not others or not 0 <= state["link"] < len(world.links) or _leads_to(world, slot, state["link"]):
            return
        guide = next((other for other in others if _leads_to(world, other, state["link"])), None)
        for name in WAY:
            vehicles[name][slot] = vehicles[name][others[0] if guide is None else guide]
        if guide is None:  # it is taken to be behind them all
            last, vehicle = world.states[others[0]], vehicles[slot]
            behind_m = np.hypot(last["x"] - state["x"], last["y"] - state["y"])
            vehicle["links_passed_m"] += last["along"] - behind_m - state["along"]
            vehicle["links_passed"] -= 1

    def plan_order(self, order: ConvoyOrder, goal: int) -> None:
        self._planned.append((order, goal))
        self._planned.sort(key=lambda planned: planned[0].at)

    def obey(self, world: World, order: ConvoyOrder, goal: int) -> None:
        """`goal` is the first of the new route, for a reroute."""
        self._braking = order.braking
        if order.order == "reroute":
            links_passed = int(world.vehicles["links_passed"][self._slots].max(initial=0))
            self._reroutes.append(Reroute(goal, links_passed, self._ids.tolist()))
        elif order.speed:
            self._speed = order.speed
        else:
            self._halted = order.order == "halt"

    def next_to_enter(self, world: World, papers: np.ndarray, step: int) -> int | None:
        """The slot of the next member, once the one before it has drawn ahead."""
        waiting = np.flatnonzero(papers["status"][self._slots] == WAITING)
        if not len(waiting) or step * STEP_S < self.line.start:
            return None
        slot = int(self._slots[waiting[0]])
        if waiting[0]:
            before, state = world.vehicles[self._slots[waiting[0] - 1]], world.states[self._slots[waiting[0] - 1]]
            ahead = before["links_passed_m"] + before["along"] - papers["along"][slot] - state["length"]
            if ahead < self.line.interval / 2 and not state["flags"] & REMOVED:
                return None
        return slot

    def update(self, world: World, step: int) -> None:
        if self._set_off is None and self._is_followed(world) and self._has_entered(world):
            self._set_off = step
        for order, goal in self._planned[self._obeyed :]:
            if self._set_off is None or (step - self._set_off) * STEP_S < order.at:
                break
            self.obey(world, order, goal)
            self._obeyed += 1
        if self._reroutes:
            self._pass_on_reroutes(world)
        halted = self._halted or self._set_off is None
        keep_formation(world, self._slots, self.line.interval, self._speed, self._braking, halted)

    def _has_entered(self, world: World) -> bool:
        return len(self._slots) > 0 and not world.states["flags"][self._slots[0]] & REMOVED

    def _is_followed(self, world: World) -> bool:
        return self.line.wait_for_follower is None or gap_behind(world, self._slots) <= self.line.wait_for_follower

    def _pass_on_reroutes(self, world: World) -> None:
        """Each member turns off where the leader did."""
        remaining = []
        for goal, links_passed, ids in self._reroutes:
            is_due = np.isin(self._ids, ids)
            slots = self._slots[is_due]
            is_present = world.states["flags"][slots] & REMOVED == 0
            there = is_present & (world.vehicles["links_passed"][slots] >= links_passed)
            world.vehicles["goal"][slots[there]] = goal
            world.vehicles["leave_at"][slots[there]] = np.inf
            if not there.all():
                remaining.append(Reroute(goal, links_passed, self._ids[is_due][~there].tolist()))
        self._reroutes = remaining


def _leads_to(world: World, slot: int, link: int) -> bool:
    """Whether that link's road is on a vehicle's planned way."""
    path, roads, lanes = world.vehicles["path"][slot], world.lanes["road"], world.links["lane"]
    return roads[lanes[link]] in roads[lanes[path[path != NONE]]]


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
