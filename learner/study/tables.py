"""A study's tables. Figures are means over the repeats, except where a table is of the first seed's agents."""

from collections.abc import Mapping, Sequence

import polars as pl
from scipy import stats

from .measures import EVOLVED, IDM, POOLED, Measures, Row

_ERRORS = ("speed_rms_kmh", "time_rms_s", "gap_rms_m")
_DEVIATIONS = ("speed_rms_kmh", "speed_sd_kmh", "time_rms_s", "time_sd_s", "gap_rms_m", "correlation")


def all_tables(measures: Mapping[str, Measures]) -> dict[str, pl.DataFrame]:
    """From each driver's measures, by file name. A table that the logs give no rows for is left out."""
    runs = _table([row for measured in measures.values() for row in measured.runs])
    validation = runs.filter(pl.col("log") == "validation")
    lights = _table([row for measured in measures.values() for row in measured.lights])
    extras = ("jerk_to_driver", "collisions", "finished")
    tables = {
        "runs": runs,
        "table-1-learning": _means(runs.filter(pl.col("log") == "training", pl.col("model") == EVOLVED), _DEVIATIONS),
        "table-2-choices": _choice_counts(lights) if len(lights) else lights,
        "table-2-each-light": lights,
        "table-3-generalisation": _means(validation.filter(pl.col("model") == EVOLVED), (*_DEVIATIONS, *extras)),
        "table-4-stability": _table([measured.stability for measured in measures.values()]),
        "table-5-evolved-against-engineered": _means(validation, (*_DEVIATIONS, "same_choice_at_yellow"), "model"),
        "paired-differences": _paired(validation),
        "matrix": _matrix(measures),
        "steering": _table([row for measured in measures.values() for row in measured.steering]),
    }
    return {name: table.with_columns(pl.selectors.float().round(3)) for name, table in tables.items() if len(table)}


def _table(rows: Sequence[Row]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None)


def _means(runs: pl.DataFrame, columns: Sequence[str], *also_by: str) -> pl.DataFrame:
    means = [
        pl.col(name).all() if name == "finished" else pl.col(name).mean() for name in columns if name in runs.columns
    ]
    return runs.group_by("driver", *also_by, maintain_order=True).agg(means)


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


def _matrix(measures: Mapping[str, Measures]) -> pl.DataFrame:
    rows = []
    for owner in measures:
        errors = {driver: measured.errors[owner] for driver, measured in measures.items()}
        columns = {f"driver {name}": error for name, error in errors.items()}
        rows.append({"agent": owner, **columns, "closest": min(errors, key=errors.__getitem__)})
    return _table(rows)
