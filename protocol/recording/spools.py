"""Spool files hold observations that no recorder confirmed. They are recordings, and can be taken into theirs."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..classes import EVENTS, OBSERVATIONS, Batch
from ..errors import InputError
from ..files import numbered
from ..messages import Operator
from ..observation import STEP_S
from .journal import Scan
from .reader import Recording, exercise_of
from .writer import RecordingWriter

_STEM = "unconfirmed"
_GAPS_TOLD = 5


def write_spool(folder: Path, scenario: str, exercise: int, operators: Iterable[Operator], batch: Batch) -> Path:
    """Save a batch in this folder, or else among the temporary files: a full disk may be why it was not confirmed."""

    def write_in(place: Path) -> Path:
        path = numbered(f"{_STEM}-{batch.sender}", ".mcap", place)
        with RecordingWriter(path, scenario, exercise=exercise) as writer:
            for operator in operators:
                writer.add_operator(operator, batch.sender)
            writer.write(OBSERVATIONS.name, batch)
        return path

    try:
        return write_in(folder)
    except InputError:
        return write_in(Path(tempfile.gettempdir()))


def spools_of(path: Path) -> list[Path]:
    """The spool files beside a recording that come from the same run of the same exercise."""
    if path.name.startswith(f"{_STEM}-") or not (exercise := exercise_of(path)):
        return []
    return sorted(spool for spool in path.parent.glob(f"{_STEM}-*.mcap") if exercise_of(spool) == exercise)


def shortcomings(recording: Recording, every_gap: bool = False) -> list[str]:
    """What a reader of this recording should be told that it lacks."""
    lines = [str(gap) for gap in recording.gaps[: None if every_gap else _GAPS_TOLD]]
    if len(recording.gaps) > len(lines):
        lines.append(f"it has {len(recording.gaps) - _GAPS_TOLD:,} more gaps, which `safsim show` lists")
    if not recording.whole:
        lines.append(f"it was cut short at {recording.last_step * STEP_S:.1f} s, or is still being recorded")
    if spools := spools_of(recording.path):
        names = ", ".join(spool.name for spool in spools)
        lines.append(f"more of its observations are in {names}; `safsim recover` takes them in")
    return lines


def recover(path: Path, others: Sequence[Path] = (), events: Sequence[np.ndarray] = ()) -> int:
    """Give a recording its index, and the observations that it lacks. Returns how many those were.

    They come from its spool files, which are then deleted, and from `others`, which are left as they are.
    `events` are added at its end.
    """
    spools = spools_of(path)
    if not spools and not others and not events and _is_whole(path):
        return 0
    recording, sources = Recording(path), [Recording(each) for each in (*spools, *others)]
    if not recording.exercise:
        raise InputError(path, "was not recorded from an exercise")
    for source in sources:
        if source.exercise != recording.exercise:
            raise InputError(source.path, f"is not from the same run of the same exercise as {path}")
    added = 0
    with RecordingWriter(path, recording.scenario, exercise=recording.exercise) as writer:
        for source in sources:
            for (federate, _), operator in source.seats.items():
                writer.add_operator(operator, federate)
            added += sum(writer.write(OBSERVATIONS.name, batch) for batch in source.batches(OBSERVATIONS.name))
        for records in events:
            writer.write(EVENTS.name, Batch(recording.last_step, records))
        if not recording.whole or any(gap.is_open and not gap.stream for gap in recording.gaps):
            writer.note_cut_short()  # its index must not hide that
    for spool in spools:
        spool.unlink()
    return added


def _is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return Scan(file).whole
    except OSError:
        return False  # reading it will say why
