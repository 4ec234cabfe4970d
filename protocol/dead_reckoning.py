"""Dead reckoning on arrays of entity states: what a receiver assumes between updates, and when a sender owes one."""

import math

import numpy as np

from .angles import wrapped
from .areas import CELL_M, Area
from .jit import kernel, scalar
from .records import ENTITY_STATE, REMOVED, STEEPEST_RAD
from .tables import find, pick, whole

POSITION_THRESHOLD_M = 1.0  # these three are the usual DIS defaults
HEADING_THRESHOLD_RAD = math.radians(3.0)
HEARTBEAT_S = 5.0
SPEED_THRESHOLD_M_S = 0.5  # a follower must hear of braking well before it amounts to a metre
TIMEOUT_S = 2.4 * HEARTBEAT_S
MOST_UNMERGED = 256  # messages
_wrap = scalar(wrapped)


def extrapolate(states: np.ndarray, time: float) -> np.ndarray:
    """Copies of the states as they would be at `time`, given constant acceleration and yaw rate."""
    moved = whole(states).copy().view(ENTITY_STATE)
    _extrapolate(moved, float(time))
    return moved


def velocities(states: np.ndarray) -> np.ndarray:
    """In m/s, as complex numbers: east is real."""
    return states["speed"] * np.exp(1j * states["heading"])


class Sender:
    """Remembers what receivers last heard of each entity, to pick the states that they need now."""

    def __init__(self) -> None:
        self.heard = np.zeros(0, ENTITY_STATE)
        self.superseded = self.heard  # by those that were last due, row for row

    def due(self, states: np.ndarray) -> np.ndarray:
        """Those that are new, past a threshold, in another cell, changed in what others use, or owed a heartbeat."""
        if not np.array_equal(self.heard["id"], states["id"]):
            known, rows = find(self.heard["id"], states["id"])
            heard = np.zeros(len(states), ENTITY_STATE)
            heard["id"], heard["time"], heard["x"] = states["id"], -np.inf, np.nan
            whole(heard)[known] = whole(self.heard)[rows]
            self.heard = heard
        is_due = np.empty(len(states), np.bool_)
        _mark_due(self.heard, states, is_due)
        due, self.superseded = pick(states, is_due), pick(self.heard, is_due)
        whole(self.heard)[is_due] = whole(due)
        return due


class Receiver:
    """The newest state heard of each remote entity, from whichever sender, until it is removed or times out."""

    def __init__(self) -> None:
        self._newest = np.zeros(0, ENTITY_STATE)  # in order of id; a removal stays, so that nothing older undoes it
        self._senders = np.zeros(0, np.int64)
        self._unmerged: list[tuple[np.ndarray, int]] = []
        self._dropped: list[int] = []
        self.timed_out = 0

    def hear(self, states: np.ndarray, sender: int = 0) -> None:
        """Take in one message's states. One older than what is already known of its entity is ignored."""
        self._unmerged.append((states, sender))
        if len(self._unmerged) > MOST_UNMERGED:
            self._merge()

    def drop(self, sender: int) -> None:
        """Forget the entities that were last heard of from this sender."""
        self._unmerged = [each for each in self._unmerged if each[1] != sender]
        self._dropped.append(sender)

    def at(self, time: float, area: Area | None = None) -> np.ndarray:
        """Every live entity that was last heard of in the area, dead-reckoned to `time`, in order of id."""
        self._merge()
        if (silent := time - self._newest["time"] > TIMEOUT_S).any():
            self.timed_out += int(np.count_nonzero(self._newest["flags"][silent] & REMOVED == 0))
            self._keep(~silent)
        return self._live(area.holds(self._newest["x"], self._newest["y"]) if area else True, time)

    def of(self, sender: int, time: float) -> np.ndarray:
        self._merge()
        return self._live(self._senders == sender, time)

    def _live(self, wanted: np.ndarray | bool, time: float) -> np.ndarray:
        states = pick(self._newest, (self._newest["flags"] & REMOVED == 0) & wanted)
        _extrapolate(states, float(time))
        return states

    def _keep(self, rows: np.ndarray) -> None:
        self._newest, self._senders = pick(self._newest, rows), self._senders[rows]

    def _merge(self) -> None:
        """All of a step's messages together, since a new entity means copying the whole table."""
        if self._dropped:
            self._keep(~np.isin(self._senders, self._dropped))
            self._dropped = []
        if not self._unmerged:
            return
        parts, self._unmerged = self._unmerged, []
        states = np.concatenate([whole(each) for each, _ in parts]).view(ENTITY_STATE)
        senders = np.repeat([sender for _, sender in parts], [len(each) for each, _ in parts])
        order = np.lexsort((states["time"], states["id"]))
        ids = states["id"][order]
        order = order[np.append(ids[1:] != ids[:-1], True)[: len(ids)]]
        states, senders = pick(states, order), senders[order]

        known, rows = find(self._newest["id"], states["id"])
        newer = states["time"][known] >= self._newest["time"][rows]
        whole(self._newest)[rows[newer]] = whole(states)[known][newer]
        self._senders[rows[newer]] = senders[known][newer]
        if not known.all():
            places = np.searchsorted(self._newest["id"], states["id"][~known])
            merged = np.insert(whole(self._newest), places, whole(states)[~known])
            self._newest, self._senders = merged.view(ENTITY_STATE), np.insert(self._senders, places, senders[~known])


@scalar
def _reckon(state: np.record, time: float) -> tuple[float, float, float, float, float]:
    """The x, y, heading and speed at `time`, and the metres covered. A braking vehicle stops; it does not reverse."""
    seconds = moving = min(max(time - state.time, -TIMEOUT_S), TIMEOUT_S)
    if state.speed >= 0.0 and state.speed + state.acceleration * seconds < 0.0:
        moving = -state.speed / state.acceleration
    metres = (state.speed + state.acceleration * moving / 2) * moving
    half_turn = state.yaw_rate * moving / 2
    chord = metres * (math.sin(half_turn) / half_turn if abs(half_turn) > 1e-6 else 1.0)
    x = state.x + chord * math.cos(state.heading + half_turn)
    y = state.y + chord * math.sin(state.heading + half_turn)
    return x, y, _wrap(state.heading + 2 * half_turn), state.speed + state.acceleration * moving, metres


@scalar
def _rise(state: np.record, metres: float) -> float:
    return metres * math.tan(min(max(state.pitch, -STEEPEST_RAD), STEEPEST_RAD))


@kernel
def _extrapolate(states: np.ndarray, time: float) -> None:
    for state in states:
        state.x, state.y, state.heading, state.speed, metres = _reckon(state, time)
        state.z += _rise(state, metres)
        state.along += metres
        state.time = time


@kernel
def _mark_due(heard: np.ndarray, states: np.ndarray, is_due: np.ndarray) -> None:
    for row in range(len(states)):
        old, new = heard[row], states[row]
        x, y, heading, speed, metres = _reckon(old, new.time)
        z = old.z + _rise(old, metres)
        is_due[row] = (
            new.time - old.time >= HEARTBEAT_S
            or (new.x - x) ** 2 + (new.y - y) ** 2 + (new.z - z) ** 2 > POSITION_THRESHOLD_M**2
            or abs(_wrap(new.heading - heading)) > HEADING_THRESHOLD_RAD
            or abs(new.speed - speed) > SPEED_THRESHOLD_M_S
            or new.link != old.link
            or new.leaving != old.leaving
            or new.claim != old.claim
            or new.lights != old.lights
            or new.flags != old.flags
            or new.context != old.context
            or new.x // CELL_M != old.x // CELL_M
            or new.y // CELL_M != old.y // CELL_M
        )
