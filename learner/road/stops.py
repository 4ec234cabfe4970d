"""The places where a driver stopped, as lights that are red until the driver moves off."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...protocol.observation import GREEN, RED, STEP_S
from ..logs.track import Track, spells
from .curves import next_in_sight

STANDING = 0.5  # m/s
ROLLING = 4.0  # m/s: few people halt at a stop sign, but they get slower than this
ROLLING_DROP = 2.0  # and at least this many times slower than in the seconds before and after
ROLLING_WITHIN_S = 10.0
TURN_EXPLAINS_M, TURN_EXPLAINS_RAD = 6.0, 1.0  # slowest this near the middle of so sharp a turn, they only turned
ONE_QUEUE_M = 25.0  # stops nearer than this are one, at the last of them
SHORT_OF_LINE_M = 2.0
REACTION_S = 0.8  # from green to moving off
QUEUE_M = 60.0  # a stop this near before a signal of the map is for that signal


class Stop(NamedTuple):
    line_m: float
    green_step: int


def stops_of(track: Track) -> list[Stop]:
    speed, travelled = track["speed"], track.travelled()
    around, found = round(ROLLING_WITHIN_S / STEP_S), []
    is_sharp = (track["turn_distance"] < 3) & (np.abs(track["turn_angle"]) > TURN_EXPLAINS_RAD)
    turns = np.sort((travelled + track["turn_distance"])[is_sharp])
    for start, stop in spells(speed < ROLLING).tolist():
        if len(halts := spells(speed[start:stop] < STANDING)):
            found += (start + halts[:, 1] - 1).tolist()
            continue
        slowest = start + int(np.median(np.flatnonzero(speed[start:stop] <= 1.02 * speed[start:stop].min())))
        before, after = speed[max(slowest - around, 0) : slowest + 1], speed[slowest : slowest + around]
        is_turning = np.ptp(np.searchsorted(turns, travelled[slowest] + np.array([-1, 1]) * TURN_EXPLAINS_M)) > 0
        if min(before.max(), after.max()) > ROLLING_DROP * speed[slowest] and not is_turning:
            found.append(slowest)
    leaves = np.array(found, int)
    leaves = leaves[np.diff(travelled[leaves], append=np.inf) > ONE_QUEUE_M]
    green = np.where(leaves == len(track) - 1, len(track), leaves - round(REACTION_S / STEP_S))
    return list(map(Stop, (travelled[leaves] + SHORT_OF_LINE_M).tolist(), green.tolist()))


def at_signals(stops: Sequence[Stop], lines: np.ndarray) -> list[Stop]:
    """A map's signals, green unless the driver stopped for them, and the stops that they do not explain."""
    green = dict.fromkeys(lines.tolist(), 0)
    for stop in stops:
        ahead = lines[(lines > stop.line_m - ONE_QUEUE_M / 2) & (lines < stop.line_m + QUEUE_M)]
        if len(ahead):  # a fix may be some metres off, but the driver stood before the line
            green.pop(ahead[0], None)
        line = max(float(ahead[0]), stop.line_m) if len(ahead) else stop.line_m
        green[line] = stop.green_step
    return sorted(map(Stop, green, green.values()))


def light_columns(stops: Sequence[Stop], travelled: np.ndarray) -> dict[str, np.ndarray]:
    lines, green_steps = np.array(stops, float).reshape(-1, 2).T
    distance, which = next_in_sight(lines, travelled)
    state = np.where(np.arange(len(travelled)) < np.r_[green_steps, 0][which], RED, GREEN)
    return {"light_distance": distance, "light_state": np.where(which >= 0, state, np.nan)}
