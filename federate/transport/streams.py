"""Observations: numbered, kept by their sender until they are on disk, and delivered once and in order."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...protocol.classes import OBSERVATIONS, Batch
from ...protocol.files import numbered
from ...protocol.messages import Operator, Records
from ..logs import Faults, log
from .sources import Source, Update


class Kept(Source):
    """Observations, which are kept until a recorder has them on disk. They outlive an eviction."""

    def __init__(self) -> None:
        self.stream = 0
        self.first = 0  # the number of the oldest that is kept
        self.count = 0  # and of the next to come
        self.recorded = False  # whether the exercise has ever had a recorder
        self._parts: deque[np.ndarray] = deque()

    def __len__(self) -> int:
        return self.count - self.first

    def update(self, records: np.ndarray) -> Update | None:
        if not len(records):
            return None
        self._parts.append(OBSERVATIONS.unpack(records.tobytes()))
        self.count += len(records)
        return Update(records, False, self.stream, self.count - len(records))

    def snapshot(self) -> Update:
        return Update(OBSERVATIONS.joined(list(self._parts)), True, self.stream, self.first)

    def release(self, count: int) -> None:
        while self._parts and self.first + len(self._parts[0]) <= count:
            self.first += len(self._parts.popleft())

    def spool(self, folder: Path, sender: str, scenario: str, operators: Sequence[Operator], step: int) -> None:
        """Save what no recorder has confirmed, unless the exercise was never being recorded."""
        if len(self) and self.recorded:
            from ...protocol.recording import RecordingWriter  # rarely needed, and slow to import

            path = numbered(f"unconfirmed-{sender}", ".mcap", folder)
            with RecordingWriter(path, scenario) as writer:
                for operator in operators:
                    writer.add_operator(operator)
                writer.write(OBSERVATIONS.name, Batch(step, self.snapshot().records, sender=sender))
            log.warning(f"saved {len(self)} observations that no recorder had confirmed in {path}", federate=sender)
        self.release(self.count)


class Streams:
    """How far each sender's observations have come. It outlives an eviction, so that none is delivered twice."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self.count: dict[int, int] = {}  # by stream
        self.unconfirmed: dict[int, int] = {}  # by sender

    def next_in(self, header: Records, records: np.ndarray, sender: str) -> np.ndarray | None:
        """Those that come next in their stream. After a gap it is None, until the snapshot that fills it."""
        known = self.count.get(header.stream)
        count = known or 0
        if header.first > count:
            if not header.snapshot:
                return None
            if known is not None:
                self._faults.note("lost observations", "lost observations", header.first - count, sender=sender)
            count = header.first
        through = max(count, header.first + len(records))
        self.count[header.stream] = self.unconfirmed[header.sender] = through
        return records[count - header.first :]
