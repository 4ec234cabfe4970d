"""Runs a study: learns each driver, then writes the agents, tables, figures, manifest and page."""

import json
import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path

from ...entities.agent import Agent
from ...protocol.errors import InputError
from ...protocol.files import check_output, file_stems, write_whole
from ..learning import Learner, Observer, source_of
from ..logs.tidy import write_table
from ..logs.track import Track
from ..neural import why_no_steering
from .figures import all_figures
from .report import study_page
from .subjects import Subject, find_drivers, read_subject
from .tables import all_tables

LIBRARIES = ("safsim", "numpy", "numba", "llvmlite", "scipy", "polars", "matplotlib")


class _Learning(Observer):
    """Learns and saves a study's agents, and reports them as one piece of work."""

    def __init__(self, learner: Learner, folder: Path, overwrite: bool, evolutions: int) -> None:
        self._learner, self._folder, self._overwrite, self._evolutions = learner, folder, overwrite, evolutions
        self._name, self._done, self._said = "", 0, set()

    def agents(
        self, name: str, stem: str, tracks: list[Track], logs: list[Path], model: str, repeats: int
    ) -> list[Agent]:
        self._name, agents = name, []
        for seed in range(self._learner.settings.seed, self._learner.settings.seed + repeats):
            agents.append(self._learner.varied(self, model=model, seed=seed).learn(tracks, logs, name=name))
            agents[-1].save(self._folder / f"{stem}-{model}-seed-{seed}.json", self._overwrite)
            self._done += model == "cxbr"
        return agents

    def note(self, text: str) -> None:
        if (self._name, text) not in self._said:
            self._said.add((self._name, text))
            self._learner.observer.note(f"{self._name}: {text}")

    def progress(self, share_done: float, doing: str) -> None:
        self._learner.observer.progress((self._done + share_done) / self._evolutions, f"{self._name}: {doing}")


def run_study(folder: Path, out: Path, learner: Learner, repeats: int = 1, overwrite: bool = False) -> Path:
    """Returns the page's path. A driver whose logs are bad is listed there, and does not stop the rest."""
    drivers, problems = find_drivers(folder, out)
    if not overwrite and out.is_dir() and any(out.iterdir()):
        raise InputError(out, "is not empty; choose another folder, or pass --overwrite")
    page_path = out / "report.html"
    check_output(page_path, overwrite)
    seed, observer = learner.settings.seed, learner.observer
    learning = _Learning(learner, out / "agents", overwrite, (len(drivers) + 1) * repeats)

    subjects = []
    for problem in problems:
        observer.note(f"left out: {problem}")
    *stems, pooled_stem = file_stems([*(driver.name for driver in drivers), "pooled"])
    for driver, stem in zip(drivers, stems, strict=True):
        try:
            subject = read_subject(driver)
            learn = partial(learning.agents, subject.name, stem, subject.tracks, subject.logs["training"])
            subject.evolved, subject.idm = learn("cxbr", repeats), learn("idm", repeats)
            subject.network = None if why_no_steering(subject.tracks) else learn("nn", 1)[0]
            subjects.append(subject)
        except InputError as error:
            if str(error) not in problems:
                problems.append(str(error))
                observer.note(f"left out: {error}")
    if not subjects:
        raise InputError(folder, f"no driver could be learned; the first fault was in {problems[0]}")

    tracks = [track for subject in subjects for track in subject.tracks]
    logs = [log for subject in subjects for log in subject.logs["training"]]
    pooled = learning.agents("pooled", pooled_stem, tracks, logs, "cxbr", repeats) if len(subjects) > 1 else []

    observer.progress(0.99, "running the experiments")
    tables, figures = all_tables(subjects, pooled, seed), all_figures(subjects)
    for name, table in tables.items():
        write_table(table, out / f"{name}.csv", overwrite)
    for name, svg in figures.items():
        write_whole(out / "figures" / f"{name}.svg", svg, overwrite)
    write_whole(out / "manifest.json", _manifest(folder, subjects, learner, repeats, problems), overwrite)
    write_whole(page_path, study_page(folder.resolve().name, subjects, tables, figures, problems).html(), overwrite)
    return page_path


def _manifest(folder: Path, subjects: list[Subject], learner: Learner, repeats: int, problems: list[str]) -> str:
    logs = [log for subject in subjects for part in subject.logs.values() for log in part]
    manifest = {
        "format": "safsim-study",
        "version": 1,
        "inputs": {log.relative_to(folder).as_posix(): source_of(log).sha256 for log in logs},
        "left_out": problems,
        "settings": learner.settings.model_dump(include={"seed", "islands", "effort", "variant"})
        | {"repeats": repeats},
        "hierarchy": learner.hierarchy.model_dump(mode="json", exclude_defaults=True),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }
    return json.dumps(manifest, indent=2) + "\n"
