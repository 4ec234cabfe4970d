"""GPX, and SUMO's floating-car data."""

from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any
from xml.parsers import expat

import gpxpy
import gpxpy.gpx
import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import Table, table_of

_BLOCK_VEHICLES = 50_000
_FLOATING_CAR = {"id": "vehicle", "x": "x", "y": "y", "speed": "speed (m/s)", "angle": "angle (compass)"}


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


def read_gpx(path: Path, importing: Importing) -> Table:
    """Each track is a run. Its segments are joined, as the times show where there are gaps."""
    try:
        tracks = gpxpy.parse(path.read_text("utf-8-sig", errors="replace")).tracks
    except gpxpy.gpx.GPXXMLSyntaxException as error:
        raise _invalid(path, error.__cause__ or error) from None
    except (gpxpy.gpx.GPXException, ValueError, RecursionError) as error:
        raise InputError(path, f"not valid GPX ({error!s:.200})") from None
    rows = [
        (
            f"{path.stem}-{number}" if len(tracks) > 1 else None,
            _seconds(point),
            point.latitude,
            point.longitude,
            _speed(point),
        )
        for number, track in enumerate(tracks, 1)
        for point in track.walk(only_points=True)
        if point.type_of_gpx_fix != "none"
    ]
    schema = {"run": pl.String} | dict.fromkeys(("time (s)", "latitude", "longitude", "speed (m/s)"), pl.Float64)
    points = pl.DataFrame(rows, schema, orient="row").with_row_index("line", 1)
    if not points["time (s)"].count():
        raise InputError(path, "has no track points with a time; it may be a planned route, and not a recorded drive")
    return table_of(path, "GPX", points.select(column for column in points if column.count()), importing, "point")


def _seconds(point: Any) -> float | None:
    return point.time and point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp()


def _speed(point: Any) -> float | None:
    """GPX 1.1 has no speed of its own, so apps put it among a point's extensions."""
    for element in (each for extension in point.extensions for each in extension.iter()):
        if (
            element.tag.rpartition("}")[2].lower() == "speed"
            and (element.text or "").strip().replace(".", "", 1).isdecimal()
        ):
            return float(element.text)
    return point.speed


def read_floating_cars(path: Path, importing: Importing) -> Table:
    """Streams the file, and keeps vehicles only: no persons or containers."""
    parser, blocks = expat.ParserCreate(), []
    vehicles: list[dict[str, str]] = []
    time = [""]

    def flush() -> None:
        columns = {
            name: [each.get(key) for each in vehicles] for key, name in (_FLOATING_CAR | {"t": "time (s)"}).items()
        }
        block = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        blocks.append(block.with_columns(pl.exclude("vehicle", "time (s)").cast(pl.Float64, strict=False)))
        vehicles.clear()

    def start(name: str, attributes: dict[str, str]) -> None:
        if name == "vehicle":
            attributes["t"] = time[0]
            vehicles.append(attributes)
        elif name == "timestep":
            time[0] = attributes.get("time", "")
            if len(vehicles) > _BLOCK_VEHICLES:
                flush()

    parser.StartElementHandler = start
    try:
        with path.open("rb") as file:
            while data := file.read(2**20):
                parser.Parse(data)
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise _invalid(path, error) from None
    flush()
    cells = pl.concat(blocks).with_row_index("line", 1)
    if cells.is_empty():
        raise InputError(path, "has no vehicle in any time step")
    return replace(table_of(path, "SUMO floating-car data", cells, importing, "vehicle record"), is_simulated=True)
