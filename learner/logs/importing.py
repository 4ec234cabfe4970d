"""The one path from a table to clean tracks, and the account of what was understood on the way."""

from collections import Counter
from itertools import pairwise

import numpy as np

from ...protocol.text import counted
from .cleaning import fixes, motion
from .cleaning.order import Unusable, check_one_vehicle, put_in_order, start_clock
from .options import Importing
from .samples import SAME_DRIVE_S, Samples
from .tables import checking
from .tables.header import Table
from .tables.reading import Reading, read_columns
from .track import ROAD_COLUMNS, Track

LEAST_MOVEMENT_M = 5.0
HARDLY_MOVES = "it has no speeds, and its positions hardly move; if they are not degrees or metres, pass their --unit"
ELAPSED_S = 1e8  # later times are dates, and are counted from the first row


def import_table(table: Table, unnamed_driver: str, importing: Importing) -> list[Track]:
    """A track for each drive, with the drivers and runs in the order in which they first appear."""
    reading = read_columns(table, importing)
    samples, rows = reading.samples, len(reading.samples)
    samples.faults["damaged records"] += table.damaged
    try:
        origin, remarks = _settle_and_clean(reading, importing)
    except Unusable as cause:
        raise table.fault(str(cause)) from None
    t, unit = samples["t"], reading.used["t"].unit
    if t.min() > ELAPSED_S or (unit and unit.name in ("clock time", "hhmmss", "days")):
        samples.columns["t"] = (t - t.min()).round(6)
    warnings = remarks + _losses(samples)
    for line in _account(reading, rows, warnings):
        importing.tell(line)
    if warnings:
        importing.warn(f"{table.path}: {' '.join(warnings)}")
    return _tracks(samples, unnamed_driver, table.path.stem, origin)


def _settle_and_clean(reading: Reading, importing: Importing) -> tuple[tuple[float, float] | None, list[str]]:
    samples = reading.samples
    put_in_order(samples)
    origin = checking.place_in_metres(reading)
    check_one_vehicle(samples)
    checking.settle_time(reading)
    start_clock(samples)
    knows_road = {name for name in ROAD_COLUMNS if np.isfinite(samples[name]).any()}
    on_earth = "latitude" in reading.used
    is_sensed = not knows_road - ({"speed_limit"} if on_earth else set()) and not reading.table.is_simulated
    if is_sensed:
        fixes.forget_held_fixes(samples)
    fixes.remove_spikes(samples)
    remarks = checking.settle_speed(reading, importing, on_earth)
    checking.settle_heading(reading, importing)
    checking.settle_road(reading)
    fixes.remove_absurd_speeds(samples, unit_is_checked="x" in samples.columns)
    has_speeds = "speed" in samples.columns
    if not has_speeds and not _moves(samples):
        raise Unusable(HARDLY_MOVES)
    if is_sensed:
        fixes.forget_lost_fixes(samples)
    motion.complete(samples, is_sensed)
    if not has_speeds and is_sensed and samples["speed"].max() < 2 * motion.STANDING:
        raise Unusable(HARDLY_MOVES)
    if is_sensed:
        motion.hold_still(samples)
        if not importing.keep_slow:
            motion.remove_slow_stretches(samples)
    lone = np.diff(samples.clock, prepend=-np.inf, append=np.inf) >= SAME_DRIVE_S
    if (lone := lone[1:] & lone[:-1]).all():
        raise Unusable("no two of its rows are close enough in time to make a drive")
    samples.drop(lone, "rows far from any other")
    return origin, remarks


def _moves(samples: Samples) -> bool:
    places = samples.fixes()[2]
    return len(places) > 1 and np.abs(places - places[0]).max() >= LEAST_MOVEMENT_M


def _tracks(samples: Samples, unnamed_driver: str, unnamed_run: str, origin: tuple[float, float] | None) -> list[Track]:
    starts = samples.starts().tolist()
    owners = samples.owner[starts].tolist()
    pieces, seen, tracks = Counter(owners), Counter[int](), []
    for owner, (start, stop) in zip(owners, pairwise([*starts, len(samples)]), strict=True):
        driver, run = samples.names[owner]
        seen[owner] += 1
        run = (run or unnamed_run) + f".{seen[owner]}" * (pieces[owner] > 1)
        columns = {name: values[start:stop] for name, values in samples.columns.items()}
        tracks.append(Track(driver or unnamed_driver, run, columns, origin=origin))
    return tracks


def _losses(samples: Samples) -> list[str]:
    dropped = "; ".join(f"{cause}: {count:,}" for cause, count in samples.faults.items() if count)
    split = f"Split at {counted(samples.dropouts, 'dropout')}; no driving is invented across one."
    return [split] * bool(samples.dropouts) + [f"Dropped {dropped}."] * bool(dropped)


def _account(reading: Reading, rows: int, warnings: list[str]) -> list[str]:
    samples, speed = reading.samples, reading.samples["speed"]
    seconds = np.diff(samples.clock)
    within = seconds < SAME_DRIVE_S
    steps = samples.steps()
    metres = np.where(np.isnan(steps), (speed[1:] + speed[:-1]) / 2 * seconds, steps)[within].sum()
    drives, drivers = len(samples.starts()), len({driver for driver, _ in samples.names})
    columns = [
        role
        + f" = {heading.text!r:.50}" * (heading.text != role)
        + (f" in {heading.unit.name}" if heading.unit else "")
        for role, heading in reading.used.items()
    ] + ["speed from the positions"] * ("speed" not in reading.used)
    rate = f"{rows:,} rows at {1 / np.median(seconds[within]):.3g} Hz"
    driven = f"{metres / 1000:,.2f} km in {seconds[within].sum():,.0f} s, in {counted(drives, 'drive')}"
    by = f" by {drivers:,} drivers" if drivers > 1 else ""
    return [
        f"{reading.table.path}: {reading.table.kind}, {rate}: {driven}{by}",
        f"  Columns: {', '.join(columns)}.",
        *(f"  {warning}" for warning in warnings),
        *["  Dropped nothing."] * (not any(samples.faults.values())),
    ]
