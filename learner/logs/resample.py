"""Brings a track to the agents' 10 Hz."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...protocol.angles import wrapped
from ...protocol.observation import COLUMNS, STEP_S
from .track import ROAD_COLUMNS, Track

LONGEST_BRIDGE_S = 1.5  # a dropout longer than this, and than three of the logger's usual intervals, splits a track
LONGEST_INTERVAL_S = 30.0  # and so does any longer interval in which the vehicle moved
LONGEST_STOP_S = 300.0  # a vehicle that stands for longer is parked
MOVING = 3.0  # m/s: faster than a walk
SAME_PLACE_M = 20.0
CURVED_ABOVE_S = 0.3  # positions further apart in time are joined by curves

_HELD = ("speed_limit", "light_state", "turn_angle", "segment_heading", "next_heading")  # never interpolated
_SIGHTED = ("light_distance", "turn_distance", "lead_gap", "waypoint_distance")  # jump when their object changes
_JUMP_M = 5.0
_LONGEST_HOLE_STEPS = 10  # a column that is empty for longer had none in sight


def dropouts(
    t: np.ndarray, speed: np.ndarray, metres: np.ndarray | float = np.nan, bridge_stops: bool = True
) -> np.ndarray:
    """Which intervals hide driving, given the distance across each where it is known.

    Some loggers write a point only when the course changes, so the usual interval is one of their longer ones.
    """
    seconds, fastest = np.diff(t), np.maximum(speed[1:], speed[:-1])
    moving = np.fmax(fastest, metres / seconds) > MOVING
    usual = seconds[moving & (seconds <= LONGEST_INTERVAL_S)]
    usual = np.quantile(usual, 0.9, method="lower") if len(usual) else seconds.min(initial=np.inf)
    stood = ~moving & (np.fmax(fastest * seconds, metres) < SAME_PLACE_M) & (seconds <= LONGEST_STOP_S)
    return (seconds > np.clip(3 * usual, LONGEST_BRIDGE_S, LONGEST_INTERVAL_S) + 1e-6) & ~(stood & bridge_stops)


def at_agent_rate(track: Track) -> list[Track]:
    """The track sampled at the agents' 10 Hz, in pieces where it has dropouts: no driving is invented."""
    track = track.part(np.isfinite(track["speed"]))
    if len(track) < 2:
        return []
    metres = np.hypot(np.diff(track["x"]), np.diff(track["y"]))
    # What lights and leaders did meanwhile is unknown.
    lost = dropouts(track["t"], track["speed"], metres, bridge_stops=not any(map(track.has, ROAD_COLUMNS)))
    bounds = [0, *(np.flatnonzero(lost) + 1), len(track)]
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
            change = wrapped(change)
        columns[name] = first if name in _HELD else np.where(np.isnan(change), first, first + change * share)
        if name in _SIGHTED:
            closing = track["speed"][before] - (np.nan_to_num(track["lead_speed"][before]) if name == "lead_gap" else 0)
            same_object = np.abs(change + closing * (t[after] - t[before])) < _JUMP_M
            reckoned = first - closing * since
            columns[name] = np.where(same_object, columns[name], np.where(reckoned >= 0, reckoned, np.nan))
    if np.median(np.diff(t)) > CURVED_ABOVE_S and len(t) > 2 and np.isfinite(track["x"] + track["y"]).all():
        from scipy.interpolate import Akima1DInterpolator  # it takes long to import

        curve = Akima1DInterpolator(t, np.c_[track["x"], track["y"]], method="makima", extrapolate=True)
        columns["x"], columns["y"] = curve(grid).T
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
            guesses = values[before] if name in _HELD else np.interp(holes, known, values[known])
            columns[name] = values.copy()
            columns[name][holes[fills]] = guesses[fills]
    return replace(track, columns=columns)
