"""A recording as it was at any moment, streamed from disk."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...protocol import events
from ...protocol.classes import COLLISIONS, ENTITIES, EVENTS, SIGNALS, Batch, RecordClass
from ...protocol.dead_reckoning import HEARTBEAT_S, Receiver
from ...protocol.observation import STEP_S
from ...protocol.recording import Recording

MARK_LIMIT = 2000
LOOK_BACK_STEPS = round(HEARTBEAT_S / STEP_S) + 10  # every entity is heard of within so many
SKEW_STEPS = 3  # in real time, senders' batches are recorded up to so far out of order
_MARK_ORDER = (events.BOOKMARK, events.GAP, events.COLLIDED, events.DETONATION, events.FIRE)  # which are kept first


class _Feed:
    """One class of a recording, read as far as it is asked for."""

    def __init__(self, recording: Recording, record_class: RecordClass, since: int) -> None:
        self.step = since - 1  # up to which it has been read
        self._batches = recording.batches(record_class.name, since)
        self._early: list[Batch] = []

    def through(self, step: int) -> Iterator[Batch]:
        self.step = step
        early, self._early = iter(self._early), []
        for batch in itertools.chain(early, self._batches):
            if batch.step <= step:
                yield batch
            else:
                self._early.append(batch)
                if batch.step > step + SKEW_STEPS:
                    self._early += early
                    return


class Tape:
    """Places on it are steps, which need not be whole."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._feeds: dict[RecordClass, _Feed] = {}
        self._picture = Receiver()
        self._lights = np.zeros(0, SIGNALS.dtype)

    def states(self, step: float) -> np.ndarray:
        """A new array of every live entity, in order of id."""
        whole = math.floor(step)
        if not (feed := self._feed_near(ENTITIES, whole)):
            feed, self._picture = self._open(ENTITIES, whole - LOOK_BACK_STEPS), Receiver()
        for batch in feed.through(whole):
            self._picture.hear(batch.records)
        return self._picture.at(step * STEP_S)

    def signals(self, step: float) -> np.ndarray:
        whole = math.floor(step)
        if feed := self._feed_near(SIGNALS, whole):
            self._read_lights(feed, whole)
            return self._lights
        self._lights, steps_back = self._lights[:0], LOOK_BACK_STEPS
        while True:  # they are recorded only when they change, which may have been long ago
            self._read_lights(self._open(SIGNALS, whole - steps_back), whole)
            if len(self._lights) or whole - steps_back <= self.recording.first_step:
                return self._lights
            steps_back *= 4

    def happenings(self, after: float, through: float) -> Iterator[tuple[RecordClass, np.ndarray]]:
        """The events and collisions between two steps."""
        for record_class in (EVENTS, COLLISIONS):
            feed = self._feeds.get(record_class)
            if not feed or feed.step != math.floor(after):
                feed = self._open(record_class, math.floor(after) + 1)
            for batch in feed.through(math.floor(through)):
                yield record_class, batch.records

    def marks(self) -> np.ndarray:
        """For a timeline. If there are too many, bookmarks are the last to be left out."""
        parts = [np.zeros(0, events.EVENT)]
        for marks in self._all_marks():
            parts.append(marks)
            if len(parts) > MARK_LIMIT:
                parts = [_foremost(parts)]
        kept = _foremost(parts)
        return kept[np.argsort(kept["time"], kind="stable")]

    def _all_marks(self) -> Iterator[np.ndarray]:
        for gap in self.recording.gaps:
            yield events.event_at(gap.after_s, events.GAP, str(gap))
        for batch in self.recording.batches(EVENTS.name):
            yield batch.records
        for batch in self.recording.batches(COLLISIONS.name):
            yield events.collision_events(batch.records)

    def _read_lights(self, feed: _Feed, step: int) -> None:
        for batch in feed.through(step):
            self._lights = batch.records

    def _feed_near(self, record_class: RecordClass, step: int) -> _Feed | None:
        """The open feed, if reading on from it is the quickest way to this step."""
        feed = self._feeds.get(record_class)
        return feed if feed and 0 <= step - feed.step <= LOOK_BACK_STEPS else None

    def _open(self, record_class: RecordClass, since: int) -> _Feed:
        feed = self._feeds[record_class] = _Feed(self.recording, record_class, since)
        return feed


def _foremost(parts: list[np.ndarray]) -> np.ndarray:
    marks = np.concatenate(parts)
    return np.concatenate([marks[marks["kind"] == kind] for kind in _MARK_ORDER])[:MARK_LIMIT]
