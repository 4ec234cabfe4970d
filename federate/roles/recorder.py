"""The recorder: writes the scenario, every observation and every entity's state to an MCAP file."""

import time
from pathlib import Path
from typing import Any

from ...protocol.classes import BUILT_IN, OBSERVATIONS, Batch, RecordClass
from ...protocol.recording import RecordingWriter
from ..base import PATIENCE_S, Federate
from .tether import Tether

SYNC_S = 0.5  # the most that a kill can take from the file
SYNC_OBSERVATIONS = 50_000  # or sooner, because senders hold these in memory until then


class Recorder(Federate):
    subscribes = tuple(BUILT_IN.values())
    stores = True
    keeps_objects = False
    skips_late_steps = True

    def __init__(self, address: str, path: Path, overwrite: bool = False, *, patience_s: float = PATIENCE_S) -> None:
        super().__init__(address, "recorder", patience_s=patience_s)
        self._path, self._overwrite = path, overwrite
        self._writer: RecordingWriter | None = None
        self._noted_operators: set[int] = set()
        self._unsynced = False
        self._sync_at = 0.0
        self._unsynced_observations = 0

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        self._open().write(record_class.name, batch)
        self._unsynced = True
        if record_class is OBSERVATIONS:
            self._unsynced_observations += len(batch.records)

    def step(self) -> None:
        self._open()
        self.idle()

    def idle(self) -> None:
        is_due = self.ending or time.monotonic() >= self._sync_at or self._unsynced_observations > SYNC_OBSERVATIONS
        if self._writer and self._unsynced and is_due:
            self._note_operators(self._writer)
            self._writer.sync()
            self.confirm_stored()
            self._unsynced, self._unsynced_observations, self._sync_at = False, 0, time.monotonic() + SYNC_S

    def finish(self) -> None:
        if self._writer:
            self._writer.close()

    def _open(self) -> RecordingWriter:
        """Not before the first step, so that an exercise that fails to start leaves no file and replaces none."""
        if self._writer is None:
            self._writer = RecordingWriter(self._path, self.scenario, self._overwrite)
            self._note_operators(self._writer)
        return self._writer

    def _note_operators(self, writer: RecordingWriter) -> None:
        for operator in (operator for member in self.members for operator in member.operators):
            if operator.entity not in self._noted_operators:
                self._noted_operators.add(operator.entity)
                writer.add_operator(operator)


def play(tether: Tether, address: str, path: str, overwrite: bool) -> dict[str, Any]:
    recorder = Recorder(address, Path(path), overwrite)
    tether.run(recorder)
    return {"faults": recorder.faults}
