"""Runs a study: learns each driver, then writes the agents, tables, figures, manifest and page."""

import json
import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path

from ...entities.agent import Agent
from ...protocol.errors import InputError
from ...protocol.files import check_output, file_stems, write_whole
from ..learning import Learner, Material, source_of
from ..logs.options import Importing
from ..logs.tidy import write_table
from ..neural import why_no_steering
from .agents import CHECKPOINT, Order, learn_all
from .figures import all_figures
from .measures import measure
from .report import study_page
from .subjects import Subject, find_drivers, read_subject
from .tables import all_tables

LIBRARIES = ("safsim", "numpy", "numba", "llvmlite", "scipy", "polars", "matplotlib")


def run_study(folder: Path, out: Path, learner: Learner, repeats: int = 1, overwrite: bool = False) -> Path:
    """Returns the page's path. A study that was stopped goes on with the agents that it had finished."""
    if not overwrite and out.is_dir() and any(out.iterdir()) and not (out / CHECKPOINT).exists():
        raise InputError(out, "is not empty; choose another folder, or pass --overwrite")
    subjects, problems = _read(folder, out, learner)
    page_path = out / "report.html"
    check_output(page_path, overwrite=True)
    pooled = _learn(subjects, learner, repeats, out, overwrite)

    learner.observer.progress(0.9, "running the experiments")
    evolved = {subject.name: subject.evolved for subject in subjects}
    measuring = learner.workers.start(partial(measure, evolved, pooled, learner.settings.seed), subjects)
    figures, measures = all_figures(subjects), dict(measuring)
    tables = all_tables({subject.name: measures[number] for number, subject in enumerate(subjects)})
    for name, table in tables.items():
        write_table(table, out / f"{name}.csv", overwrite=True)
    texts = {out / "figures" / f"{name}.svg": svg for name, svg in figures.items()} | {
        out / "manifest.json": _manifest(folder, subjects, learner, repeats, problems),
        page_path: study_page(folder.resolve().name, subjects, tables, figures, problems).html(),
    }
    for path, text in texts.items():
        write_whole(path, text, overwrite=True)
    (out / CHECKPOINT).unlink()
    return page_path


def _read(folder: Path, out: Path, learner: Learner) -> tuple[list[Subject], list[str]]:
    """A driver whose logs are bad is listed among the problems, and does not stop the rest."""
    (drivers, problems), subjects = find_drivers(folder, out), list[Subject]()
    for driver in drivers:
        try:
            if driver.name in [subject.name for subject in subjects]:
                raise InputError(driver.place, f"another driver is also called {driver.name}; rename this folder")
            subject = read_subject(driver, Importing(warn=learner.observer.note))
            learner.gencl_for(subject.training, ", ".join(map(str, subject.logs["training"])))
            subjects.append(subject)
        except InputError as error:
            problems += [] if str(error) in problems else [str(error)]
    for problem in problems:
        learner.observer.note(f"left out: {problem}")
    if not subjects:
        raise InputError(folder, f"no driver could be learned; the first fault was in {problems[0]}")
    return subjects, problems


def _learn(subjects: list[Subject], learner: Learner, repeats: int, out: Path, overwrite: bool) -> list[Agent]:
    """Gives each subject their agents, and returns the pooled ones."""
    *stems, pooled_stem = file_stems([*(subject.name for subject in subjects), "pooled"])
    seeds, orders = range(learner.settings.seed, learner.settings.seed + repeats), list[Order]()
    if len(subjects) > 1:
        tracks = [track for subject in subjects for track in subject.tracks]
        everyone = Material.of(tracks, [log for subject in subjects for log in subject.logs["training"]], "pooled")
        orders += [Order(everyone, pooled_stem, "cxbr", seed) for seed in seeds]
    for subject, stem in zip(subjects, stems, strict=True):
        material = Material.of(subject.tracks, subject.logs["training"], subject.name)
        orders += [Order(material, stem, model, seed) for model in ("cxbr", "idm") for seed in seeds]
        orders += [] if why_no_steering(subject.tracks) else [Order(material, stem, "nn", seeds[0])]
    agents = learn_all(orders, learner, out, overwrite)

    def learned(stem: str, model: str) -> list[Agent]:
        return [agents[order.name] for order in orders if (order.stem, order.model) == (stem, model)]

    for subject, stem in zip(subjects, stems, strict=True):
        subject.evolved, subject.idm = learned(stem, "cxbr"), learned(stem, "idm")
        subject.network = next(iter(learned(stem, "nn")), None)
    return learned(pooled_stem, "cxbr")


def _manifest(folder: Path, subjects: list[Subject], learner: Learner, repeats: int, problems: list[str]) -> str:
    logs = [log for subject in subjects for part in subject.logs.values() for log in part]
    manifest = {
        "format": "safsim-study",
        "version": 1,
        "inputs": {log.relative_to(folder).as_posix(): source_of(log).sha256 for log in logs},
        "left_out": problems,
        "settings": learner.settings.model_dump(include={"seed", "islands", "effort", "variant", "device"})
        | {"repeats": repeats},
        "hierarchy": learner.hierarchy.model_dump(mode="json", exclude_defaults=True),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }
    return json.dumps(manifest, indent=2) + "\n"
