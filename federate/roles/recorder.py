"""The recorder: writes the scenario, every observation and every entity's state to an MCAP file."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...protocol.classes import BUILT_IN, OBSERVATIONS, Batch, RecordClass
from ...protocol.errors import InputError
from ...protocol.observation import STEP_S
from ...protocol.recording import Gap, RecordingWriter, exercise_of
from ..base import PATIENCE_S, Federate
from ..logs import log
from .tether import Tether

SYNC_S = 0.5  # the most that a kill can take from the file
SYNC_OBSERVATIONS = 50_000  # or sooner, because senders hold these in memory until then


class Recorder(Federate):
    """Each run of the exercise gets a file: `path`, and then numbered ones. One that was begun before is continued."""

    subscribes = tuple(BUILT_IN.values())
    stores = True
    keeps_objects = False
    skips_late_steps = True

    def __init__(
        self,
        address: str,
        path: Path,
        overwrite: bool = False,
        *,
        name: str = "recorder",
        resume: bool = False,
        on_file: Callable[[Path], None] = lambda path: None,
        patience_s: float = PATIENCE_S,
    ) -> None:
        """With `resume` it takes the place of a recorder that died, whose files it never replaces."""
        super().__init__(address, name, patience_s=patience_s)
        self.paths: list[Path] = []
        self._path, self._overwrite, self._resume, self._on_file = path, overwrite, resume, on_file
        self._writer: RecordingWriter | None = None
        self._arrived: list[tuple[RecordClass, Batch]] = []
        self._heard: dict[str, int] = {}  # the last step of each sender
        self._away_since: int | None = None  # the last step before an absence that is not yet stated
        self._sync_at = 0.0
        self._unsynced = False
        self._unsynced_observations = 0
        self._dismissed = self._saw_the_end = False

    def dismiss(self) -> None:
        """Leave for good, so that senders keep nothing more for this recorder. Any thread may call this."""
        self._dismissed = True
        self.resign()

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        self._arrived.append((record_class, batch))

    def step(self) -> None:
        self._note_operators(self._open())
        self.idle()

    def idle(self) -> None:
        # After a stall they come sender by sender, and a replay needs them step by step.
        arrived, self._arrived = sorted(self._arrived, key=lambda each: each[1].step), []
        for record_class, batch in arrived:
            self._write(record_class, batch)
        is_due = self.ending or time.monotonic() >= self._sync_at or self._unsynced_observations > SYNC_OBSERVATIONS
        if not self._writer or not is_due:
            return
        self._sync_at = time.monotonic() + SYNC_S
        self._note_losses(self._writer)
        if self._unsynced:
            self._note_operators(self._writer)
            self._writer.sync()
            self._unsynced, self._unsynced_observations = False, 0
        self.confirm_stored(last=self.ending and self._dismissed)

    def notes(self) -> list[str]:
        return [f"recording to {self._writer.path}"] if self._writer else []

    def rejoined(self) -> None:
        if self._writer:
            self._note_absence(self._writer)

    def restarted(self) -> None:
        self.finish()

    def finish(self) -> None:
        is_cut_short = self._away_since is not None or not (self._saw_the_end or self._dismissed)
        writer, self._writer, self._heard, self._away_since, self._saw_the_end = self._writer, None, {}, None, False
        if writer:
            if is_cut_short:
                writer.note_cut_short()
            writer.close()

    def _write(self, record_class: RecordClass, batch: Batch) -> None:
        writer = self._open()
        if batch.missed:
            self._state_dropped(batch.sender, batch.missed, batch.step)
        self._heard[batch.sender] = batch.step
        if record_class is OBSERVATIONS:
            self._unsynced_observations += len(batch.records)
        elif self._away_since is not None:
            if batch.step > self._away_since + 1:
                self._state(Gap(self._away_since * STEP_S, batch.step * STEP_S))
            self._away_since = None
        writer.write(record_class.name, batch)
        self._unsynced = True

    def _open(self) -> RecordingWriter:
        """Not before the first step, so that an exercise that fails to start leaves no file and replaces none."""
        if self._writer is None:
            path = self._choose_path()
            overwrite = self._overwrite and path == self._path
            self._writer = RecordingWriter(path, self.scenario, overwrite, self.exercise)
            self._note_absence(self._writer)
            self._note_operators(self._writer)
            self.paths.append(path)
            self._on_file(path)
        return self._writer

    def _choose_path(self) -> Path:
        if not self.paths and not self._resume:
            return self._path
        self._overwrite = False
        return path_for(self._path, self.exercise)

    def _note_operators(self, writer: RecordingWriter) -> None:
        for member in self.members:
            for operator in member.operators:
                writer.add_operator(operator, member.name)

    def _note_absence(self, writer: RecordingWriter) -> None:
        self._away_since = writer.last_step
        writer.note_absence()

    def _note_losses(self, writer: RecordingWriter) -> None:
        """Those that no later message will reveal."""
        session, missed = self._connection.session, self._connection.inbox.missed
        for member_id, name in sorted(session.names.items()):  # one that has come back has a later id
            writer.note_sender(name, is_lost=member_id in session.evicted)
        self._saw_the_end = session.end is not None
        while self.ending and missed:
            member_id, count = missed.popitem()
            self._state_dropped(session.names[member_id], count, max(round(self.clock() / STEP_S), self.now))

    def _state_dropped(self, sender: str, count: int, through_step: int) -> None:
        after = self._heard.get(sender, through_step) - 1  # the rest of that step may be missing too
        self._state(Gap(max(after, 0) * STEP_S, (through_step + 1) * STEP_S, sender, count))

    def _state(self, gap: Gap) -> None:
        self._open().add_gap(gap)
        self.faults.note("gaps", str(gap))


def path_for(first: Path, exercise: int) -> Path:
    """Of this file and the numbered ones after it, the one that has this run, or else the first that is free."""
    later = (first.with_stem(f"{first.stem}-{number:03d}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], later) if not path.exists() or exercise_of(path) == exercise)


def play(
    tether: Tether, address: str, path: str, overwrite: bool, name: str = "recorder", resume: bool = False
) -> dict[str, Any]:
    def report(opened: Path) -> None:
        tether.report("recording", str(opened))

    recorder = Recorder(address, Path(path), overwrite, name=name, resume=resume, on_file=report)
    try:
        tether.run(recorder)
    except InputError as refusal:
        if not resume or recorder.now >= 0:
            raise
        log.warning(f"could not go on recording: {refusal}", federate=name)  # the exercise has ended meanwhile
    return {"faults": recorder.faults, "recordings": list(map(str, recorder.paths))}
