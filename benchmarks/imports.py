"""How long `safsim convert` takes on large logs of each format, and its peak memory.

    uv run python benchmarks/imports.py [FORMAT...] [--rows N...]

Each simulated log has a million rows, and then ten times as many. An xlsx sheet, which holds less, starts at
a smaller size. The time is the whole command's: starting, reading, cleaning, and writing the tidy log.
All formats together take several minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

BLOCK_ROWS = 1_000_000
VEHICLES = 200  # at a time, in floating-car data; each stays for 500 steps
METRES_PER_DEGREE = 111_200
START_S = 1_700_000_000


def laps(first: int, rows: int) -> pl.DataFrame:
    """A car at 10 Hz on a ring of 2 km radius, with a receiver's noise."""
    t = np.arange(first, first + rows) / 10
    angle = (15 * t - 150 * np.cos(t / 30)) / 2000
    x, y = 2000 * np.array([np.cos(angle), np.sin(angle)]) + np.random.default_rng(first).normal(0, 0.3, (2, rows))
    columns = {"t": t, "x": x.round(2), "y": y.round(2), "speed": (15 + 5 * np.sin(t / 30)).round(2)}
    columns |= {"lat": 48.5 + y / METRES_PER_DEGREE, "lon": 11.5 + x / METRES_PER_DEGREE / np.cos(np.radians(48.5))}
    when = pl.from_epoch((1000 * (pl.col("t") + START_S)).round().cast(pl.Int64), "ms")
    return pl.DataFrame(columns).with_columns(pl.col("lat", "lon").round(7), when=when)


def lines(rows: pl.DataFrame, form: str, *values: str | pl.Expr) -> str:
    return rows.select(pl.format(form, *values)).write_csv(include_header=False, quote_style="never")


def tidy(rows: pl.DataFrame) -> str:
    return lines(rows, "anna,1,{},{},{},{}", "t", "x", "y", "speed")


def phone(rows: pl.DataFrame) -> str:
    numbers = (pl.col(name).cast(pl.String).str.replace(".", ",", literal=True) for name in ("lat", "lon", "kmh"))
    rows = rows.with_columns(kmh=(3.6 * pl.col("speed")).round(1))
    return lines(rows, "{};{};{};{};512,3;9", pl.col("when").dt.strftime("%d.%m.%Y %H:%M:%S%.3f"), *numbers)


def nmea(rows: pl.DataFrame) -> str:
    def fixed(value: pl.Expr, digits: int) -> pl.Expr:
        return value.round().cast(pl.Int64).cast(pl.String).str.zfill(digits)

    lat, lon = (fixed((pl.col(name) // 1 * 100 + pl.col(name) % 1 * 60) * 1e5, 10) for name in ("lat", "lon"))
    place = lat.str.slice(1, 4), lat.str.slice(5), lon.str.head(5), lon.str.slice(5)
    form, clock = "GPGGA,{},{}.{},N,{}.{},E,1,09,0.9,512.3,M,47.0,M,,", pl.col("when").dt.strftime("%H%M%S%.3f")
    rows = rows.select(body=pl.format(form, clock, *place))
    sums = np.bitwise_xor.reduce(
        np.frombuffer(rows["body"].str.join().item().encode(), np.uint8).reshape(len(rows), -1), 1
    )
    return lines(
        rows.with_columns(sum=pl.Series([f"{n:02X}" for n in range(256)]).gather(sums)), "${}*{}", "body", "sum"
    )


def floating_cars(rows: pl.DataFrame) -> str:
    number = (10 * pl.col("t")).round().cast(pl.Int64)
    step, slot = number // VEHICLES, number % VEHICLES
    opens = pl.when(slot == 0).then(pl.format('<timestep time="{}">', step)).otherwise(pl.lit(""))
    closes = pl.when(slot == VEHICLES - 1).then(pl.lit("</timestep>")).otherwise(pl.lit(""))
    form = (
        '{}<vehicle id="car{}" x="{}" y="{}" angle="90.00" type="car" speed="15.00" pos="5.10" lane="a_0" slope="0"/>{}'
    )
    return lines(rows, form, opens, step // 500 * VEHICLES + slot, step % 500 * 15, slot * 4, closes)


def gpx(rows: pl.DataFrame) -> str:
    form = '<trkpt lat="{}" lon="{}"><ele>512.3</ele><time>{}</time></trkpt>'
    return lines(rows, form, "lat", "lon", pl.col("when").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))


def text_file(opening: str, body: Callable[[pl.DataFrame], str], closing: str = "") -> Callable[[Path, int], None]:
    def write(path: Path, rows: int) -> None:
        with path.open("w") as file:
            file.write(opening)
            file.writelines(body(laps(first, min(BLOCK_ROWS, rows - first))) for first in range(0, rows, BLOCK_ROWS))
            file.write(closing)

    return write


def workbook(path: Path, rows: int) -> None:
    laps(0, rows).select("t", "lat", "lon", "speed").write_excel(path.with_suffix(".xlsx"))
    path.with_suffix(".xlsx").replace(path)


# Each format's writer, and its share of the rows.
FORMATS = {
    "tidy": (text_file("driver,run,t,x,y,speed\n", tidy), 1),
    "phone": (text_file("Time;Latitude;Longitude;Speed;Altitude;Satellites\n", phone), 1),
    "nmea": (text_file("", nmea), 1),
    "sumo": (text_file("<fcd-export>\n", floating_cars, "</fcd-export>\n"), 1),
    "gpx": (text_file('<gpx version="1.1"><trk><trkseg>\n', gpx, "</trkseg></trk></gpx>\n"), 1),
    "xlsx": (workbook, 0.02),
}


def measured(log: Path) -> str:
    command = [Path(sys.executable).with_name("safsim"), "convert", log, log.with_name("out.csv"), "--overwrite"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(process.returncode)
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{time.perf_counter() - started:>8.1f}{usage.ru_utime + usage.ru_stime:>8.1f}{peak_mb:>9,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the import of large logs.")
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=f"any of {', '.join(FORMATS)}")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    print(f"{'format':8}{'rows':>12}{'file MB':>9}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    # The logs are made by another process, because a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as maker:
        for name in options.formats or FORMATS:
            for rows in options.rows:
                log, rows = Path(folder, "log"), int(rows * FORMATS[name][1])
                maker.submit(make, name, log, rows).result()
                print(f"{name:8}{rows:>12,}{log.stat().st_size / 1e6:>9,.0f}{measured(log)}", flush=True)


def make(name: str, log: Path, rows: int) -> None:
    FORMATS[name][0](log, rows)


if __name__ == "__main__":
    main()
