"""Dead reckoning on arrays of entity states: what a receiver assumes between updates, and when a sender owes one."""

import math

import numpy as np

from .jit import kernel, scalar
from .records import ENTITY_STATE, REMOVED, WHOLE_STATE

POSITION_THRESHOLD_M = 1.0  # these three are the usual DIS defaults
HEADING_THRESHOLD_RAD = math.radians(3.0)
HEARTBEAT_S = 5.0
SPEED_THRESHOLD_M_S = 0.5  # a follower must hear of braking well before it amounts to a metre
TIMEOUT_S = 2.4 * HEARTBEAT_S


def extrapolate(states: np.ndarray, time: float) -> np.ndarray:
    """Copies of the states as they would be at `time`, given constant acceleration and yaw rate."""
    moved = states.view(WHOLE_STATE).copy().view(ENTITY_STATE)
    _extrapolate(moved, float(time))
    return moved


class Sender:
    """Remembers what receivers last heard of each entity, to pick the states that they need now."""

    def __init__(self) -> None:
        self.heard = np.zeros(0, ENTITY_STATE)

    def due(self, states: np.ndarray) -> np.ndarray:
        """The states that are new, past a threshold, changed in what neighbours act on, or owed a heartbeat."""
        if not np.array_equal(self.heard["id"], states["id"]):
            known, rows = _find(self.heard["id"], states["id"])
            heard = np.zeros(len(states), ENTITY_STATE)
            heard["id"], heard["time"] = states["id"], -np.inf
            heard.view(WHOLE_STATE)[known] = self.heard.view(WHOLE_STATE)[rows]
            self.heard = heard
        is_due = np.empty(len(states), np.bool_)
        _mark_due(self.heard, states, is_due)
        due = states.view(WHOLE_STATE)[is_due]
        self.heard.view(WHOLE_STATE)[is_due] = due
        return due.view(ENTITY_STATE)


class Receiver:
    """The newest state heard of each remote entity, until it is removed or times out."""

    def __init__(self) -> None:
        self._newest = np.zeros(0, ENTITY_STATE)  # in order of id
        self.timed_out = 0

    def hear(self, states: np.ndarray) -> None:
        """Take in one message's states. One older than what is already known of its entity is ignored."""
        known, rows = _find(self._newest["id"], states["id"])
        newer = states["time"][known] >= self._newest["time"][rows]
        self._newest.view(WHOLE_STATE)[rows[newer]] = states.view(WHOLE_STATE)[known][newer]
        if not known.all():
            merged = np.concatenate([self._newest.view(WHOLE_STATE), states.view(WHOLE_STATE)[~known]])
            _, order = np.unique(merged.view(ENTITY_STATE)["id"], return_index=True)
            self._newest = merged[order].view(ENTITY_STATE)

    def at(self, time: float) -> np.ndarray:
        """Every live entity, dead-reckoned to `time`, in order of id."""
        removed = self._newest["flags"] & REMOVED != 0
        silent = time - self._newest["time"] > TIMEOUT_S
        if (removed | silent).any():
            self.timed_out += int(np.count_nonzero(silent & ~removed))
            self._newest = self._newest.view(WHOLE_STATE)[~(removed | silent)].view(ENTITY_STATE)
        return extrapolate(self._newest, time)


def _find(known_ids: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `ids` are known, and the rows of those that are."""
    if not len(known_ids):
        return np.zeros(len(ids), np.bool_), np.zeros(0, np.intp)
    known_ids = np.ascontiguousarray(known_ids)
    order = np.argsort(known_ids, kind="stable")
    rows = order[np.searchsorted(known_ids, ids, sorter=order).clip(max=len(order) - 1)]
    known = known_ids[rows] == ids
    return known, rows[known]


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
    return x, y, wrap(state.heading + 2 * half_turn), state.speed + state.acceleration * moving, metres


@scalar
def wrap(angle: float) -> float:
    """The same direction, between -pi and pi."""
    return angle - math.tau * np.rint(angle / math.tau)


@kernel
def _extrapolate(states: np.ndarray, time: float) -> None:
    for state in states:
        state.x, state.y, state.heading, state.speed, metres = _reckon(state, time)
        state.z += metres * math.sin(state.pitch)
        state.along += metres
        state.time = time


@kernel
def _mark_due(heard: np.ndarray, states: np.ndarray, is_due: np.ndarray) -> None:
    for row in range(len(states)):
        old, new = heard[row], states[row]
        x, y, heading, speed, metres = _reckon(old, new.time)
        z = old.z + metres * old.pitch
        is_due[row] = (
            new.time - old.time >= HEARTBEAT_S
            or (new.x - x) ** 2 + (new.y - y) ** 2 + (new.z - z) ** 2 > POSITION_THRESHOLD_M**2
            or abs(wrap(new.heading - heading)) > HEADING_THRESHOLD_RAD
            or abs(new.speed - speed) > SPEED_THRESHOLD_M_S
            or new.link != old.link
            or new.leaving != old.leaving
            or new.claim != old.claim
            or new.lights != old.lights
            or new.flags != old.flags
        )
