"""NMEA 0183. pynmea2 says where each field is, and whole columns are read at once, which is many times as quick."""

from pathlib import Path

import numpy as np
import polars as pl
import pynmea2

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import Table, table_of
from .delimited import CUT_SHORT, scan_cells, unended_line

# The sentences that hold a fix, each with the field that says whether it is one and the value that says not.
_FIXES = {"RMC": ("status", "V"), "GGA": ("gps_qual", "0"), "GLL": ("status", "V"), "GNS": ("mode_indicator", "NN")}
_MOST_FIELDS = 10
_BLOCK_LINES = 250_000


def read_nmea(path: Path, head: str, importing: Importing) -> Table:
    """A row for each time, from all the sentences that share it. Text before a sentence is ignored."""
    line_end = "\n" if "\n" in head.rstrip() else "\r"
    last = unended_line(path, line_end).strip()
    if "$" in last and "*" in head and "*" not in last[:-2]:
        raise InputError(path, CUT_SHORT, "last line")
    lines = scan_cells(path, line_end, "\x00", ["text"], 0, None)
    sentences = lines.select(
        "line", pl.col("text").str.extract(rf"\$[A-Z]{{2}}(?:{'|'.join(_FIXES)}),.*", 0)
    ).drop_nulls()
    blocks = [_fixes(block, "*" in head) for block in sentences.collect_batches(chunk_size=_BLOCK_LINES)]
    fixes = pl.concat([fixes for fixes, _ in blocks]) if blocks else pl.DataFrame()
    if fixes.is_empty():
        raise InputError(path, f"has no whole {', '.join(_FIXES)} sentence with a valid fix and a right checksum")
    if (fixes["time (hhmmss)"].diff() == 0).any():
        moment = pl.col("time (hhmmss)").rle_id().alias("moment")
        fixes = fixes.group_by(moment, maintain_order=True).agg(pl.all().first(ignore_nulls=True)).drop("moment")
    # A date that only some sentences carry would come late at midnight, so the clock alone counts then.
    unused = [name for name in fixes.columns if fixes[name].null_count() > (0 if name == "date" else len(fixes) - 1)]
    return table_of(path, "NMEA", fixes.drop(unused), importing, "line", sum(damaged for _, damaged in blocks))


def _fixes(block: pl.DataFrame, has_checksums: bool) -> tuple[pl.DataFrame, int]:
    """The fixes in some sentences, and how many of those fail their checksum."""
    body, checksum = block["text"].str.slice(1).str.split_exact("*", 1).struct.unnest()
    text = np.frombuffer(body.str.join().cast(pl.Binary).item(), np.uint8)
    lengths = body.str.len_bytes().to_numpy().astype(int)
    sums = pl.Series(np.bitwise_xor.reduceat(text, np.cumsum(lengths) - lengths))
    sound = (checksum.str.head(2).str.to_integer(base=16, strict=False) == sums).fill_null(not has_checksums)
    cells = body.str.split_exact(",", _MOST_FIELDS).struct.unnest().with_columns(block["line"]).filter(sound)
    fixes = [_of_kind(cells.filter(pl.first().str.ends_with(kind)), kind) for kind in _FIXES]
    return pl.concat(fixes).sort("line"), int((~sound).sum())


def _of_kind(cells: pl.DataFrame, kind: str) -> pl.DataFrame:
    places = getattr(pynmea2, kind).name_to_idx

    def field(name: str) -> pl.Expr:
        return pl.nth(1 + places[name]) if name in places else pl.lit(None, pl.String)

    def number(name: str) -> pl.Expr:
        return field(name).cast(pl.Float64, strict=False)

    def signed(name: str) -> pl.Expr:
        return pl.when(field(f"{name}_dir").is_in(["S", "W"])).then(-number(name)).otherwise(number(name))

    validity, invalid = _FIXES[kind]
    columns = {
        "time (hhmmss)": number("timestamp"),
        "date": field("datestamp").replace("", None),
        "latitude (ddmm)": signed("lat"),
        "longitude (ddmm)": signed("lon"),
        "speed (knots)": number("spd_over_grnd"),
        "course (compass)": number("true_course"),
    }
    return cells.filter(field(validity) != invalid, number("lat").is_not_null()).select("line", **columns)
