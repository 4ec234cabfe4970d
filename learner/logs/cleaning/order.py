"""Puts each vehicle's rows in time order, one for each time."""

import numpy as np
import polars as pl
from scipy.ndimage import median_filter

from ..resample import LONGEST_INTERVAL_S
from ..samples import APART_S, Samples

SHUFFLED_SHARE = 0.1  # with more steps backwards than this, the rows are in no order and the clock is not at fault
RESTART_S = 1.0
WIDEST_TICK, MOST_BACKWARD = 1.4, 0.25  # of a step: how far one vehicle's rows of one time may spread, and backwards
FIRST_ROWS, MOST_IN_TURN, APART_M = 10_000, 4, 5.0  # where to look for how many vehicles that take turns, how far apart

_NAME_THEM = "name them with --column driver=NAME"


class Unusable(ValueError):
    """Why a file's samples are no drive."""


def put_in_order(samples: Samples) -> None:
    """A clock that goes back and runs on from there begins another drive. A stray time is sorted into its place."""
    samples.drop(np.isnan(samples["t"]), "rows without a time")
    if (np.diff(samples.owner) < 0).any():
        samples.take(np.argsort(samples.owner, kind="stable"))
    if not (np.diff(samples["t"]) <= 0)[np.diff(samples.owner) == 0].any():
        return
    rows = pl.DataFrame(samples.columns | {"owner": samples.owner}).hash_rows()
    samples.drop(~rows.is_first_distinct().to_numpy(), "repeated rows")
    steps, same = np.diff(samples["t"]), np.diff(samples.owner) == 0
    backward, begins = same & (steps < 0), ~same
    if backward.any():
        if backward.sum() < SHUFFLED_SHARE * same.sum():
            begins |= (steps < -RESTART_S) & (np.diff(median_filter(samples["t"], 5, mode="nearest")) < 0)
        samples.take(np.lexsort((samples["t"], np.r_[0, np.cumsum(begins)])))
    repeats = np.r_[False, (np.diff(samples["t"]) == 0) & ~begins]
    if repeats.mean() > 1 / 4:
        _check_repeats(samples, repeats)
    samples.drop(repeats, "rows with a repeated time")


def _check_repeats(samples: Samples, repeats: np.ndarray) -> None:
    """One vehicle under a coarse clock changes less within a tick than from one tick to the next, and the same way."""
    steps = np.diff(samples["t"][~repeats])
    if not len(steps):
        raise Unusable("all its rows have one time; a spreadsheet may have rounded the times when it saved the file")
    if np.median(steps) == 60:
        raise Unusable("its times have no seconds; a spreadsheet may have hidden them when it saved the file")
    moving = [name for name in samples.columns if name in ("x", "y", "latitude", "longitude")]
    first = np.flatnonzero(~repeats)
    first, following = (rows[np.diff(samples.owner[first]) == 0] for rows in (first[:-1], first[1:]))
    values = np.array([samples[name] for name in moving or filter(str.isdigit, samples.columns)])
    step, spread = (values[:, rows] - values[:, first] for rows in (following, following - 1))
    step, spread = np.nan_to_num([step, spread]) * np.isfinite(step + spread)
    whole = (step**2).sum()
    if (spread**2).sum() > WIDEST_TICK**2 * whole or (moving and (spread * step).sum() < -MOST_BACKWARD * whole):
        raise Unusable(f"several vehicles share its times, such as {samples['t'][repeats.argmax()]:g}; {_NAME_THEM}")


def check_one_vehicle(samples: Samples) -> None:
    """The rows of vehicles that take turns are nearer to a later row than to the next, which noise never makes them."""
    places = (samples["x"][:FIRST_ROWS] + 1j * samples["y"][:FIRST_ROWS])[samples.owner[:FIRST_ROWS] == 0]
    if len(places := places[np.isfinite(places)]) > 10 * MOST_IN_TURN:
        step, *later = (np.median(np.abs(places[by:] - places[:-by])) for by in range(1, MOST_IN_TURN + 1))
        if step > max(1.5 * min(later), APART_M):
            raise Unusable(f"its rows leap to and fro by {step:.0f} m, as those of several vehicles do; {_NAME_THEM}")


def start_clock(samples: Samples) -> None:
    steps = np.diff(samples["t"])
    same_drive = (np.diff(samples.owner) == 0) & (steps > 0)
    if not same_drive.any():
        raise Unusable("no vehicle has two rows with different times, so there is no drive")
    if steps[same_drive].min() > LONGEST_INTERVAL_S:
        cause = (
            f"its rows are {np.median(steps[same_drive]):g} s apart, and over {LONGEST_INTERVAL_S:g} s shows no driving"
        )
        raise Unusable(f"{cause}; if its times are not seconds, pass --unit t=ms")
    samples.clock = np.r_[0, np.cumsum(np.where(same_drive, np.clip(steps, 1e-6, APART_S), APART_S))]
