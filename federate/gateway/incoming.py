"""From the datagrams that a gateway hears to outside entities, with a reason for each PDU that is left out."""

from collections.abc import Callable, Sequence

import numpy as np

from ...protocol.dis import codec, tracker
from ...protocol.dis.entity_types import is_of, type_text
from ...protocol.dis.ids import application_of, id_text, parse_pattern, to_ids
from ...protocol.dis.pdus import STATE, TYPES
from ...protocol.dis.reckoning import reckon
from ...protocol.dis.states import MOST_DISTANCE_M, from_pdus
from ...protocol.geodesy import Frame, from_ecef
from ...protocol.tables import pick
from ...protocol.text import counted
from ...scenarios.dis import Dis
from .paces import Paces
from .reader import Heard
from .tally import Tally

_FAULTS = {
    codec.NO_HEADER: "shorter than a header",
    codec.OTHER_VERSION: "of version {version}, or not DIS at all; versions 5, 6 and 7 are read",
    codec.LENGTH_UNDER_HEADER: "with a length field of {length}; Python's opendis leaves it 0 unless you set it",
    codec.LENGTH_PAST_END: "with a length field of {length}, which runs past the end of the datagram",
    codec.TOO_SHORT: "of type {type}, for which {length} bytes are too few",
}
_REFUSALS = {
    tracker.OUT_OF_ORDER: "dropped {} PDUs that came after newer ones",
    tracker.UNKNOWN: "dropped {} PDUs of type Entity State Update, for entities with no Entity State yet",
    tracker.NO_ROOM: f"dropped {{}} PDUs of new entities, over the limit of {tracker.ENTITY_LIMIT:,} entities",
}


class Incoming:
    def __init__(self, settings: Dis, frame: Frame, tally: Tally) -> None:
        self.tracker = tracker.Tracker()
        self.heard = self.accepted = self.timed_out = 0
        self._settings, self._frame, self._tally = settings, frame, tally
        self._skipped = np.zeros(256, np.int64)  # by type
        self._paces = Paces()
        self._last: Heard | None = None

    def hear(self, heard: Heard, own: np.ndarray, siblings: np.ndarray) -> codec.Pdus:
        """Tracks the entities, and gives back the sound PDUs of this exercise.

        `own` are the applications under which this gateway sends, and `siblings` those of the exercise's others.
        """
        self._last = heard
        pdus = self._screen(codec.split(heard.packed))
        states, datagrams = tracker.states_and_updates(pdus)
        ids, types = to_ids(states["entity"]), states["entity_type"]
        kept = ~np.isin(application_of(ids), siblings)
        is_impossible, is_buried = tracker.judge(states)
        with np.errstate(all="ignore"):
            metres = np.linalg.norm(states["location"] - self._frame.location, axis=1)
        is_wanted = is_of(types, self._settings.kinds, self._settings.domains) | (states["type"] != STATE.code)

        def drop(reason: str, faulty: np.ndarray, words: Callable[[int], str], warn: bool = True) -> None:
            if len(rows := np.flatnonzero(faulty & kept)):
                kept[rows], row = False, rows[-1]
                example = f"{id_text(int(ids[row]))} from {heard.source(int(datagrams[row]))}"
                self._tally.note(reason, len(rows), f"dropped {{}} PDUs ({example}) {words(row)}", warn)

        clash = "under this gateway's own site and application; give each program its own `application`"
        drop("own numbers", np.isin(application_of(ids), own), lambda _: clash)
        drop("filtered by id", ~self.is_let_in(ids), lambda _: "as `only` and `ignore` say", warn=False)
        filtered = "of type {}, which `kinds` and `domains` leave out"
        drop("filtered by type", ~is_wanted, lambda row: filtered.format(type_text(int(types[row]))), warn=False)
        drop("impossible", is_impossible, lambda _: "with a place, a velocity or an angle that is no possible number")
        drop("near the centre", is_buried, lambda row: _buried(states["location"][row]))
        is_far = (metres > self._settings.radius) & tracker.is_active(states)
        drop("far", is_far, lambda row: f"{self._whereabouts(states['location'][row])}; set `origin`, or `radius`")

        news, _ = self.tracker.hear(pick(states, kept), heard.arrivals[datagrams[kept]])
        self.accepted += len(news)
        for reason, words in _REFUSALS.items():
            self._tally.note(reason, self.tracker.refused.pop(reason), words, warn=reason == tracker.NO_ROOM)
        return pdus

    def is_let_in(self, ids: np.ndarray) -> np.ndarray:
        only, ignore = self._settings.only, self._settings.ignore
        return (_matches(ids, only) | (not only)) & ~_matches(ids, ignore)

    def time_out(self, now: float) -> None:
        self.timed_out += self.tracker.time_out(now, self._settings.timeout)

    def states(self, now: float) -> np.ndarray:
        """The live entities in order of id, dead-reckoned to `now`."""
        is_active = tracker.is_active(self.tracker.states)
        heard = pick(self.tracker.states, is_active)
        motion = reckon(heard, now - self.tracker.times[is_active])
        motion.velocity[:] += self._paces.velocities(self.tracker, now)[is_active]
        states = from_pdus(heard, motion, self._frame)
        on_map = np.linalg.norm(motion.location - self._frame.location, axis=1) < MOST_DISTANCE_M
        return states if on_map.all() else states[on_map]

    def notes(self, now: float) -> list[str]:
        if self._last is None:
            return []
        latest = f"the last from {self._last.source(-1)}, {now - self._last.arrivals[-1]:.0f} s ago"
        lines = [f"heard {counted(self.heard, 'PDU')}, {latest}; took {counted(self.accepted, 'entity state')}"]
        locations = self.tracker.states["location"][tracker.is_active(self.tracker.states)]
        present = counted(len(locations), "outside entity", "outside entities") + f", and {self.timed_out:,} timed out"
        if len(locations):
            nearest = locations[np.linalg.norm(locations - self._frame.location, axis=1).argmin()]
            present += f"; the nearest is {self._whereabouts(nearest)}"
        lines.append(present)
        if total := self._skipped.sum():
            codes = [code for code in np.argsort(-self._skipped)[:6] if self._skipped[code]]
            listed = ", ".join(f"{self._skipped[code]:,} of type {code}" for code in codes)
            lines.append(f"skipped {counted(total, 'PDU')} of types that are not read: {listed}")
        return lines

    def _screen(self, pdus: codec.Pdus) -> codec.Pdus:
        found, exercise = pdus.found, self._settings.exercise
        self.heard += len(found)
        is_sound = found["fault"] == codec.SOUND
        for fault, words in _FAULTS.items() if not is_sound.all() else ():
            self._drop(f"fault {fault}", found[found["fault"] == fault], words)
        is_ours = is_sound & (found["exercise"] == exercise)
        words = f"of exercise {{exercise}}; this gateway's `exercise` is {exercise}"
        self._drop("other exercise", found[is_sound & ~is_ours], words)
        counts = np.bincount(found["type"][is_ours], minlength=256)
        counts[list(TYPES)] = 0
        self._skipped += counts
        return pdus.where(is_ours)

    def _drop(self, reason: str, found: np.ndarray, words: str) -> None:
        if len(found) and self._last:
            fields = dict(zip(found.dtype.names or (), found[-1].tolist(), strict=True))
            source = self._last.source(fields["datagram"])
            self._tally.note(reason, len(found), f"dropped {{}} PDUs (from {source}) {words.format(**fields)}")

    def _whereabouts(self, location: np.ndarray) -> str:
        latitude, longitude, _ = from_ecef(location)
        kilometres = np.linalg.norm(location - self._frame.location) / 1000
        return f"{kilometres:,.1f} km from the scenario's origin, at latitude {latitude:.5f}, longitude {longitude:.5f}"


def _matches(ids: np.ndarray, patterns: Sequence[str]) -> np.ndarray:
    matches = np.zeros(len(ids), np.bool_)
    for value, mask in map(parse_pattern, patterns):
        matches |= ids & mask == value
    return matches


def _buried(location: np.ndarray) -> str:
    numbers = ", ".join(f"{number:.6g}" for number in location)
    return f"at ({numbers}), near the earth's centre; DIS wants earth-centred metres, not degrees or a map's metres"
