"""A study's drivers: their logs, and the agents learned from them."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...entities.agent import Agent
from ...protocol.errors import InputError
from ..closed_loop.course import Drive
from ..evaluation import drives_of
from ..logs.options import Importing
from ..logs.read import LOG_SUFFIXES, only_driver, tracks_by_driver
from ..logs.track import Track
from .recordings import Attempt, attempt_in, those_that_count

PARTS = ("training", "validation")


@dataclass
class Subject:
    name: str
    logs: dict[str, list[Path]]  # by part
    tracks: list[Track]  # for training
    training: list[Drive]
    validation: list[Drive]
    evolved: list[Agent] = field(default_factory=list)  # one for each repeat
    idm: list[Agent] = field(default_factory=list)
    network: Agent | None = None  # if the log shows enough turning


class Sources(NamedTuple):
    """Where one driver's logs are."""

    name: str
    place: Path
    logs: dict[str, list[Path]]  # by part
    operator: str | None = None  # their name within the logs, if a station recorded them


def find_drivers(folder: Path, out: Path) -> tuple[list[Sources], list[str]]:
    """The drivers in a folder, and what is wrong with any recording that cannot be read.

    A station's recordings of a study say whose they are, and which part. Other logs say so by their folder and name.
    """
    if not folder.is_dir():
        raise InputError(folder, "is not a folder")
    folders = [path for path in _contents(folder) if path.is_dir() and path.resolve() != out.resolve()]
    attempts, problems = defaultdict[str, list[Attempt]](list), []
    for path in (path for place in (folder, *folders) for path in _contents(place) if path.suffix.lower() == ".mcap"):
        try:
            if attempt := attempt_in(path):
                attempts[attempt.driver].append(attempt)
        except InputError as error:
            problems.append(str(error))
    marked = {attempt.path for tried in attempts.values() for attempt in tried}
    drivers = [
        Sources(name, folder, {part: those_that_count(tried, part) for part in PARTS}, name)
        for name, tried in attempts.items()
    ]
    for place in folders:
        logs = {part: [path for path in _logs(place, part) if path not in marked] for part in PARTS}
        if any(logs.values()) or not marked:
            drivers.append(Sources(place.name, place, logs))
    if not marked and not any(any(driver.logs.values()) for driver in drivers):
        cause = (
            "has no recording of a study, nor a driver's folder with logs such as A/training.csv and A/validation.csv"
        )
        raise InputError(folder, cause)
    return sorted(drivers, key=lambda driver: driver.name), problems


def read_subject(sources: Sources, importing: Importing) -> Subject:
    name, place, logs, operator = sources
    for part in [part for part in PARTS if not logs[part]]:
        raise InputError(place, f"has no {part} drive by {name}" if operator else f"has no log named {part}*")
    training, validation = (
        only_driver(tracks_by_driver(logs[part], operator, importing), logs[part]) for part in PARTS
    )
    return Subject(
        name, logs, training, drives_of(training, logs["training"][0]), drives_of(validation, logs["validation"][0])
    )


def _contents(folder: Path) -> list[Path]:
    return sorted(
        (path for path in folder.iterdir() if not path.name.startswith((".", "__"))), key=lambda path: path.stem
    )


def _logs(folder: Path, part: str) -> list[Path]:
    files = [file for file in _contents(folder) if file.name.lower().startswith(part)]
    logs = [file for file in files if file.suffix.lower() in LOG_SUFFIXES]
    return [log for log in logs if log.suffix.lower() != ".txt"] or logs  # text beside a log is someone's notes
