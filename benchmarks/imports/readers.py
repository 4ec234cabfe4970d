"""Reads a log as a user of each library would. Run as a script, it prints how long that took, and may write a CSV."""

import sys
import time
from pathlib import Path
from typing import Any


def with_safsim(log: Path) -> list:
    from safsim.learner.logs.read import read_log

    return list(read_log(log))


def with_polars(log: Path) -> Any:
    import polars

    return polars.read_csv(log)


def with_pandas(log: Path) -> Any:
    import pandas

    return pandas.read_csv(log, sep=";", decimal=",", parse_dates=["Time"], date_format="%d.%m.%Y %H:%M:%S.%f")


def with_pynmea2(log: Path) -> list:
    import pynmea2

    with log.open() as file:
        return [(fix.timestamp, fix.latitude, fix.longitude) for fix in map(pynmea2.parse, file)]


def with_sumolib(log: Path) -> list:
    import sumolib

    found = sumolib.xml.parse_fast_nested(str(log), "timestep", ["time"], "vehicle", ["id", "x", "y", "angle", "speed"])
    return [(car.id, *map(float, (step.time, car.x, car.y, car.angle, car.speed))) for step, car in found]


def with_gpxpy(log: Path) -> list:
    import gpxpy

    with log.open() as file:
        points = gpxpy.parse(file).walk(only_points=True)
    return [(point.time, point.latitude, point.longitude) for point in points]


def with_openpyxl(log: Path) -> list:
    import openpyxl

    return list(openpyxl.load_workbook(log, read_only=True).active.iter_rows(min_row=2, values_only=True))


def with_opendis(log: Path) -> list:
    import dpkt
    from opendis.PduFactory import createPdu

    with log.open("rb") as file:
        heard = ((when, createPdu(dpkt.ethernet.Ethernet(frame).ip.udp.data)) for when, frame in dpkt.pcap.Reader(file))
        return [(when, pdu.entityID.entityID, *vars(pdu.entityLocation).values()) for when, pdu in heard]


def write_csv(rows: Any, path: Path) -> None:
    if isinstance(rows, list):
        import csv

        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        (rows.write_csv if hasattr(rows, "write_csv") else rows.to_csv)(path)


if __name__ == "__main__":
    library, log, first, *out = sys.argv[1:]
    read = globals()[f"with_{library}"]
    if first:  # a small log, so that the imports are not timed
        read(Path(first))
    began = time.perf_counter()
    rows = read(Path(log))
    print(time.perf_counter() - began, sum(map(len, rows)) if library == "safsim" else len(rows))
    for path in out:
        write_csv(rows, Path(path))
