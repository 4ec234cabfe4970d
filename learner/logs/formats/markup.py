"""GPX, and SUMO's floating-car data."""

from dataclasses import replace
from datetime import UTC
from operator import itemgetter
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

_BLOCK_BYTES = 2**21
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
    parser, cars = expat.ParserCreate(), _FloatingCars()
    parser.ordered_attributes = True  # lists take half as long to make as dictionaries
    parser.StartElementHandler = cars.start
    try:
        with path.open("rb") as file:
            while data := file.read(_BLOCK_BYTES):
                parser.Parse(data)
                cars.flush()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise _invalid(path, error) from None
    cars.flush()
    cells = pl.concat(cars.blocks).with_row_index("line", 1)
    if cells.is_empty():
        raise InputError(path, "has no vehicle in any time step")
    cells = cells.select(column for column in cells if column.count() or column.name == "time (s)")
    return replace(table_of(path, "SUMO floating-car data", cells, importing, "vehicle record"), is_simulated=True)


class _FloatingCars:
    def __init__(self) -> None:
        self.blocks: list[pl.DataFrame] = []
        self._values: list[str | None] = []
        self._time: str | None = None
        self._names: list[str | None] | None = None
        self._pick: Any = None

    def start(self, element: str, attributes: Any) -> None:
        """Attributes come as a name, its value, the next name and so on, nearly always as for the vehicle before."""
        if element == "vehicle":
            if (names := attributes[::2]) != self._names:
                places = [2 * names.index(name) + 1 if name in names else -1 for name in _FLOATING_CAR]
                self._names, self._pick = names, itemgetter(-2, *places)
            attributes += self._time, None
            self._values += self._pick(attributes)
        elif element == "timestep":
            self._time = dict(zip(attributes[::2], attributes[1::2], strict=True)).get("time")

    def flush(self) -> None:
        names, values = ("time (s)", *_FLOATING_CAR.values()), pl.Series(self._values, dtype=pl.String)
        block = pl.DataFrame({name: values.gather_every(len(names), at) for at, name in enumerate(names)})
        numbers = pl.exclude("vehicle", "time (s)").cast(pl.Float64, strict=False)
        self.blocks.append(block.with_columns(numbers))
        self._values = []
