"""What a publisher remembers of each class, to choose what to send now and what a snapshot holds."""

from typing import NamedTuple

import numpy as np

from ...protocol.classes import ENTITIES, OBSERVATIONS, ObjectClass, RecordClass


class Update(NamedTuple):
    records: np.ndarray
    snapshot: bool = False
    stream: int = 0
    first: int = 0
    before: np.ndarray | None = None  # entities in real time: as they were last sent


class Source:
    """Interactions: each is sent as it comes, and nothing is remembered."""

    def update(self, records: np.ndarray) -> Update | None:
        return Update(records) if len(records) else None

    def snapshot(self) -> Update | None:
        return None


class WholeSet(Source):
    """Objects, all of which are sent each time. Entities in lockstep change with every step, so none are compared."""

    def __init__(self, only_when_changed: bool) -> None:
        self._only_when_changed = only_when_changed
        self._latest: np.ndarray | None = None

    def update(self, records: np.ndarray) -> Update | None:
        if self._only_when_changed:
            packed = records.tobytes()
            if self._latest is not None and packed == self._latest.tobytes():
                return None
            records = np.frombuffer(packed, records.dtype)
        self._latest = records
        return self.snapshot()

    def snapshot(self) -> Update | None:
        return None if self._latest is None else Update(self._latest, snapshot=True)


class DeadReckoned(Source):
    """Entities in real time: only those that receivers could not have foreseen are sent."""

    def __init__(self) -> None:
        from ...protocol.dead_reckoning import Sender  # it loads numba, which most federates never need

        self._sender = Sender()
        self._sender.due(np.zeros(0, ENTITIES.dtype))  # compiles now, and not in the first step

    def update(self, records: np.ndarray) -> Update | None:
        due = self._sender.due(records)
        return Update(due, before=self._sender.superseded) if len(due) else None

    def snapshot(self) -> Update | None:
        return Update(self._sender.heard, snapshot=True)


def source_for(record_class: RecordClass, lockstep: bool, kept: Source) -> Source:
    if record_class is OBSERVATIONS:
        return kept
    if record_class is ENTITIES:
        return WholeSet(only_when_changed=False) if lockstep else DeadReckoned()
    return WholeSet(only_when_changed=True) if isinstance(record_class, ObjectClass) else Source()
