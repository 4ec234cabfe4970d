"""Smooths positions as much as their noise calls for, and takes a speed from them."""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

from ..samples import SAME_DRIVE_S

TICK_S = 0.1  # fixes closer in time are averaged first
AGILITY = 1.0  # m^2/s^3: the spectral density of a vehicle's acceleration
CORRECTION_S = 2.0  # a bump in speed that lasts under half of this is a receiver correcting its fix
MOST_NOISE_SAMPLES = 200_000
BLOCK_FIXES, MARGIN_FIXES = 50_000, 2000  # even at 100 m of noise, a fix has no effect beyond the margin


def thinned(clock: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = np.flatnonzero(np.diff(np.floor(clock / TICK_S + 0.5), prepend=-1))
    if len(first) == len(clock):
        return clock, places
    counts = np.diff(first, append=len(clock))
    return np.add.reduceat(clock, first) / counts, np.add.reduceat(places, first) / counts


def noise_in(clock: np.ndarray, places: np.ndarray) -> float:
    """The error of a fix along one axis, in metres, from what a steady acceleration leaves unexplained in four."""
    first = np.arange(0, max(len(clock) - 3, 0), len(clock) // MOST_NOISE_SAMPLES + 1)
    span = clock[first + 3] - clock[first]
    usable = (span < SAME_DRIVE_S) & (places[first + 3] != places[first])
    if usable.sum() < 8:
        return 0.0
    # Over longer steps, what is left is the driving.
    four = first[usable & (span <= 1.5 * np.median(span[usable]))][:, None] + np.arange(4)
    weights = 1 / (clock[four][:, :, None] - clock[four][:, None, :] + np.eye(4)).prod(axis=2)
    left = np.abs((weights * (places[four] - places[four[:, :1]])).sum(axis=1)) / np.linalg.norm(weights, axis=1)
    return float(np.sqrt(np.mean(np.minimum(left, np.quantile(left, 0.99)) ** 2) / 2))


def smoothed(clock: np.ndarray, places: np.ndarray, noise_m: float) -> np.ndarray:
    """The likeliest path of a vehicle with random acceleration, as a Kalman smoother would give it."""
    if len(clock) < 3:
        return places
    path = np.empty_like(places)
    for start in range(0, len(clock), BLOCK_FIXES):  # in blocks, since solving takes twenty numbers a fix
        wider = slice(first := max(start - MARGIN_FIXES, 0), start + BLOCK_FIXES + MARGIN_FIXES)
        path[start : start + BLOCK_FIXES] = _solved(clock[wider], places[wider], noise_m)[start - first :][:BLOCK_FIXES]
    return path


def _solved(clock: np.ndarray, places: np.ndarray, noise_m: float) -> np.ndarray:
    seconds = np.maximum(np.diff(clock), 1e-3)
    before, after = 1 / seconds[:-1], 1 / seconds[1:]
    span = seconds[:-1] + seconds[1:]
    stiffness = np.where(span < SAME_DRIVE_S, noise_m**2 / AGILITY * 2 / span, 0)
    change = (before, -before - after, after)  # of velocity, by three places in a row
    bands, pull = np.zeros((3, len(clock))), np.zeros(len(clock), complex)
    bands[0] = 1
    bend = stiffness * np.diff(np.diff(places) / seconds)
    for row in range(3):
        rows = slice(row, len(clock) - 2 + row)
        pull[rows] += change[row] * bend
        for column in range(row, 3):
            bands[column - row, rows] += stiffness * change[row] * change[column]
    # Solving for the small correction keeps its precision far from the origin.
    correction = solveh_banded(bands, pull.view(float).reshape(-1, 2), overwrite_ab=True, lower=True)
    return places - (correction[:, 0] + 1j * correction[:, 1])


def speed_along(clock: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The speed at each fix, leaning to the shorter of the steps on either side."""
    seconds = np.diff(clock)
    weights = np.where(seconds < SAME_DRIVE_S, 1 / seconds, 0)
    paces = np.abs(np.diff(places)) * weights**2
    with np.errstate(invalid="ignore"):
        return (np.r_[0, paces] + np.r_[paces, 0]) / (np.r_[0, weights] + np.r_[weights, 0])


def without_corrections(clock: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """A running median, which leaves steady braking as it is. It changes nothing at 1 Hz."""
    reach = int(CORRECTION_S / 2 / np.median(np.diff(clock)) - 0.01) if len(clock) > 1 else 0
    steadied = median_filter(np.nan_to_num(speed), 2 * reach + 1, mode="nearest")
    apart = np.pad(clock, reach, "edge")
    return np.where(apart[2 * reach :] - apart[: len(clock)] < 2 * CORRECTION_S, steadied, speed)
