"""Speed limits in long sections, from how fast the driver went where nothing else held them back.

A section has to earn its place against a driver's ordinary drift, so the limits keep what the road is like and leave
the speed trace for the agent to explain.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...protocol.jit import kernel
from ...protocol.observation import RED, STEP_S
from ..logs.track import Track
from .curves import CURVE_M

CELL_M = 25.0
LEAST_CELLS = 21  # 500 m, and room for an odometer's error
LIMIT_STEP = 2 / 3.6  # m/s
LOWEST_LIMIT = 10 / 3.6
# Mallows's price for one more section: twice the variance of a drift of 5 km/h, times the 800 m for which it lasts.
SECTION_COST = 2 * (5 / 3.6) ** 2 * 800  # m^3/s^2
RESPONSE_S = 4.0  # a driver reaches the speed of a new limit about this long after the sign
FELT_SIDEWAYS = 1.0  # m/s^2: a curve that pulls less holds nobody back
PULLING_AWAY = 0.25  # m/s^2, over PULLING_AWAY_S
PULLING_AWAY_S = 4.0
HELD_WEIGHT = 0.03  # of driving under the limit where something else explains it


def limits_of(track: Track) -> np.ndarray:
    """The limit at each step of a track that has its lights and turns."""
    speed, travelled = track["speed"], track.travelled()
    cells = max(int(travelled[-1] / CELL_M), 1)
    steps = np.searchsorted(travelled, (np.arange(cells) + 0.5) * CELL_M).clip(max=len(track) - 1)
    later = np.minimum(steps + round(RESPONSE_S / STEP_S), len(track) - 1)
    held = _held_back(track)
    weights = np.where(held[steps] | held[later], HELD_WEIGHT, 1.0)
    levels = np.arange(LOWEST_LIMIT, max(speed.max(), LOWEST_LIMIT) + LIMIT_STEP, LIMIT_STEP)
    limits = _best_sections(speed[later], weights, levels, min(LEAST_CELLS, cells), SECTION_COST / CELL_M)
    return limits[np.minimum(travelled / CELL_M, cells - 1).astype(int)]


def _held_back(track: Track) -> np.ndarray:
    """The steps with a red light or a felt curve in sight, and those of pulling away from one or from the start."""
    speed, steps = track["speed"], np.arange(len(track))
    held = (track["light_state"] == RED) | (speed**2 * np.abs(track["turn_angle"]) / CURVE_M > FELT_SIDEWAYS)
    held |= np.abs(track["turn_angle"]) > np.pi / 4
    window = round(PULLING_AWAY_S / STEP_S)
    gaining = uniform_filter1d(np.gradient(speed, STEP_S), window, mode="nearest") > PULLING_AWAY
    last_held = np.maximum.accumulate(np.where(held, steps, 0))
    last_steady = np.maximum.accumulate(np.where(gaining, 0, steps))
    return last_steady <= last_held + window


@kernel
def _best_sections(speeds: np.ndarray, weights: np.ndarray, levels: np.ndarray, least: int, price: float) -> np.ndarray:
    """The level of each cell with the least squared error plus `price` a section, by dynamic programming."""
    cells = len(speeds)
    best, begins, level_of = np.full(cells + 1, np.inf), np.zeros(cells + 1, np.int64), np.zeros(cells + 1)
    best[0] = 0.0
    for_level = np.full(len(levels), np.inf)  # the best so far that ends in a long enough section of each level
    began, recent = np.zeros(len(levels), np.int64), np.zeros((len(levels), least))
    window = np.zeros(len(levels))  # the sum of each row of `recent`
    for cell in range(cells):
        for at in range(len(levels)):
            error = levels[at] - speeds[cell]
            cost = error * error * (weights[cell] if error > 0 else 1.0)
            window[at] += cost - recent[at, cell % least]
            recent[at, cell % least] = cost
            for_level[at] += cost
            first = cell + 1 - least
            if first >= 0 and best[first] + price + window[at] < for_level[at]:
                for_level[at], began[at] = best[first] + price + window[at], first
            if for_level[at] < best[cell + 1]:
                best[cell + 1], begins[cell + 1], level_of[cell + 1] = for_level[at], began[at], levels[at]
    limits, end = np.zeros(cells), cells
    for cell in range(cells - 1, -1, -1):
        end = cell + 1 if cell < begins[end] else end
        limits[cell] = level_of[end]
    return limits
