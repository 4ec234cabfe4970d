"""Puts each vehicle's rows in time order, one for each time."""

import numpy as np
import polars as pl
from scipy.ndimage import median_filter

from ..resample import LONGEST_INTERVAL_S
from ..samples import APART_S, Samples

SHUFFLED_SHARE = 0.1  # with more steps backwards than this, the rows are in no order and the clock is not at fault
RESTART_S = 1.0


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
    """One vehicle under a coarse clock changes less within a tick than from one tick to the next."""
    steps = np.diff(samples["t"][~repeats])
    if len(steps) and np.median(steps) == 60:
        raise Unusable("its times have no seconds; a spreadsheet may have hidden them when it saved the file")
    moving = [name for name in samples.columns if name in ("x", "y", "latitude", "longitude")]
    within = between = 0.0
    for name in moving or [name for name in samples.columns if name.isdigit()]:
        within += np.nan_to_num(np.abs(np.diff(samples[name])))[repeats[1:]].mean()
        between += np.nan_to_num(np.abs(np.diff(samples[name][~repeats]))).sum() / max(len(steps), 1)
    if within > 1.5 * between:
        at = samples["t"][repeats.argmax()]
        raise Unusable(f"several vehicles share its times, such as {at:g}; name them with --column driver=NAME")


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
