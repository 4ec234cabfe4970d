"""Gives every row a speed and a place, splits drives at dropouts, and cuts out what is not driving."""

import numpy as np

from ..resample import LONGEST_STOP_S, dropouts
from ..samples import APART_S, SAME_DRIVE_S, Samples
from ..track import spells
from .fixes import POSITION, TOP_SPEED
from .order import Unusable
from .smoothing import noise_in, smoothed, speed_along, thinned, without_corrections

NOISY_M = 0.1  # positions that are better than this, and come with a speed, stay as they are
STANDING, CREEPING, SURELY_MOVING = 0.4, 1.5, 5.0  # m/s
DRIFT_M, DRIFT_S = 6.0, 20.0  # a vehicle that gets no further in this time stands, whatever its fixes do
IDLE_GAP_S = 3.0  # many loggers write nothing while standing
WALKING = 2.8  # m/s, at most
LEAST_DRIVE_M = 60.0  # above that speed, on end
LEAST_WALK_S = 60.0
MARGIN_S = 4.0  # of a slow stretch are the end of one drive or the start of the next


def complete(samples: Samples, is_sensed: bool) -> None:
    """Fills each short hole in speeds or positions from its own column, and a longer one in speeds from positions.

    Only what a receiver sensed is smoothed, and not what a world or a simulator knew.
    """
    derived = _fill_positions(samples, is_sensed)
    _fill_holes(samples, "speed")
    samples.columns["speed"] = np.where(np.isnan(samples["speed"]), derived, samples["speed"])
    samples.drop(~(samples["speed"] <= TOP_SPEED), "rows with no speed or position")
    if len(samples) < 2:
        raise Unusable("no two rows have a speed, or positions to take one from")
    speed, seconds, metres = samples["speed"], np.diff(samples.clock), samples.steps()
    if is_sensed:
        creeps = np.maximum(speed[1:], speed[:-1]) < np.where(np.isnan(metres), 2 * STANDING, WALKING)
        idle = (seconds > IDLE_GAP_S) & (seconds < SAME_DRIVE_S) & creeps & ~(metres > STANDING * seconds)
        speed[np.r_[idle, False] | np.r_[False, idle]] = 0
    lost = dropouts(samples.clock, speed, metres, bridge_stops=is_sensed) & (seconds < SAME_DRIVE_S)
    samples.split(np.flatnonzero(lost) + 1)
    samples.dropouts += int(lost.sum())


def _bridged(clock: np.ndarray, known: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Which rows lie at or between known ones with no dropout between them."""
    after = np.searchsorted(known, clock)
    return ~np.r_[True, lost, True][after] | (known[np.minimum(after, len(known) - 1)] == clock)


def _fill_holes(samples: Samples, name: str) -> None:
    values = samples[name]
    known = np.isfinite(values)
    if 1 < known.sum() < len(known):
        clock, holes = samples.clock[known], np.flatnonzero(~known)
        holes = holes[_bridged(samples.clock[holes], clock, dropouts(clock, values[known]))]
        values[holes] = np.interp(samples.clock[holes], clock, values[known])


def _fill_positions(samples: Samples, is_sensed: bool) -> np.ndarray | float:
    """Returns the speed that the positions give."""
    rows, clock, places = samples.fixes()
    if len(rows) < 2:
        return np.nan
    if len(rows) == len(samples) and np.isfinite(samples["speed"]).all() and not is_sensed:
        return np.nan
    lost = dropouts(clock, np.zeros(len(rows)), np.abs(np.diff(places)))
    placed = _bridged(samples.clock, clock, lost)
    # The smoother must not join the two sides of a dropout.
    apart = APART_S * np.r_[0, np.cumsum(lost & (np.diff(clock) < SAME_DRIVE_S))]
    at = samples.clock + apart[np.maximum(np.searchsorted(clock, samples.clock, "right") - 1, 0)]
    clock = clock + apart
    ticks, path = thinned(clock, places)
    noise = noise_in(ticks, path)
    path = smoothed(ticks, path, noise)
    speed = without_corrections(ticks, speed_along(ticks, path))
    speed = np.where(placed, _nearest_within(at, ticks, speed), np.nan)
    speed[speed < min(STANDING + noise / 2, CREEPING)] = 0
    samples.blank((samples["speed"] == 0) & (speed > SURELY_MOVING + noise), ("speed",), "speeds stuck at zero")
    if is_sensed and noise > NOISY_M:
        clock, places = ticks, path
    places = np.where(placed, _nearest_within(at, clock, places), np.nan * 1j)
    samples.columns["x"], samples.columns["y"] = np.real(places).copy(), np.imag(places).copy()
    return speed


def _nearest_within(at: np.ndarray, clock: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolation that takes nothing from another drive, for the rows just outside a drive's first or last tick."""
    if len(at) == len(clock) and (at == clock).all():
        return values
    ends = np.flatnonzero(np.diff(clock) >= SAME_DRIVE_S)
    where = np.repeat(ends + 1, 2)
    beyond = np.column_stack([clock[ends] + 1, clock[ends + 1] - 1]).ravel()
    held = np.column_stack([values[ends], values[ends + 1]]).ravel()
    return np.interp(at, np.insert(clock, where, beyond), np.insert(values, where, held))


def _spells_within(samples: Samples, holds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each run of true values inside one drive."""
    starts = samples.starts()
    bounds = spells(np.insert(holds, starts, False))
    first, stop = (bounds - np.searchsorted(starts + np.arange(len(starts)), bounds)).T
    return first, stop - 1


def _covering(first: np.ndarray, last: np.ndarray, rows: int) -> np.ndarray:
    return np.cumsum(np.bincount(first, minlength=rows + 1) - np.bincount(last + 1, minlength=rows + 1))[:rows] > 0


def hold_still(samples: Samples) -> None:
    """A standing vehicle stays in one place with no speed, however its fixes drift."""
    if "x" not in samples.columns:
        return
    clock, speed = samples.clock, samples["speed"]
    slow = np.flatnonzero(speed < CREEPING)
    earlier, later = (np.searchsorted(clock, clock[slow] + side * DRIFT_S / 2) for side in (-1, 1))
    later = np.maximum(later - 1, slow)
    reach = np.hypot(*(samples[axis][later] - samples[axis][earlier] for axis in POSITION))
    still = np.zeros(len(samples), bool)
    still[slow] = (speed[slow] < STANDING) | (reach < DRIFT_M * (clock[later] - clock[earlier]) / DRIFT_S)
    first, last = _spells_within(samples, still & np.isfinite(samples["x"]))
    long = clock[last] - clock[first] >= IDLE_GAP_S
    first, last = first[long], last[long]
    rows = _covering(first, last, len(samples))
    speed[rows] = 0
    spell = np.repeat(np.arange(len(first)), last - first + 1)
    for axis in POSITION:
        # Between where it arrived and where it left, so that neither end becomes a step backwards.
        samples[axis][rows] = ((samples[axis][first] + samples[axis][last]) / 2)[spell]


def remove_slow_stretches(samples: Samples) -> None:
    """Between two spells of driving, a minute at walking pace is a walk, and a long wait is parking."""
    clock, speed = samples.clock, samples["speed"]
    seconds = np.diff(clock, prepend=clock[0])
    seconds[seconds >= SAME_DRIVE_S] = 0
    metres, walked = np.cumsum(speed * seconds), np.cumsum(seconds * (speed > STANDING))
    first, last = _spells_within(samples, speed > WALKING)
    driven = metres[last] - metres[first] >= LEAST_DRIVE_M
    drivers = samples.owner[first[driven]]
    first, last = _spells_within(samples, ~_covering(first[driven], last[driven], len(samples)))
    starts = samples.starts()
    after_driving, before_driving = ~np.isin(first, starts), ~np.isin(last + 1, np.r_[starts, len(samples)])
    is_scrap = ~after_driving & ~before_driving & np.isin(samples.owner[first], drivers)  # between two dropouts
    is_scrap &= metres[last] - metres[first] <= WALKING * (clock[last] - clock[first])
    on_foot = (walked[last] - walked[first] >= np.where(is_scrap, MARGIN_S, LEAST_WALK_S)) & ("x" in samples.columns)
    parked = ~on_foot & (is_scrap | (clock[last] - clock[first] > LONGEST_STOP_S))
    first = np.searchsorted(clock, clock[first] + MARGIN_S * after_driving)
    last = np.searchsorted(clock, clock[last] - MARGIN_S * before_driving, "right") - 1
    cuts = {}
    for cause, chosen in (("on foot", on_foot), ("parked", parked)):
        chosen = chosen & (first <= last)
        cuts[cause] = _covering(first[chosen], last[chosen], len(samples))
        samples.faults[f"seconds {cause}"] += round((clock[last[chosen]] - clock[first[chosen]]).sum())
    cut = cuts["on foot"] | cuts["parked"]
    if cut.all():
        raise Unusable("it never moves faster than a walk; if it is a vehicle's, pass --keep-slow")
    samples.split(np.flatnonzero(cut[:-1] & ~cut[1:]) + 1)
    samples.drop(cut)
