"""What a study measures of one driver, as rows for its tables. It is a job for any worker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ...entities.agent import Agent, doctrine_agent
from ..evaluation import evaluate_on
from ..fidelity import KMH, choices, pooled_rms
from ..neural import drive_route
from .experiments import stability
from .subjects import Subject

EVOLVED, IDM, POOLED = "evolved", "calibrated IDM", "pooled"

Row = dict[str, object]


class Measures(NamedTuple):
    runs: list[Row]
    lights: list[Row]
    stability: Row
    steering: list[Row]
    errors: dict[str, float]  # km/h: of each driver's evolved agents, on this one's validation drives


def measure(evolved: Mapping[str, Sequence[Agent]], pooled: Sequence[Agent], seed: int, subject: Subject) -> Measures:
    """`evolved` holds every driver's agents."""
    models = {EVOLVED: subject.evolved, IDM: subject.idm, POOLED: pooled}
    return Measures(
        runs=[row for model, agents in models.items() for row in _runs(model, agents, seed, subject)],
        lights=_choices(subject),
        stability=_stability(subject, seed),
        steering=_steering(subject),
        errors={name: _mean_error(agents, subject) for name, agents in evolved.items()},
    )


def _runs(model: str, agents: Sequence[Agent], seed: int, subject: Subject) -> list[Row]:
    return [
        {"driver": subject.name, "model": model, "seed": seed + repeat, "log": log} | evaluate_on(agent, drives).figures
        for repeat, agent in enumerate(agents)
        for log, drives in (("training", subject.training), ("validation", subject.validation))
    ]


def _mean_error(agents: Sequence[Agent], subject: Subject) -> float:
    return float(np.mean([evaluate_on(agent, subject.validation).figures["speed_rms_kmh"] for agent in agents]))


def _choices(subject: Subject) -> list[Row]:
    result = evaluate_on(subject.evolved[0], subject.validation)
    made = [choice for pair in zip(result.drives, result.own_drives, strict=True) for choice in choices(*pair)]
    return [{"driver": subject.name, **asdict(choice)} for choice in made]


def _stability(subject: Subject, seed: int) -> Row:
    run = stability(subject.evolved[0], seed)
    stops = len(run.stops_m)
    return {
        "driver": subject.name,
        "km": run.km,
        "lights": run.lights,
        "turns": run.turns,
        "red_stops": stops,
        "stop_distance_m": run.stops_m.mean() if stops else None,
        "stop_sd_m": run.stops_m.std() if stops else None,
        "greens_left": run.greens_left,
        "times_off_road": run.off_road,
        "finite": run.finite,
    }


def _steering(subject: Subject) -> list[Row]:
    rows = []
    for model, agent in (("network", subject.network), ("doctrine", doctrine_agent())) if subject.network else ():
        if routed := [run for drive in subject.validation if (run := drive_route(agent, drive.track))]:
            steps = [len(run.track) for run in routed]
            rows.append(
                {"driver": subject.name, "model": model}
                | {"lateral_rms_m": pooled_rms([run.lateral_rms for run in routed], steps)}
                | {"speed_rms_kmh": pooled_rms([run.speed_rms * KMH for run in routed], steps)}
                | {"finished": all(run.finished for run in routed)}
            )
    return rows
