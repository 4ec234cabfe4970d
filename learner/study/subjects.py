"""A study's drivers: their logs, and the agents learned from them."""

from dataclasses import dataclass, field
from pathlib import Path

from ...entities.agent import Agent
from ...protocol.errors import InputError
from ..closed_loop.course import Drive
from ..evaluation import drives_of
from ..logs.read import only_driver, tracks_by_driver
from ..logs.track import Track

PARTS = ("training", "validation")
LOG_SUFFIXES = (".csv", ".mcap")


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


def driver_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(folder, "is not a folder")
    folders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    if not any(_logs(path, part) for path in folders for part in PARTS):
        raise InputError(folder, "has no driver's folder with a log in it, such as A/training.csv and A/validation.csv")
    return folders


def read_subject(folder: Path) -> Subject:
    logs = {part: _logs(folder, part) for part in PARTS}
    for part in [part for part in PARTS if not logs[part]]:
        raise InputError(folder, f"has no {part}.csv or {part}.mcap")
    training, validation = (only_driver(tracks_by_driver(logs[part]), logs[part]) for part in PARTS)
    return Subject(
        folder.name,
        logs,
        training,
        drives_of(training, logs["training"][0]),
        drives_of(validation, logs["validation"][0]),
    )


def _logs(folder: Path, part: str) -> list[Path]:
    files = sorted(folder.iterdir())
    return [file for file in files if file.name.lower().startswith(part) and file.suffix.lower() in LOG_SUFFIXES]
