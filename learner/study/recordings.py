"""The recordings that a station makes of a study's parts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...protocol.classes import EVENTS
from ...protocol.events import BOOKMARK
from ...protocol.recording import Recording
from ...scenarios.study import BEGAN, COMPLETED


class Attempt(NamedTuple):
    """One go at one part."""

    path: Path
    driver: str
    part: str
    completed: bool


def attempt_in(path: Path) -> Attempt | None:
    """None for a recording that was not made as part of a study. The file's name does not matter."""
    recording, attempt = Recording(path), None
    drivers = {operator.entity: operator.name for operator in recording.operators}
    for batch in recording.batches(EVENTS.name):
        for entity, text in batch.records[batch.records["kind"] == BOOKMARK][["id", "text"]].tolist():
            for mark in (BEGAN, COMPLETED):
                before, _, part = text.decode(errors="ignore").partition(mark)
                if part and not before and entity in drivers:
                    attempt = Attempt(path, drivers[entity], part, mark == COMPLETED)
    return attempt


def those_that_count(attempts: Sequence[Attempt], purpose: str) -> list[Path]:
    """Of one driver's attempts, oldest first: the last completed at each part of a purpose, or else them all."""
    paths = []
    for part in dict.fromkeys(attempt.part for attempt in attempts if attempt.part.startswith(purpose)):
        tried = [attempt for attempt in attempts if attempt.part == part]
        paths += [attempt.path for attempt in [each for each in tried if each.completed][-1:] or tried]
    return paths
