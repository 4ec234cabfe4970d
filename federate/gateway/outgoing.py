"""From the exercise's entities to the Entity States that DIS receivers need now."""

import time
from itertools import permutations

import numpy as np

from ...protocol.angles import wrapped
from ...protocol.dead_reckoning import extrapolate
from ...protocol.dis import pdus
from ...protocol.dis.ids import LAST_NUMBER, application_of, to_ids, to_triples
from ...protocol.dis.states import appearance, map_motion, to_pdus
from ...protocol.geodesy import Frame
from ...protocol.observation import STEP_S
from ...protocol.records import ENTITY_STATE, REMOVED
from ...protocol.tables import find, pick, whole
from ...scenarios.dis import Dis

LOOK_AHEAD_S = 2 * STEP_S  # until the next chance to send, and as long again for that PDU to arrive
THRESHOLD_SHARE = 0.9  # the rest is for what cannot be foreseen
MISSING_UPDATES = 30  # an entity that vanishes unannounced may be changing owner, and is not deactivated for so long
REUSE_UPDATES = 1800  # when numbers run out, those of entities gone for so long are given again
MASS_KG_M2 = 200.0  # of its outline, as for a car: a scenario gives no masses

_KNOWN = np.dtype([("id", "u8"), ("number", "i8"), ("marking", "S11"), ("beat", "f8"), ("missed", "i8")], align=True)


class Outgoing:
    """It outlives a reset, and knows entities by id alone, so that their DIS numbers and markings never change."""

    def __init__(self, settings: Dis, frame: Frame) -> None:
        self._settings, self._frame = settings, frame
        self._known = np.zeros(0, _KNOWN)  # in order of id
        self._sent = np.zeros(0, ENTITY_STATE)  # what receivers hold of each, with REMOVED if they hold nothing
        self._frozen = False
        self._events = 0
        self._epoch = time.time() - time.perf_counter()

    @property
    def applications(self) -> np.ndarray:
        """Those that it sends under: the next one too, each time that an application's numbers run out."""
        numbers = np.arange(1, self._known["number"].max(initial=1) + 1, LAST_NUMBER)
        return application_of(to_ids(self._triples(numbers)))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._sent["flags"] & REMOVED == 0))

    def due(self, states: np.ndarray, removed: np.ndarray, now: float, frozen: bool = False) -> np.ndarray:
        """The PDUs to send, given all entities as they are `now`, and the ids of those that have left for good."""
        _, firsts = np.unique(states["id"], return_index=True)  # two owners may overlap for a step
        states = pick(states, firsts)
        self._admit(states)
        _, rows = find(self._known["id"], states["id"])
        states["time"] = now
        if frozen:
            states["speed"] = states["acceleration"] = states["yaw_rate"] = 0
        sent = pick(self._sent, rows)
        is_due = self._has_strayed(sent, states, 0.0) | self._has_strayed(sent, states, LOOK_AHEAD_S)
        is_due |= (appearance(sent) != appearance(states)) | ((sent["speed"] != 0) & (states["speed"] == 0))
        is_due |= (now + LOOK_AHEAD_S > self._known["beat"][rows]) | (frozen != self._frozen)
        self._frozen = frozen

        self._known["missed"] += 1
        self._known["missed"][rows] = 0
        rows, is_new = rows[is_due], sent["flags"][is_due] & REMOVED > 0
        whole(self._sent)[rows] = whole(states)[is_due]
        # Entities that appear together get their first heartbeats at different times, to keep later bursts small.
        share = np.where(is_new, 1 - self._known["number"][rows] % 32 / 64, 1)
        self._known["beat"][rows] = now + self._settings.heartbeat * share
        missed = self._known["missed"]
        has_left = (missed > MISSING_UPDATES) | ((missed > 0) & np.isin(self._known["id"], removed))
        return self._pdus(np.concatenate([rows, self._deactivate(has_left, now)]), now)

    def farewell(self, now: float) -> np.ndarray:
        """The PDUs that deactivate every entity."""
        return self._pdus(self._deactivate(np.ones(len(self._known), np.bool_), now), now)

    def collisions(self, reported: np.ndarray, now: float) -> np.ndarray:
        """A Collision PDU from each of our entities that was in one."""
        ids, others = (np.concatenate([reported[one], reported[two]]) for one, two in permutations(("id", "other_id")))
        is_ours, rows = find(self._known["id"], ids)
        others = others[is_ours]
        is_ours, other_rows = find(self._known["id"], others)
        due, states = self.blank(pdus.COLLISION, len(rows), now), extrapolate(self._sent[rows], now)
        due["entity"] = self._triples(self._known["number"][rows])
        due["other"] = to_triples(others)
        due["other"][is_ours] = self._triples(self._known["number"][other_rows])
        due["event"] = self._triples((self._events + np.arange(len(rows))) % LAST_NUMBER + 1)
        self._events += len(rows)
        due["velocity"] = to_pdus(states, self._frame)["velocity"]
        due["mass"] = MASS_KG_M2 * states["length"] * states["width"]
        return due

    def own_ids(self, ids: np.ndarray) -> np.ndarray:
        """Outside ids, with the entity's own id in place of each that names one of ours."""
        as_sent = to_ids(self._triples(self._known["number"]))
        is_ours, rows = find(as_sent, ids)
        ids = ids.copy()
        ids[is_ours] = self._known["id"][rows]
        return ids

    def blank(self, pdu_type: pdus.PduType, count: int, now: float) -> np.ndarray:
        blank = pdu_type.blank(count, self._settings.version, self._settings.exercise)
        blank["timestamp"] = self._timestamp(now)
        return blank

    def _timestamp(self, now: float) -> np.ndarray:
        is_absolute = self._settings.timestamps == "absolute"
        return pdus.timestamp(now + (time.time() - time.perf_counter() if is_absolute else self._epoch), is_absolute)

    def _admit(self, states: np.ndarray) -> None:
        """A number follows from the id where it can, so that it is the same in each run and from each gateway."""
        is_new = ~find(self._known["id"], states["id"])[0]
        if not is_new.any():
            return
        new = np.zeros(np.count_nonzero(is_new), _KNOWN)
        if len(self._known) + len(new) > LAST_NUMBER:
            is_kept = (self._known["missed"] < REUSE_UPDATES) | find(states["id"], self._known["id"])[0]
            self._known, self._sent = self._known[is_kept], pick(self._sent, is_kept)
        new["id"], new["marking"] = states["id"][is_new], states["marking"][is_new]
        new["number"] = (new["id"] - 1) % LAST_NUMBER + 1
        used = np.concatenate([self._known["number"], new["number"]])
        is_repeat = np.ones(len(used), np.bool_)
        is_repeat[np.unique(used, return_index=True)[1]] = False
        clashes = np.flatnonzero(is_repeat[len(self._known) :])
        new["number"][clashes] = np.setdiff1d(np.arange(1, len(used) + 1), used)[: len(clashes)]
        unsent = np.zeros(len(new), ENTITY_STATE)
        unsent["flags"] = REMOVED
        places = np.searchsorted(self._known["id"], new["id"])
        self._known, self._sent = np.insert(self._known, places, new), np.insert(self._sent, places, unsent)

    def _has_strayed(self, sent: np.ndarray, states: np.ndarray, ahead_s: float) -> np.ndarray:
        """Whether a receiver's reckoning is past a threshold so long from now."""
        age = states["time"] + ahead_s - sent["time"]
        metres = np.linalg.norm(_reckoned(sent, age[:, None]) - _reckoned(states, ahead_s), axis=1)
        turn = sent["heading"] + sent["yaw_rate"] * age - states["heading"] - states["yaw_rate"] * ahead_s
        degrees = np.degrees(np.hypot(wrapped(turn), sent["pitch"] - states["pitch"]))
        shares = np.maximum(metres / self._settings.position_threshold, degrees / self._settings.orientation_threshold)
        return shares > THRESHOLD_SHARE

    def _deactivate(self, chosen: np.ndarray, now: float) -> np.ndarray:
        rows = np.flatnonzero(chosen & (self._sent["flags"] & REMOVED == 0))
        self._sent[rows] = extrapolate(self._sent[rows], now)
        self._sent["flags"][rows] |= REMOVED
        return rows

    def _pdus(self, rows: np.ndarray, now: float) -> np.ndarray:
        states = pick(self._sent, rows)
        due = to_pdus(states, self._frame, self._settings.version, self._settings.exercise)
        due["entity"], due["marking"] = self._triples(self._known["number"][rows]), self._known["marking"][rows]
        due["timestamp"] = self._timestamp(now)
        due["appearance"] |= pdus.FROZEN * self._frozen
        return due

    def _triples(self, numbers: np.ndarray) -> np.ndarray:
        spilled, entity = np.divmod(numbers - 1, LAST_NUMBER)
        application = (self._settings.application - 1 + spilled) % LAST_NUMBER + 1
        return np.stack([np.full(len(numbers), self._settings.site), application, entity + 1], axis=1)


def _reckoned(states: np.ndarray, seconds: np.ndarray | float) -> np.ndarray:
    """Positions by the algorithm that is sent. On the map, so that only the states that are due need converting."""
    velocity, acceleration = map_motion(states)
    return np.stack([states[axis] for axis in "xyz"], axis=1) + (velocity + acceleration * seconds / 2) * seconds
