"""GPX, and SUMO's floating-car data.

Expat checks a file while polars reads it as a table with a row for each tag. A call into Python for each element, as
any XML library makes, would take several times as long as all the rest of an import.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.parsers import expat

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import NotALog, Table, table_of
from .delimited import scan_cells

_BLOCK_BYTES = 2**16
_TAG = pl.col("tag")  # from after a "<" to before the next, so with the text that follows the tag
_HIDING, _SHOWING = r"^!(?:--|\[CDATA\[)", r"(?:--|\]\])>"


def root_of(path: Path) -> str:
    """The name of the first element. Entities can be declared only before it, so none is ever expanded."""
    try:
        with path.open("rb") as file:
            _, root = next(ElementTree.iterparse(file, ["start"]))
    except DefusedXmlException:
        raise InputError(path, "declares XML entities, which are never expanded") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise _invalid(path, error) from None
    return root.tag.rpartition("}")[2]


def _invalid(path: Path, error: BaseException) -> InputError:
    is_cut = str(error).startswith(("no element found", "unclosed"))
    return InputError(path, f"{'the file is cut short' if is_cut else 'not valid XML'} ({error!s:.200})")


def _tags(path: Path, root: str, wanted: str, **columns: pl.Expr) -> pl.DataFrame:
    """Columns for the tags whose name matches a pattern, in order, without those in comments or quoted text."""
    hides = pl.when(_TAG.str.contains(_SHOWING)).then(False).when(_TAG.str.contains(_HIDING)).then(True)
    tags = scan_cells(path, "<", "\x00", ["tag"], 0, None)
    tags = tags.filter(_TAG.str.contains(f"{_named(wanted)}|{_HIDING}|{_SHOWING}")).select(hides=hides, **columns)
    with path.open("rb") as file, ThreadPoolExecutor(1) as reader:
        file.seek(max(file.seek(0, os.SEEK_END) - _BLOCK_BYTES, 0))
        if root.encode() not in file.read():  # known at once, however long the file
            raise InputError(path, f"the file is cut short: it does not end with </{root}>")
        file.seek(0)
        found = reader.submit(tags.collect, engine="streaming")
        try:
            checker = expat.ParserCreate("iso-8859-1")  # so that no byte in a point's name is a fault
            while block := file.read(_BLOCK_BYTES):
                checker.Parse(block)
            checker.Parse(b"", True)
        except expat.ExpatError as error:
            raise _invalid(path, error) from None
    return found.result().filter(~pl.col("hides").forward_fill().shift().fill_null(False)).drop("hides")


def _named(names: str) -> str:
    """A pattern for the tags that open these elements, or with "/" close them, in any namespace."""
    prefixed = (re.sub("^/?", lambda slash: slash[0] + r"(?:[\w.-]+:)?", name) for name in names.split("|"))
    return rf"^(?:{'|'.join(prefixed)})[\s/>]"


def _attribute(name: str) -> pl.Expr:
    return _TAG.str.extract(rf"""\s{name}\s*=\s*["']\s*([^"'\s]*)""")


def _number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def read_gpx(path: Path, importing: Importing) -> Table:
    """Each track is a run. Its segments are joined, as the times show where there are gaps."""
    names = {"trk": "trk", "trkpt": "trkpt", "end": "/trkpt|wpt|rtept", "time": "time", "fix": "fix"}
    names["speed"] = "(?i:speed)"  # GPX 1.1 has none of its own, so apps put it among the extensions
    tags = _tags(
        path,
        "gpx",
        "|".join(names.values()),
        **{kind: _TAG.str.contains(_named(pattern)) for kind, pattern in names.items()},
        latitude=_number(_attribute("lat")),
        longitude=_number(_attribute("lon")),
        text=_TAG.str.slice(_TAG.str.find(">", literal=True) + 1).str.strip_chars(),
    )
    is_within = pl.when("trkpt").then(True).when(pl.col("end") | pl.col("trk")).then(False).forward_fill()
    tags = tags.with_columns(line=pl.col("trkpt").cum_sum(), run=pl.col("trk").cum_sum(), within=is_within)
    points = tags.select("line", "run", "latitude", "longitude").filter(tags["trkpt"])
    for line in points.filter((pl.col("latitude") + pl.col("longitude")).is_null())["line"][:1]:
        raise InputError(path, "not valid GPX: its lat or lon is no number", f"point {line}")

    def child(kind: str) -> pl.Series:
        own = tags.select("line", "text").filter(tags[kind] & tags["within"] & (tags["text"] != ""))
        own = own.filter(pl.col("line").diff().fill_null(1) > 0)
        return points.join(own, "line", "left", maintain_order="left")["text"]

    points = points.with_columns(
        child("time").alias("time"),
        child("speed").cast(pl.Float64, strict=False).alias("speed (m/s)"),
        run=pl.format("{}-{}", pl.lit(path.stem), "run") if tags["trk"].sum() > 1 else None,
    ).filter(child("fix").ne_missing("none"))
    if not points["time"].count():
        raise NotALog(path, "has no track points with a time; it may be a planned route, and not a recorded drive")
    usual = points["time"].str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", strict=False, cache=False)
    if usual.count() == points["time"].count():  # it is several times as quick as a clock of any form
        points = points.drop("time").with_columns((usual.dt.epoch("us") / 1e6).alias("time (s)"))
    return table_of(path, "GPX", points.select(column for column in points if column.count()), importing, "point")


def read_floating_cars(path: Path, importing: Importing) -> Table:
    """Vehicles only: no persons or containers."""
    numbers = {"x": "x", "y": "y", "speed (m/s)": "speed", "angle (compass)": "angle"}
    tags = _tags(
        path,
        "fcd-export",
        "timestep|vehicle",
        is_vehicle=_TAG.str.contains(_named("vehicle")),
        vehicle=_attribute("id").cast(pl.Categorical),
        **{"time (s)": _attribute("time")},
        **{name: _number(_attribute(attribute)) for name, attribute in numbers.items()},
    )
    cells = tags.with_columns(pl.col("time (s)").forward_fill()).filter("is_vehicle").drop("is_vehicle")
    if cells.is_empty():
        raise InputError(path, "has no vehicle in any time step")
    cells = cells.select(column for column in cells if column.count() or column.name == "time (s)")
    table = table_of(path, "SUMO floating-car data", cells.with_row_index("line", 1), importing, "vehicle record")
    return replace(table, is_simulated=True)
