"""A study's tables. Figures are means over the repeats, except where a table is of the first seed's agents."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import polars as pl
from scipy import stats

from ...entities.agent import Agent, doctrine_agent
from ..evaluation import evaluate_on
from ..fidelity import KMH, choices, pooled_rms
from ..neural import drive_route
from .experiments import stability
from .subjects import Subject

EVOLVED, IDM, POOLED = "evolved", "calibrated IDM", "pooled"
_ERRORS = ("speed_rms_kmh", "time_rms_s", "gap_rms_m")
_DEVIATIONS = ("speed_rms_kmh", "speed_sd_kmh", "time_rms_s", "time_sd_s", "gap_rms_m", "correlation")


def all_tables(subjects: Sequence[Subject], pooled: Sequence[Agent], seed: int) -> dict[str, pl.DataFrame]:
    """By file name. A table that the logs give no rows for is left out."""
    runs = _runs(subjects, pooled, seed)
    validation = runs.filter(pl.col("log") == "validation")
    lights = _choices(subjects)
    extras = ("jerk_to_driver", "collisions", "finished")
    tables = {
        "runs": runs,
        "table-1-learning": _means(runs.filter(pl.col("log") == "training", pl.col("model") == EVOLVED), _DEVIATIONS),
        "table-2-choices": _choice_counts(lights) if len(lights) else lights,
        "table-2-each-light": lights,
        "table-3-generalisation": _means(validation.filter(pl.col("model") == EVOLVED), (*_DEVIATIONS, *extras)),
        "table-4-stability": _stability(subjects, seed),
        "table-5-evolved-against-engineered": _means(validation, (*_DEVIATIONS, "same_choice_at_yellow"), "model"),
        "paired-differences": _paired(validation),
        "matrix": _matrix(subjects),
        "steering": _steering(subjects),
    }
    return {name: table.with_columns(pl.selectors.float().round(3)) for name, table in tables.items() if len(table)}


def _table(rows: Sequence[dict[str, object]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None)


def _runs(subjects: Sequence[Subject], pooled: Sequence[Agent], seed: int) -> pl.DataFrame:
    return _table(
        [
            {
                "driver": subject.name,
                "model": model,
                "seed": seed + repeat,
                "log": log,
                **evaluate_on(agent, drives).figures,
            }
            for subject in subjects
            for model, agents in ((EVOLVED, subject.evolved), (IDM, subject.idm), (POOLED, pooled))
            for repeat, agent in enumerate(agents)
            for log, drives in (("training", subject.training), ("validation", subject.validation))
        ]
    )


def _means(runs: pl.DataFrame, columns: Sequence[str], *also_by: str) -> pl.DataFrame:
    means = [
        pl.col(name).all() if name == "finished" else pl.col(name).mean() for name in columns if name in runs.columns
    ]
    return runs.group_by("driver", *also_by, maintain_order=True).agg(means)


def _choices(subjects: Sequence[Subject]) -> pl.DataFrame:
    rows = []
    for subject in subjects:
        result = evaluate_on(subject.evolved[0], subject.validation)
        made = [choice for pair in zip(result.drives, result.own_drives, strict=True) for choice in choices(*pair)]
        rows += [{"driver": subject.name, **asdict(choice)} for choice in made]
    return _table(rows)


def _choice_counts(lights: pl.DataFrame) -> pl.DataFrame:
    driver, agent = pl.col("driver_stopped"), pl.col("agent_stopped")
    return lights.group_by("driver", maintain_order=True).agg(
        yellow_lights=pl.len(),
        both_stopped=(driver & agent).sum(),
        both_ran=(~driver & ~agent).sum(),
        only_driver_stopped=(driver & ~agent).sum(),
        only_agent_stopped=(~driver & agent).sum(),
        same_choice=(driver == agent).mean(),
    )


def _stability(subjects: Sequence[Subject], seed: int) -> pl.DataFrame:
    rows = []
    for subject in subjects:
        run = stability(subject.evolved[0], seed)
        stops = len(run.stops_m)
        rows.append(
            {"driver": subject.name, "km": run.km, "lights": run.lights, "turns": run.turns, "red_stops": stops}
            | {
                "stop_distance_m": run.stops_m.mean() if stops else None,
                "stop_sd_m": run.stops_m.std() if stops else None,
            }
            | {"greens_left": run.greens_left, "times_off_road": run.off_road, "finite": run.finite}
        )
    return _table(rows)


def _paired(validation: pl.DataFrame) -> pl.DataFrame:
    """Evolved less each other model, paired by driver, with Student's 95% interval over drivers."""
    means, rows = _means(validation, _ERRORS, "model"), []
    for measure in [name for name in _ERRORS if name in means.columns]:
        by_model = means.pivot("model", index="driver", values=measure)
        for other in [name for name in (IDM, POOLED) if name in by_model.columns]:
            differences = (by_model[EVOLVED] - by_model[other]).drop_nulls().to_numpy()
            count, mean = len(differences), float(differences.mean())
            half = float(stats.t.ppf(0.975, count - 1) * stats.sem(differences)) if count > 1 else None
            interval = (
                {"low_95": None, "high_95": None} if half is None else {"low_95": mean - half, "high_95": mean + half}
            )
            rows.append({"measure": measure, "evolved_less": other, "drivers": count, "mean": mean, **interval})
    return _table(rows)


def _matrix(subjects: Sequence[Subject]) -> pl.DataFrame:
    rows = []
    for owner in subjects:
        errors = {
            subject.name: float(
                np.mean([evaluate_on(agent, subject.validation).figures["speed_rms_kmh"] for agent in owner.evolved])
            )
            for subject in subjects
        }
        columns = {f"driver {name}": error for name, error in errors.items()}
        rows.append({"agent": owner.name, **columns, "closest": min(errors, key=errors.__getitem__)})
    return _table(rows)


def _steering(subjects: Sequence[Subject]) -> pl.DataFrame:
    rows = []
    for subject in subjects:
        for model, agent in (("network", subject.network), ("doctrine", doctrine_agent())) if subject.network else ():
            if routed := [run for drive in subject.validation if (run := drive_route(agent, drive.track))]:
                steps = [len(run.track) for run in routed]
                rows.append(
                    {"driver": subject.name, "model": model}
                    | {"lateral_rms_m": pooled_rms([run.lateral_rms for run in routed], steps)}
                    | {"speed_rms_kmh": pooled_rms([run.speed_rms * KMH for run in routed], steps)}
                    | {"finished": all(run.finished for run in routed)}
                )
    return _table(rows)
