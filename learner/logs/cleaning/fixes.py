"""Removes the positions and speeds that no vehicle could have had."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from ..resample import LONGEST_INTERVAL_S
from ..samples import SAME_DRIVE_S, Samples
from .order import Unusable

TOP_SPEED = 100.0  # m/s
POSITION = ("x", "y")
USUAL_HOLD_S = 3.0  # loggers that write more often than they get a fix repeat it for this long, or as they show
JUMP_M = 10.0  # a step that strays further from those around it is a jump, if neither noise nor braking explains it
JUMP_ACCELERATION = 4.0  # m/s^2
LONGEST_SPIKE_S, LONGEST_SPIKE_FIXES = 10.0, 3  # the fixes between two jumps are wrong if they last no longer than one
NEW_PLACE_M, NEW_PLACE_S = 50.0, 2.0  # a jump of this distance plus this much driving is to somewhere else
SPEED_NOISE = 3.0  # m/s
HARDEST_BRAKING = 15.0  # m/s^2
UNKNOWN_SPEED = -1  # as phones write it


def _held(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with a new fix, those that repeat the one before them, and which of the new ones each repeats."""
    rows, clock, places = samples.fixes()
    is_new = (np.diff(places, prepend=np.inf) != 0) | (np.diff(clock, prepend=-np.inf) >= SAME_DRIVE_S)
    return rows[is_new], rows[~is_new], (np.cumsum(is_new) - 1)[~is_new]


def _apart(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """The distance from each of some rows to the next of them, if that is the same vehicle's, or else 0."""
    metres = np.hypot(np.diff(samples["x"][rows]), np.diff(samples["y"][rows]))
    return np.r_[metres * (np.diff(samples.owner[rows]) == 0), 0]


def forget_held_fixes(samples: Samples) -> None:
    new, rows, fix = _held(samples)
    if not len(rows):
        return
    lasts = np.diff(samples.clock[new], append=np.inf)
    moved = lasts[_apart(samples, new) > 0]
    longest = np.clip(2 * np.median(moved), USUAL_HOLD_S, LONGEST_INTERVAL_S) if len(moved) > 2 else USUAL_HOLD_S
    last = np.diff(fix, append=-1) != 0
    ends = last & (lasts[fix] >= SAME_DRIVE_S)  # with its drive, and not with another fix
    lasts[fix[ends]] = samples.clock[rows[ends]] - samples.clock[new[fix[ends]]]
    samples.blank(rows[lasts[fix] <= longest], POSITION)


def forget_lost_fixes(samples: Samples) -> None:
    """In a tunnel, some loggers repeat the last fix or write none, with its speed or with a speed of zero."""
    new, rows, fix = _held(samples)
    speed, t = samples["speed"], samples["t"]
    if len(rows) and len(new) > 1:
        since = np.maximum(np.r_[t[new[1:]] - t[new[1:] - 1], 0], np.median(np.diff(t[new])))
        leaps = _apart(samples, new) > NEW_PLACE_M + JUMP_ACCELERATION * since**2 / 2  # as nothing does from rest
        is_lost = (speed[rows] > SPEED_NOISE) | leaps[fix]
        rows, fix = rows[is_lost], fix[is_lost]
        changes = np.bincount(fix, speed[rows] != speed[rows - 1])
        samples.blank(rows, POSITION, "positions without a fix")
        samples.blank(rows[changes[fix] == 0], ("speed",))
    placed = samples.fixes()[0]
    if len(placed) > 1 and len(rows := np.flatnonzero(np.isnan(samples["x"][placed[0] :])) + placed[0]):
        gap = np.searchsorted(placed, rows) - 1
        is_stuck = (np.bincount(gap, speed[rows] > 0, len(placed)) == 0) & (_apart(samples, placed) > NEW_PLACE_M)
        samples.blank(rows[is_stuck[gap]], ("speed",), "speeds stuck at zero")


def remove_spikes(samples: Samples) -> None:
    """A short excursion is dropped. A jump that does not come back begins another drive."""
    rows, clock, places = samples.fixes()
    if len(rows) < 4 or not (jumps := _jumps(clock, places)[0]).any():
        return
    ends = np.flatnonzero(jumps | (np.diff(clock) >= SAME_DRIVE_S))
    first, last = np.r_[0, ends + 1], np.r_[ends, len(rows) - 1]
    jumped_to, jumped_from = np.r_[False, jumps[ends]], np.r_[jumps[ends], False]
    few = last - first < LONGEST_SPIKE_FIXES
    brief = clock[last] - clock[first] < LONGEST_SPIKE_S
    wrong = ((jumped_to | jumped_from) & few) | (jumped_to & jumped_from & brief)
    samples.blank(rows[np.repeat(wrong, last - first + 1)], POSITION, "position spikes")
    rows, clock, places = samples.fixes()
    if len(rows) > 1:
        samples.split(rows[1:][_jumps(clock, places)[1]])


def _jumps(clock: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which steps are jumps, and which of those are too long to be a receiver's correction."""
    seconds, steps = np.diff(clock), np.diff(places)
    within = seconds < SAME_DRIVE_S
    velocity = np.where(within, steps / seconds, 0)
    east, north = (median_filter(axis, 5, mode="mirror") for axis in (np.real(velocity), np.imag(velocity)))
    stray = np.hypot(np.real(steps) - east * seconds, np.imag(steps) - north * seconds) * within
    noise = 5 * np.quantile(stray[:: len(stray) // 100_000 + 1], 0.6)
    room = max(JUMP_M, noise) + JUMP_ACCELERATION * seconds * maximum_filter1d(seconds * within, 5)
    too_fast = within & (np.abs(steps) > 1.5 * TOP_SPEED * seconds + NEW_PLACE_M)
    jumps = (stray > room) | too_fast
    return jumps, too_fast | (jumps & (stray > NEW_PLACE_M + NEW_PLACE_S * np.hypot(east, north)))


def remove_absurd_speeds(samples: Samples, unit_is_checked: bool) -> None:
    """Reversing counts as driving."""
    if "speed" not in samples.columns:
        return
    speed = samples["speed"]
    samples.blank(speed == UNKNOWN_SPEED, ("speed",))
    rows = np.flatnonzero(np.isfinite(np.abs(speed, out=speed)))
    known, seconds = speed[rows], np.diff(samples.clock[rows], prepend=-np.inf, append=np.inf)
    usual = median_filter(known, 5, mode="mirror")
    if not unit_is_checked and ((usual > TOP_SPEED) & (usual < 4 * TOP_SPEED)).any():
        row = rows[np.flatnonzero(known > TOP_SPEED)[0]]
        cause = f"a speed of {speed[row]:g} m/s at t = {samples['t'][row]:g} is over the limit of {TOP_SPEED:g}"
        raise Unusable(f"{cause}; if its speeds are in another unit, pass it, as in --unit speed=km/h")
    room = SPEED_NOISE + HARDEST_BRAKING * np.maximum(seconds[1:], seconds[:-1])
    is_absurd = (known > TOP_SPEED) | (np.abs(known - usual) > room) | _stuck(known, seconds)
    samples.blank(rows[is_absurd], ("speed",), "absurd speeds")


def _stuck(speed: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Which speeds repeat one that was leapt to and back from, as the 255 km/h or the 0 of a silent OBD adapter are."""
    first = np.flatnonzero(np.diff(speed, prepend=np.inf))
    change = np.diff(speed[first], prepend=speed[:1])
    leap = np.sign(change) * (np.abs(change) > SPEED_NOISE + HARDEST_BRAKING * np.maximum(seconds[first], 1))
    return np.repeat(leap * np.roll(leap, -1) < 0, np.diff(first, append=len(speed)))
