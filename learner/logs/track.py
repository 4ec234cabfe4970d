"""A track: one drive of one vehicle, as columns."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ...protocol.observation import COLUMNS, STEP_S

NUMERIC_COLUMNS = ("t", "x", "y", *COLUMNS)
SIMULATED_MARK = " (scripted stand-in)"  # ends the name of a driver who is no person, so that it survives in CSV

LONGEST_BRIDGE_S = 1.5  # a dropout longer than this, and than three usual intervals, splits a track
LONGEST_INTERVAL_S = 10.0  # and so does any interval longer than this

_HELD = ("speed_limit", "light_state", "turn_angle", "segment_heading", "next_heading")  # never interpolated
_SIGHTED = ("light_distance", "turn_distance", "lead_gap", "waypoint_distance")  # jump when their object changes
_JUMP_M = 5.0
_LONGEST_HOLE_STEPS = 10  # a column that is empty for longer had none in sight


@dataclass(frozen=True)
class Track:
    """Columns are float64 and named as in a tidy log, with NaN for an empty cell and light states as their codes."""

    driver: str
    run: str
    columns: dict[str, np.ndarray]
    operated: bool = True  # False for the other vehicles of a recording

    def __len__(self) -> int:
        return len(self.columns["t"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    @property
    def simulated(self) -> bool:
        return self.driver.endswith(SIMULATED_MARK) or not self.operated

    def has(self, name: str) -> bool:
        return name in self.columns and bool(np.isfinite(self.columns[name]).any())

    def part(self, samples: slice | np.ndarray) -> Self:
        return replace(self, columns={name: values[samples] for name, values in self.columns.items()})

    def observations(self) -> np.ndarray:
        """The observation columns as float32 [len(COLUMNS), samples]."""
        return np.array([self[name] for name in COLUMNS], np.float32)

    def travelled(self) -> np.ndarray:
        """Metres driven by each sample."""
        speed = self["speed"]
        return np.r_[0.0, np.cumsum((speed[1:] + speed[:-1]) / 2 * np.diff(self["t"]))]


def with_speed(track: Track) -> Track:
    """The track, with speed taken from its positions where it has none."""
    placed = np.isfinite(track["x"]) & np.isfinite(track["y"])
    missing = np.isnan(track["speed"])
    if not missing.any() or placed.sum() < 2:
        return track
    t = track["t"][placed]
    speed = np.full(len(track), np.nan)
    speed[placed] = np.hypot(np.gradient(track["x"][placed], t), np.gradient(track["y"][placed], t))
    return replace(track, columns=track.columns | {"speed": np.where(missing, speed, track["speed"])})


def at_agent_rate(track: Track) -> list[Track]:
    """The track sampled at the agents' 10 Hz, in pieces where it has dropouts: no driving is invented."""
    track = track.part(np.isfinite(track["speed"]))
    if len(track) < 2:
        return []
    intervals = np.diff(track["t"])
    longest = min(max(LONGEST_BRIDGE_S, 3 * float(np.median(intervals))), LONGEST_INTERVAL_S)
    bounds = [0, *(np.flatnonzero(intervals > longest + 1e-6) + 1), len(track)]
    pieces = [_resample(track.part(slice(a, b))) for a, b in pairwise(bounds) if b - a > 1]
    pieces = [_without_holes(piece) for piece in pieces if len(piece) > 1]
    if len(pieces) == 1:
        return pieces
    return [replace(piece, run=f"{track.run}.{number}") for number, piece in enumerate(pieces, 1)]


def _resample(track: Track) -> Track:
    t = track["t"]
    grid = t[0] + np.arange(int((t[-1] - t[0]) / STEP_S + 1e-3) + 1) * STEP_S
    if len(grid) == len(t) and np.abs(grid - t).max() < 1e-3:
        return replace(track, columns=track.columns | {"t": grid})
    before = np.searchsorted(t, grid + 1e-4) - 1
    after = np.minimum(before + 1, len(t) - 1)
    since = grid - t[before]
    share = since / np.maximum(t[after] - t[before], 1e-9)
    columns = {}
    for name, values in track.columns.items():
        first, change = values[before], values[after] - values[before]
        if name == "heading":
            change = (change + np.pi) % (2 * np.pi) - np.pi
        columns[name] = first if name in _HELD else np.where(np.isnan(change), first, first + change * share)
        if name in _SIGHTED:
            closing = track["speed"][before] - (np.nan_to_num(track["lead_speed"][before]) if name == "lead_gap" else 0)
            same_object = np.abs(change + closing * (t[after] - t[before])) < _JUMP_M
            reckoned = first - closing * since
            columns[name] = np.where(same_object, columns[name], np.where(reckoned >= 0, reckoned, np.nan))
    return replace(track, columns=columns | {"t": grid})


def _without_holes(track: Track) -> Track:
    """Fills in the moments for which a sensor lost what it was seeing. A limit of 0 is how loggers say "unknown"."""
    columns, position = dict(track.columns), track.travelled()
    if "speed_limit" in columns:
        columns["speed_limit"] = np.where(columns["speed_limit"] > 0, columns["speed_limit"], np.nan)
    for name in [name for name in COLUMNS if name in columns and name != "heading"]:
        values = columns[name]
        known = np.flatnonzero(np.isfinite(values))
        holes = np.flatnonzero(np.isnan(values[known[0] : known[-1]])) + known[0] if len(known) else known
        later = np.searchsorted(known, holes)
        before, after = known[later - 1], known[later]
        fills = after - before <= _LONGEST_HOLE_STEPS + 1
        if name in _SIGHTED:
            driven = 0 if name == "lead_gap" else position[after] - position[before]
            fills &= np.abs(values[after] - values[before] + driven) < _JUMP_M
        if fills.any():
            columns[name] = values.copy()
            columns[name][holes[fills]] = (values[before] if name in _HELD else np.interp(holes, known, values[known]))[
                fills
            ]
    return replace(track, columns=columns)
