"""Observations: numbered, kept by their sender until they are on disk, and delivered once and in order."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...protocol.classes import OBSERVATIONS, Batch
from ...protocol.messages import Operator
from ..logs import Faults, log
from .sources import Source, Update

KEPT_LIMIT = 500_000  # observations that wait in memory: 52 MB, or 14 hours of one vehicle
SAFE_WAITING = 20  # two seconds of one vehicle's; a recorder that is well confirms twice a second


class Safekeeping(NamedTuple):
    """Where a federate's own observations are."""

    recorders: int  # in the exercise now
    stored: int  # confirmed as on disk
    waiting: int  # not yet confirmed

    @property
    def safe(self) -> bool:
        return self.recorders > 0 and self.waiting <= SAFE_WAITING


class Kept(Source):
    """Observations, which are kept until every recorder has them on disk, even one that has died and may return."""

    def __init__(self) -> None:
        self.stream = 0
        self.first = 0  # the number of the oldest that is kept
        self.count = 0  # and of the next to come
        self._packed = bytearray()
        self._confirmed: dict[str, int] = {}  # by recorder
        self._present: set[str] = set()
        self._stored = 0

    def __len__(self) -> int:
        return self.count - self.first

    @property
    def is_full(self) -> bool:
        return len(self) > KEPT_LIMIT

    def update(self, records: np.ndarray) -> Update | None:
        if not len(records):
            return None
        self._packed += records.tobytes()
        self.count += len(records)
        return Update(records, False, self.stream, self.count - len(records))

    def snapshot(self) -> Update:
        return Update(OBSERVATIONS.unpack(bytes(self._packed)), True, self.stream, self.first)

    def follow(self, recorders: Iterable[str]) -> None:
        """These are the recorders in the exercise now."""
        before, self._present = self._present, set(recorders)
        for name in self._present - before:
            self._confirmed.setdefault(name, self.first)

    def confirm(self, recorder: str, count: int, last: bool) -> None:
        """After its `last` confirmation a recorder wants no more."""
        if recorder in self._confirmed:
            self._confirmed[recorder] = count = min(count, self.count)
            self._stored = max(self._stored, count)
            self._release(min(self._confirmed.values()))
            if last:
                del self._confirmed[recorder]

    def is_awaited(self) -> bool:
        """Whether a recorder in the exercise has yet to confirm some."""
        return any(max(self._confirmed.get(name, self.count), self.first) < self.count for name in self._present)

    def safekeeping(self) -> Safekeeping:
        return Safekeeping(len(self._present & self._confirmed.keys()), self._stored, self.count - self._stored)

    def spool(
        self, folder: Path, sender: str, scenario: str, exercise: int, operators: Sequence[Operator], step: int
    ) -> None:
        """Save what a recorder has not confirmed, if the exercise is being recorded, and keep nothing."""
        if len(self) and min(self._confirmed.values(), default=self.count) < self.count:
            from ...protocol.recording import write_spool  # rarely needed, and slow to import

            batch = Batch(max(step, 0), self.snapshot().records, sender=sender, stream=self.stream, first=self.first)
            path = write_spool(folder, scenario, exercise, operators, batch)
            log.warning(f"saved {len(self)} observations that a recorder had not confirmed in {path}", federate=sender)
        self._release(self.count)

    def _release(self, count: int) -> None:
        if count > self.first:
            del self._packed[: (count - self.first) * OBSERVATIONS.dtype.itemsize]
            self.first = count


class Streams:
    """How far each sender's observations have come. It outlives an eviction, so that none is delivered twice."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._count: dict[int, int] = {}  # by stream
        self._delivered: dict[int, int] = {}  # the same, by the id of its sender
        self._unconfirmed: set[int] = set()  # senders

    def next_of(self, sender: int, batch: Batch) -> Batch | None:
        """What of a batch comes next in its stream. After a gap it is None, until the snapshot that fills it."""
        known = self._count.get(batch.stream)
        count = known or 0
        if batch.first > count:
            if not batch.snapshot:
                return None
            if known is not None:
                self._faults.note("lost observations", "lost observations", batch.first - count, sender=batch.sender)
            count = batch.first
        self._count[batch.stream] = self._delivered[sender] = max(count, batch.first + len(batch.records))
        self._unconfirmed.add(sender)
        return batch._replace(records=batch.records[count - batch.first :], first=count)

    def confirm(self, send: Callable[[int, int], bool], again: bool = False) -> None:
        """Give `send` each sender that is owed a confirmation, or `again` all, and its count. False means retry."""
        senders = self._delivered.keys() if again else self._unconfirmed
        self._unconfirmed = {sender for sender in senders if not send(sender, self._delivered[sender])}
