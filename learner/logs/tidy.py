"""Tidy logs: CSV with a row for each sample."""

import csv
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from ...protocol.errors import InputError
from ...protocol.files import read_text, write_whole
from ...protocol.observation import LIGHT_STATES
from .track import NUMERIC_COLUMNS, Track, with_speed

MAX_LOG_BYTES = 2 << 30
MAX_TITLE_LINES = 50

_NAMES = ("driver", "run")
_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_FORMULA_START = r"[=+\-@\t\r]"
# What no land vehicle's log can hold, and so points to a wrong unit or a wrong column.
_RANGES = {
    "t": (-1e12, 1e12, "s"),
    "speed": (0, 100, "m/s"),
    "speed_limit": (0, 100, "m/s"),
    "lead_speed": (-100, 100, "m/s"),
    "light_distance": (-100, 1e5, "m"),
    "turn_distance": (-100, 1e5, "m"),
    "turn_angle": (-2 * np.pi, 2 * np.pi, "rad"),
}
_ANY = (-1e9, 1e9, "in SI units")


def read_tidy(path: Path, unnamed_driver: str) -> list[Track]:
    """A track for each driver and run, in the order in which they first appear."""
    table = _read_cells(path)
    numbers = {name: _numbers(table, name, path) for name in NUMERIC_COLUMNS if name in table.columns}
    lines = table["line"].to_numpy()
    if np.isnan(numbers["t"]).any():
        raise InputError(path, "the time is missing", f"line {lines[np.isnan(numbers['t'])][0]}, column t")
    defaults = {"driver": unnamed_driver, "run": path.stem}
    names = table.with_columns(
        (pl.col(name) if name in table.columns else pl.lit(None, pl.String))
        .str.replace(f"^'({_FORMULA_START})", "$1")
        .replace("", None)
        .forward_fill()
        .fill_null(default)
        .alias(name)
        for name, default in defaults.items()
    )
    groups = names.select(_NAMES).with_row_index("row").group_by(_NAMES, maintain_order=True).agg("row")
    tracks = []
    for driver, run, rows in zip(groups["driver"], groups["run"], groups["row"], strict=True):
        rows = rows.to_numpy()
        track = Track(driver, run, {name: values[rows] for name, values in numbers.items()})
        tracks.append(with_speed(_in_time_order(track, lines[rows], path)))
        _check_against_positions(tracks[-1], path)
    if not any(track.has("speed") for track in tracks):
        raise InputError(path, "no row has a speed, and there are too few positions to give one")
    return tracks


def _read_cells(path: Path) -> pl.DataFrame:
    """The known columns as trimmed text with decimal points, without blank rows, and each row's `line` number."""
    text = read_text(path, MAX_LOG_BYTES)
    title_lines, separator, header = _find_header(text, path)
    body = text.split("\n", title_lines)[-1]
    try:
        table = pl.read_csv(body.encode(), separator=separator, infer_schema=False, has_header=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(path, *_find_broken_row(body, separator, title_lines, error)) from None
    last_line = body[body.rfind("\n") + 1 :]
    if 0 < len(next(csv.reader([last_line[:65536]], delimiter=separator), [])) < table.width and last_line.strip():
        place = f"line {text.count(chr(10)) + 1}"
        raise InputError(path, "the file ends in the middle of this row; delete it if the log was cut short", place)
    known = {name: table.columns[at] for at, name in enumerate(header) if name in (*_NAMES, *NUMERIC_COLUMNS)}
    table = table.select(pl.col(column).str.strip_chars().fill_null("").alias(name) for name, column in known.items())
    table = table.with_row_index("line", title_lines + 1).slice(1)
    table = table.filter(pl.any_horizontal(pl.col(name) != "" for name in known))
    if table.is_empty():
        raise InputError(path, "has a header but no rows")
    if separator == ",":
        return table
    return table.with_columns(pl.col(name).str.replace(",", ".") for name in known if name not in _NAMES)


def _find_header(text: str, path: Path) -> tuple[int, str, list[str]]:
    lines = text[:65536].split("\n")[:MAX_TITLE_LINES]
    for number, line in enumerate(lines):
        for separator in ",;\t|":
            header = ["_".join(cell.strip(' "').lower().replace("-", " ").split()) for cell in line.split(separator)]
            if "t" in header and len(header) > 1:
                _check_header(header, path, f"line {number + 1}")
                return number, separator, header
    if not text.strip():
        raise InputError(path, "is empty")
    raise InputError(path, "not a tidy log: no header row has a column t, the time in seconds", "line 1")


def _check_header(header: list[str], path: Path, place: str) -> None:
    absent = [name for name in NUMERIC_COLUMNS if name not in header]
    for name in header:
        if name in (*_NAMES, *NUMERIC_COLUMNS):
            if header.count(name) > 1:
                raise InputError(path, f"two columns are named {name}", place)
        elif (bare := re.sub(r"_*[(\[].*", "", name)) in absent:
            raise InputError(
                path, f"the column {name!r} names a unit; call it {bare!r}, with values in m, s and rad", place
            )
        elif nearest := difflib.get_close_matches(name, absent, 1, cutoff=0.8):
            # Ignoring it would silently learn a driver who never saw that column.
            raise InputError(path, f"unknown column {name!r}; did you mean {nearest[0]!r}?", place)
    if "speed" not in header and not {"x", "y"} <= set(header):
        raise InputError(path, "there is no column speed, and no x and y to take it from", place)


def _find_broken_row(body: str, separator: str, title_lines: int, error: Exception) -> tuple[str, str]:
    rows = csv.reader(body.splitlines(), delimiter=separator, strict=True)
    try:
        width = len(next(rows))
        cause = next((f"has {len(row)} cells, but the header has {width}" for row in rows if len(row) > width), None)
    except csv.Error as fault:
        cause = f"not valid CSV ({fault})"
    if cause is None:
        return f"not valid CSV ({str(error).splitlines()[0]})", ""
    return cause, f"line {title_lines + rows.line_num}"


def _numbers(table: pl.DataFrame, name: str, path: Path) -> np.ndarray:
    cells = table[name].str.to_lowercase()
    if name == "light_state":
        codes = {state: code for code, state in enumerate(LIGHT_STATES)} | {"amber": LIGHT_STATES.index("yellow")}
        values, expected = cells.replace_strict(codes, default=None, return_dtype=pl.Float64), "green, yellow or red"
    else:
        values, expected = cells.cast(pl.Float64, strict=False), "a number"
    numbers = values.to_numpy()
    low, high, unit = _RANGES.get(name, _ANY)
    unreadable = (values.is_null() & ~cells.is_in(_EMPTY)).to_numpy()
    for faults, wanted in (
        (unreadable, expected),
        ((numbers < low) | (numbers > high), f"{low:.3g} to {high:.3g} {unit}"),
    ):
        if faults.any():
            row = int(faults.argmax())
            place = f"line {table['line'][row]}, column {name}"
            raise InputError(path, f"expected {wanted}, not {table[name][row]!r:.40}", place)
    return numbers


def _in_time_order(track: Track, lines: np.ndarray, path: Path) -> Track:
    """Rows may come in any order, and one may be repeated; two different rows for one time are refused."""
    order = np.argsort(track["t"], kind="stable")
    track = track.part(order)
    repeats = np.flatnonzero(np.diff(track["t"]) == 0) + 1
    for values in track.columns.values():
        for at in repeats[~np.isclose(values[repeats], values[repeats - 1], 0, 0, equal_nan=True)]:
            cause = f"t = {track['t'][at]:g} is also on line {lines[order[at - 1]]}; give each drive its own `run`"
            raise InputError(path, cause, f"line {lines[order[at]]}")
    return track.part(np.delete(np.arange(len(track)), repeats))


def _check_against_positions(track: Track, path: Path) -> None:
    """Speed and positions must tell of the same drive, or one is in another unit."""
    t, speed, place = track["t"], track["speed"], f"run {track.run!r}"
    if (speed > _RANGES["speed"][1]).any():
        at = int(np.nanargmax(speed))
        raise InputError(
            path, f"its position jumps at t = {t[at]:g}, which makes a speed of {speed[at]:.0f} m/s", place
        )
    stride = max(round(1 / np.median(np.diff(t))), 1) if len(t) > 1 else 1  # about a second, to see past jitter
    t, speed, x, y = (track[name][::stride] for name in ("t", "speed", "x", "y"))
    with np.errstate(all="ignore"):
        ratios = (np.hypot(np.diff(x), np.diff(y)) / np.diff(t) / speed[1:])[speed[1:] > 3]
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) >= 10 and not 0.6 < np.median(ratios) < 1.6:
        cause = f"its positions move {np.median(ratios):.2g} times as fast as its speed says; use metres and m/s"
        raise InputError(path, cause, place)


def write_tidy(tracks: Iterable[Track], path: Path, overwrite: bool = False) -> None:
    tracks = list(tracks)
    present = [name for name in NUMERIC_COLUMNS if name in ("t", "speed") or any(track.has(name) for track in tracks)]
    owner = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    table = pl.DataFrame(
        {name: pl.Series([getattr(track, name) for track in tracks], dtype=pl.String).gather(owner) for name in _NAMES}
        | {name: np.concatenate([np.zeros(0), *(track[name] for track in tracks)]) for name in present}
    )
    table = table.with_columns(pl.col(present).round(6).fill_nan(None))
    if "light_state" in present:
        states = pl.col("light_state").cast(pl.Int8).replace_strict(dict(enumerate(LIGHT_STATES)), default=None)
        table = table.with_columns(states)
    write_table(table, path, overwrite)


def write_table(table: pl.DataFrame, path: Path, overwrite: bool = False) -> None:
    """Write CSV in which text stays text: a leading apostrophe stops a spreadsheet from running it as a formula."""
    safe = table.with_columns(pl.col(pl.String).str.replace(f"^({_FORMULA_START})", "'$1"))
    write_whole(path, safe.write_csv(), overwrite)
