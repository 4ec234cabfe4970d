"""Measures how far a driver drifts around their agent, so that copies of it can drift as much."""

from collections.abc import Sequence

import numpy as np

from ..protocol.observation import STEP_S
from .closed_loop.course import Drive
from .closed_loop.episodes import following
from .closed_loop.own_drive import OwnDrive

LARGEST_SPREAD = 0.15  # more than this is the agent's misfit, and would make copies unsafe
LEAST_STEPS = 300
LAG_STEPS = 100  # at which the drift's persistence is measured
HASTE_TIME_S = (5.0, 120.0)
MAD_TO_SIGMA = 1.4826


def variability(drives: Sequence[Drive], own_drives: Sequence[OwnDrive]) -> dict[str, float]:
    """The habits `speed_spread`, `gap_spread` and `haste_time`, as far as the drives show them."""
    pairs = list(zip(drives, own_drives, strict=True))
    drifts = {
        "gap_spread": np.concatenate([_gap_drift(*pair) for pair in pairs]),
        "speed_spread": np.concatenate([_speed_drift(*pair) for pair in pairs]),
    }
    habits = {}
    for habit, drift in drifts.items():
        if np.isfinite(drift).sum() >= LEAST_STEPS:
            drift -= np.nanmedian(drift)
            spread = MAD_TO_SIGMA * float(np.nanmedian(np.abs(drift)))  # robust, as a wrong stop is no drift
            habits[habit] = round(min(spread, LARGEST_SPREAD), 3)
            habits |= _persistence(np.clip(drift, -3 * spread, 3 * spread))
    return habits


def _speed_drift(drive: Drive, own: OwnDrive) -> np.ndarray:
    """The driver's speed over the agent's, less 1, at each of the agent's steps of steady, free driving."""
    speed = own.track["speed"]
    steady = (np.abs(np.diff(speed, prepend=0)) < 0.2 * STEP_S) & (speed > 3) & (own.logged_step < 0)
    return np.where(
        steady, np.interp(own.position, drive.position, drive.track["speed"]) / np.maximum(speed, 3) - 1, np.nan
    )


def _gap_drift(drive: Drive, own: OwnDrive) -> np.ndarray:
    moving = (own.logged_step >= 0) & following(drive, own.logged_step) & (own.track["speed"] > 3)
    return np.where(moving, drive.track["lead_gap"][own.logged_step] / np.maximum(own.track["lead_gap"], 1) - 1, np.nan)


def _persistence(drift: np.ndarray) -> dict[str, float]:
    earlier, later = drift[:-LAG_STEPS], drift[LAG_STEPS:]
    both = np.isfinite(earlier + later)
    if both.sum() < LEAST_STEPS or not earlier[both].any():
        return {}
    kept = (earlier * later)[both].mean() / np.square(earlier[both]).mean()
    seconds = -LAG_STEPS * STEP_S / np.log(np.clip(kept, 0.01, 0.99))
    return {"haste_time": float(np.clip(round(seconds), *HASTE_TIME_S))}
