"""The newest Entity State of each outside entity, and the time at which it was true."""

from collections import Counter
from typing import Any

import numpy as np

from ..jit import kernel
from ..tables import find, pick, whole
from .codec import Pdus
from .ids import to_ids
from .pdus import DEACTIVATED, STATE, STATE_UPDATE, TICK_S
from .reckoning import STATIC, is_at_rest

ENTITY_LIMIT = 100_000
TIMEOUT_S = 12.0  # 2.4 heartbeats of 5 s
TIMEOUT_AT_REST_S = 144.0  # version 7 lets an entity at rest be silent for a minute
LATEST_S = 1.0  # a stamp that makes its PDU older than this is not believed
LEAST_TICK_S = 1e-3  # a stamp that has moved less is a constant or a counter
FORGETTING_S = 20.0  # how quickly the least delay seen so far gives way, as clocks drift
MOST_RATE = 2e4  # m/s, m/s^2 or rad/s
LEAST_RADIUS_M, MOST_RADIUS_M = 6e6, 1e9  # from the earth's centre

OUT_OF_ORDER, UNKNOWN, NO_ROOM = "out of order", "unknown", "no room"

_CLOCK = np.dtype(
    [
        ("heard", "f8"),  # when its last PDU came
        ("stamped", "f8"),  # when its clock read `ticks`, judged by the PDU that was least delayed
        ("time", "f8"),  # when its state was true
        ("ticks", "i8"),
    ]
)
_UPDATED = ["type", "timestamp", "entity", "velocity", "location", "orientation", "appearance"]


def states_and_updates(pdus: Pdus) -> tuple[np.ndarray, np.ndarray]:
    """Entity States and Entity State Updates in order of arrival, all as the former, and the datagram of each."""
    full, partial = pdus.of(STATE), pdus.of(STATE_UPDATE)
    states = full.decode(STATE)
    if not len(partial.found):
        return states, full.found["datagram"]
    updates, given = STATE.blank(len(partial.found)), partial.decode(STATE_UPDATE)
    for name in ("version", "exercise", *_UPDATED):
        updates[name] = given[name]
    found = np.concatenate([full.found, partial.found])
    order = np.argsort(found["start"])
    return pick(np.concatenate([states, updates]), order), found["datagram"][order]


def judge(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which hold impossible numbers, and which lie deep inside the earth. A deactivation is good wherever it lies.

    Impossible rates are set to zero instead, since senders leave anything in those that their algorithm ignores.
    """
    with np.errstate(all="ignore"):
        for name in ("acceleration", "angular_velocity"):
            states[name][~(np.abs(states[name]) < MOST_RATE)] = 0
        states["velocity"][states["algorithm"] == STATIC] = 0
        radius = np.linalg.norm(states["location"], axis=1)
        is_possible = (np.abs(states["velocity"]) + np.abs(states["orientation"]) < MOST_RATE).all(axis=1)
        is_possible &= radius < MOST_RADIUS_M
        return ~is_possible & is_active(states), is_possible & (radius < LEAST_RADIUS_M) & is_active(states)


def is_active(states: np.ndarray) -> np.ndarray:
    return states["appearance"] & DEACTIVATED == 0


def usual_timeouts(states: np.ndarray) -> np.ndarray:
    may_be_silent = (states["version"] == 7) & is_active(states) & is_at_rest(states)
    return np.where(may_be_silent, TIMEOUT_AT_REST_S, TIMEOUT_S)


class Tracker:
    """In order of id. A deactivated entity stays until it times out, so that a late PDU cannot bring it back."""

    def __init__(self) -> None:
        self.ids = np.zeros(0, np.uint64)
        self.states = STATE.blank(0)
        self.refused: Counter[str] = Counter()
        self._clocks = np.zeros(0, _CLOCK)

    @property
    def times(self) -> np.ndarray:
        return self._clocks["time"]

    def hear(self, states: np.ndarray, arrivals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes in PDUs, and gives back those that were news, as whole Entity States, with the time of each."""
        ids, is_whole = to_ids(states["entity"]), states["type"] == STATE.code
        self._admit(ids[is_whole])
        times, rows, bases = np.full(len(ids), np.nan), np.full(len(ids), -1), np.full(len(ids), -1)
        is_known, known_rows = find(self.ids, ids)
        rows[is_known] = known_rows
        ticks, last_whole = (states["timestamp"] >> 1).astype(np.int64), np.full(len(self.ids), -1)
        _place_in_time(self._clocks, rows, ticks, is_whole, arrivals, last_whole, times, bases)
        is_news = ~np.isnan(times)
        self.refused[NO_ROOM] += int(np.count_nonzero(~is_known & is_whole))
        self.refused[UNKNOWN] += int(np.count_nonzero(~is_known & ~is_whole))
        self.refused[OUT_OF_ORDER] += int(np.count_nonzero(is_known & ~is_news))

        news, rows, bases = pick(states, is_news), rows[is_news], bases[is_news]
        if (is_update := ~is_whole[is_news]).any():
            completed = np.where(bases >= 0, states[bases], self.states[rows])[is_update]
            completed[_UPDATED[1:]] = news[is_update][_UPDATED[1:]]
            news[is_update] = completed
        newest = np.full(len(self.ids), -1)
        np.maximum.at(newest, rows, np.arange(len(rows)))
        whole(self.states)[newest >= 0] = whole(news)[newest[newest >= 0]]
        return news, times[is_news]

    def time_out(self, now: float, timeout_s: float | None = None) -> int:
        """Forgets the silent entities, and counts those that had not been deactivated."""
        is_silent = now - self._clocks["heard"] > (timeout_s or usual_timeouts(self.states))
        lost = int(np.count_nonzero(is_silent & is_active(self.states)))
        if is_silent.any():
            self.ids, self._clocks = self.ids[~is_silent], self._clocks[~is_silent]
            self.states = pick(self.states, ~is_silent)
        return lost

    def _admit(self, ids: np.ndarray) -> None:
        new = np.unique(ids[~find(self.ids, ids)[0]])[: ENTITY_LIMIT - len(self.ids)]
        if len(new):
            places = np.searchsorted(self.ids, new)
            self.ids = np.insert(self.ids, places, new)
            self.states = np.insert(whole(self.states), places, whole(np.zeros(1, STATE.dtype))).view(STATE.dtype)
            self._clocks = np.insert(self._clocks, places, np.array((-np.inf, -np.inf, -np.inf, 0), _CLOCK))


@kernel
def _place_in_time(
    clocks: Any,
    rows: np.ndarray,
    ticks: np.ndarray,
    is_whole: np.ndarray,
    arrivals: np.ndarray,
    last_whole: np.ndarray,
    times: np.ndarray,
    bases: np.ndarray,
) -> None:
    """Fills `times` for each PDU that is news, and `bases` with the last whole state of its entity among them."""
    for index in range(len(rows)):
        row, arrival = rows[index], arrivals[index]
        if row < 0 or (clocks[row].heard == -np.inf and not is_whole[index]):
            continue
        clock = clocks[row]
        elapsed = ((ticks[index] - clock.ticks + 2**30) % 2**31 - 2**30) * TICK_S  # the nearer way round the hour
        waited = arrival - clock.heard
        if -LATEST_S < elapsed < -LEAST_TICK_S and waited < LATEST_S:
            continue
        delay = max(arrival - clock.stamped - elapsed, 0.0)
        delay = delay * max(1.0 - waited / FORGETTING_S, 0.0) if delay < LATEST_S else 0.0
        clock.heard, clock.stamped, clock.ticks = arrival, arrival - delay, ticks[index]
        clock.time = times[index] = max(clock.time, clock.stamped if elapsed > LEAST_TICK_S else arrival)
        if is_whole[index]:
            last_whole[row] = index
        bases[index] = last_whole[row]
