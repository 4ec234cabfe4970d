"""The tracks of the land vehicles in a capture of DIS traffic.

A receiver's picture jumps at each update. Here the next update is known, so each jump is spread over the time in
which it must have built up.
"""

from collections import Counter
from pathlib import Path

import numpy as np

from ...protocol.angles import wrapped
from ...protocol.dead_reckoning import velocities
from ...protocol.dis.entity_types import is_land_vehicle
from ...protocol.dis.ids import id_text
from ...protocol.dis.pdus import FROZEN
from ...protocol.dis.playback import WINDOW_STATES, Playback, step_after
from ...protocol.dis.reckoning import STATIC
from ...protocol.dis.states import is_wreck, markings
from ...protocol.dis.tracker import is_active
from ...protocol.errors import InputError
from ...protocol.observation import STEP_S
from .track import Track

JUMP_M = 10.0  # beyond what its change of velocity explains: it was moved, or updates were lost
FASTEST_M_S = 70.0  # of a vehicle that sends no velocity

_MISS = np.dtype([("place", "c16"), ("speed", "f8"), ("heading", "f8"), ("seconds", "f8"), ("power", "f8")])


def read_capture(path: Path) -> list[Track]:
    """A track for each land vehicle while it could drive, and another each time that it was moved."""
    playback = Playback(path)
    updates = playback.updates
    is_driving = is_land_vehicle(updates["entity_type"]) & is_active(updates) & ~is_wreck(updates)
    is_driving &= updates["appearance"] & FROZEN == 0
    is_bridged = is_driving & playback.is_followed & np.roll(is_driving, -1)
    misses = np.zeros(len(updates), _MISS)
    misses["seconds"] = misses["power"] = 1.0
    misses[is_bridged], is_jump = _misses(playback, np.flatnonzero(is_bridged))
    jumps = np.flatnonzero(is_bridged)[is_jump]
    misses[jumps], is_bridged[jumps] = (0, 0, 0, 1, 1), False
    # Where no next update confirms the reckoning, only the update itself is used, and only if it gives a velocity.
    firsts, ends = step_after(playback.times), step_after(playback.ends)
    counts = np.where(is_bridged, ends - firsts, np.minimum(ends - firsts, updates["algorithm"] > STATIC))

    rows = np.flatnonzero(is_driving & (counts > 0))
    if not len(rows):
        raise InputError(path, "has no land vehicle that is neither frozen nor a wreck")
    names, runs, tracks = _names(playback, rows), Counter[str](), []
    breaks = np.diff(playback.ids[rows]).astype(bool) | np.diff(np.searchsorted(jumps, rows)).astype(bool)
    for own in np.split(rows, np.flatnonzero(breaks) + 1):
        held = np.repeat(own, counts[own])  # the update of each sample
        steps = firsts[held] + np.arange(len(held)) - np.searchsorted(held, held)
        windows = [slice(start, start + WINDOW_STATES) for start in range(0, len(steps), WINDOW_STATES)]
        parts = [_samples(playback, misses, held[window], steps[window] * STEP_S) for window in windows]
        driver = names[int(playback.ids[own[0]])]
        runs[driver] += 1
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        tracks.append(Track(driver, path.stem + (f"-{runs[driver]}" if runs[driver] > 1 else ""), columns))
    return tracks


def _misses(playback: Playback, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the reckoning of each update was out when the next came, and whether no driving could explain it."""
    times = playback.times[rows + 1]
    reckoned, true = (playback.reckoned(each, times, most_slip_rad=0) for each in (rows, rows + 1))
    interval = np.maximum(times - playback.times[rows], 1e-3)
    misses = np.zeros(len(rows), _MISS)
    misses["place"] = true["x"] - reckoned["x"] + 1j * (true["y"] - reckoned["y"])
    misses["speed"] = true["speed"] - reckoned["speed"]
    misses["heading"] = wrapped(true["heading"] - reckoned["heading"])
    metres = np.abs(misses["place"]) + 1e-6
    swerve = np.abs(velocities(true) - velocities(reckoned)) + 1e-6  # m/s
    misses["seconds"] = np.minimum(np.maximum(2 * metres / swerve, STEP_S), interval)  # at a steady acceleration
    misses["power"] = (swerve * misses["seconds"] / metres).clip(1, 2)
    is_static = playback.updates["algorithm"][rows] <= STATIC
    return misses, ~(metres < JUMP_M + interval * np.where(is_static, FASTEST_M_S, swerve))


def _samples(playback: Playback, misses: np.ndarray, rows: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
    states, miss = playback.reckoned(rows, times, most_slip_rad=0), misses[rows]
    to_next = playback.times[(rows + 1).clip(max=len(misses) - 1)] - times
    share = (1 - to_next / miss["seconds"]).clip(0, 1)
    place = states["x"] + 1j * states["y"] + miss["place"] * share ** miss["power"]
    is_static = playback.updates["algorithm"][rows] <= STATIC
    speed = np.where(is_static, np.abs(miss["place"]) / miss["seconds"], states["speed"] + miss["speed"] * share)
    heading = wrapped(states["heading"] + miss["heading"] * share)
    return {"t": times, "x": place.real, "y": place.imag, "heading": heading, "speed": np.abs(speed)}


def _names(playback: Playback, rows: np.ndarray) -> dict[int, str]:
    """Each vehicle's marking, with its DIS numbers if that alone would not tell it from the others."""
    ids, firsts = np.unique(playback.ids[rows], return_index=True)
    marked = [marking.decode().strip() for marking in markings(playback.updates[rows[firsts]]).tolist()]
    counts = Counter(marked)
    return {
        entity: marking if marking and counts[marking] == 1 else f"{marking} {id_text(entity)}".strip()
        for entity, marking in zip(ids.tolist(), marked, strict=True)
    }
