"""NMEA 0183. pynmea2 says where each field is, and whole columns are read at once, which is many times as quick."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pynmea2

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import Table, table_of
from .delimited import CUT_SHORT, scan_cells, unended_line

# The sentences that hold a fix, each with the field that says whether it is one and a pattern that says not.
_FIXES = {"RMC": ("status", "V"), "GGA": ("gps_qual", "0"), "GLL": ("status", "V"), "GNS": ("mode_indicator", "N+")}
_MOST_FIELDS = 10
_BLOCK_SENTENCES = 250_000


def read_nmea(path: Path, head: str, importing: Importing) -> Table:
    """A row for each time, from all the sentences that share it. Text or binary data between sentences is ignored."""
    has_checksums = bool(re.search(r"\$[A-Z]{5},[\w,.-]*\*", head))
    if has_checksums and re.fullmatch(r"[A-Z][\w,.-]*(\*.?)?", unended_line(path, "$")):
        raise InputError(path, CUT_SHORT, "last line")
    sentences = scan_cells(path, "$", "*", ["body", "checksum"], 0, None)
    sentences = sentences.filter(pl.col("body").str.contains(f"^[A-Z]{{2}}(?:{'|'.join(_FIXES)}),"))
    if not has_checksums:
        sentences = sentences.with_columns(pl.col("body").str.extract(r"^[\w,.-]*", 0))
    blocks = [_fixes(block, has_checksums) for block in sentences.collect_batches(chunk_size=_BLOCK_SENTENCES)]
    fixes = pl.concat([fixes for fixes, _ in blocks]) if blocks else pl.DataFrame()
    if fixes.is_empty():
        raise InputError(path, f"has no whole {', '.join(_FIXES)} sentence with a valid fix and a right checksum")
    if (fixes["time (hhmmss)"].diff() == 0).any():
        moment = pl.col("time (hhmmss)").rle_id().alias("moment")
        fixes = fixes.group_by(moment, maintain_order=True).agg(pl.all().first(ignore_nulls=True)).drop("moment")
    # A date that only some sentences carry would come late at midnight, so the clock alone counts then.
    unused = [name for name in fixes.columns if fixes[name].null_count() > (0 if name == "date" else len(fixes) - 1)]
    return table_of(path, "NMEA", fixes.drop(unused), importing, "sentence", sum(damaged for _, damaged in blocks))


def _fixes(block: pl.DataFrame, has_checksums: bool) -> tuple[pl.DataFrame, int]:
    """The fixes in some sentences, and how many of those fail their checksum."""
    body, checksum = block["body"], block["checksum"]
    text = np.frombuffer(body.str.join().cast(pl.Binary).item(), np.uint8)
    lengths = body.str.len_bytes().to_numpy().astype(int)
    sums = pl.Series(np.bitwise_xor.reduceat(text, np.cumsum(lengths) - lengths))
    sound = (checksum.str.head(2).str.to_integer(base=16, strict=False) == sums).fill_null(not has_checksums)
    cells = body.str.split_exact(",", _MOST_FIELDS).struct.unnest().with_columns(block["line"] - 1).filter(sound)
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
    is_fix = ~field(validity).str.contains(f"^{invalid}$") & number("lat").is_not_null()
    return cells.filter(is_fix).select("line", **columns)
