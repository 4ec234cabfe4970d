"""Each importer beside the library that users would call. Those only parse; safsim also checks units and cleans.

`convert` is timed whole, beside a script that reads the log and writes its rows as CSV. The Python rows time the
reading alone, after the imports.
"""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness import Missing, Row, Usage, command, growth, peer, run, use_opendis
from inputs.logs import WRITERS

READERS = Path(__file__).with_name("readers.py")
SMALL_ROWS = 10_000
MILLION_S = 5.0  # the target


class Reading(NamedTuple):
    seconds: float  # of the call
    process: Usage


def read(library: str, log: Path, rows: int, first: Path | str = "", *out: str) -> Reading:
    if library == "opendis":
        use_opendis()
    if not importlib.util.find_spec(library):
        raise Missing(f"{library} is not installed")
    process = run(sys.executable, READERS, library, log, first, *out, PYTHONPATH=os.pathsep.join(sys.path[1:]))
    seconds, count = map(float, process.output.split())
    assert 0.95 * rows < count <= rows, f"{library} read {count:.0f} of {rows} rows"
    return Reading(seconds, process)


def converted(log: Path) -> Usage:
    return command("convert", log, "out.csv", "--overwrite")


def made(name: str, rows: int) -> Path:
    WRITERS[name](log := Path(f"{rows}-{name}"), rows)
    return log


def case(what: str, name: str, library: str, large_rows: int) -> Callable[[], Iterator[Row]]:
    def compare() -> Iterator[Row]:
        first = made(name, 200 * 10)
        for rows in (SMALL_ROWS, large_rows):
            log, size = made(name, rows), f"{rows:,} rows"
            ours, theirs = converted(log), peer(read, library, log, rows, first, "theirs.csv")
            whole_s, call_s = (
                (theirs, theirs) if isinstance(theirs, Missing) else (theirs.process.seconds, theirs.seconds)
            )
            note = ours.memory if isinstance(theirs, Missing) else f"{ours.memory}, against {theirs.process.memory}"
            most = MILLION_S if rows == 1_000_000 else None
            yield Row(f"convert {what}", "command", size, ours.seconds, "s", library, whole_s, most=most, note=note)
            yield Row(f"read {what}", "Python", size, read("safsim", log, rows, first).seconds, "s", library, call_s)

    compare.__name__ = what
    return compare


def ten_times() -> Iterator[Row]:
    yield from growth("convert", "5,000,000 tidy rows", *(converted(made("tidy.csv", n)) for n in (500_000, 5_000_000)))


CASES = (
    case("tidy CSV", "tidy.csv", "polars", 1_000_000),
    case("a phone's CSV", "phone.csv", "pandas", 500_000),
    case("NMEA", "receiver.nmea", "pynmea2", 300_000),
    case("SUMO FCD", "sumo.xml", "sumolib", 500_000),
    case("GPX", "track.gpx", "gpxpy", 200_000),
    case("xlsx", "sheet.xlsx", "openpyxl", 100_000),
    case("a DIS capture", "traffic.pcap", "opendis", 200_000),
    ten_times,
)
