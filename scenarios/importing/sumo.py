"""SUMO networks. Lanes that a car may use are kept, with their connections, priorities and signal programmes."""

import itertools
import tempfile
from pathlib import Path
from typing import Any
from xml.sax import SAXParseException

import numpy as np
import structlog
import sumolib
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from ...protocol.errors import InputError
from ...protocol.geodesy import Frame
from ..maps import curves
from ..maps.tables import Connection, Control, Lane, Plan, Programme
from ..scenario import Origin
from . import osm
from .overlaps import parted

MAX_MAP_BYTES = 256 * 2**20
MAX_LANES = 100_000

_LIGHTS = {"G": "green", "g": "green", "O": "green", "o": "green", "y": "yellow", "Y": "yellow"}  # the rest are red


def read_map(path: Path, origin: Origin | None, drives_on_right: bool) -> tuple[Plan, Origin]:
    """The map in metres from `origin`, which by default is its middle."""
    is_osm = path.name.lower().endswith((".osm", ".osm.xml"))
    if not is_osm and not path.name.lower().endswith(".xml"):
        raise InputError(path, "a map file must be a SUMO .net.xml or an OpenStreetMap .osm, not compressed")
    if not path.is_file():
        raise InputError(path, "no such file")
    if path.stat().st_size > MAX_MAP_BYTES:
        raise InputError(path, f"larger than the limit of {MAX_MAP_BYTES // 2**20} MiB")
    try:
        with tempfile.TemporaryDirectory() as folder:
            network = Path(folder, "map.net.xml") if is_osm else path
            if is_osm:
                osm.convert(path, network, drives_on_right)
            net = sumolib.net.readNet(str(network.resolve()), withLatestPrograms=True, withFoes=False, lxml=False)
        return _convert(net, origin, path)
    except InputError:
        raise
    except SAXParseException as error:
        raise InputError(path, f"not valid XML: {error.getMessage()}", f"line {error.getLineNumber()}") from None
    except (LookupError, ValueError, AttributeError, OSError, ProjError) as error:
        raise InputError(path, f"not a usable SUMO network ({type(error).__name__}: {error!s:.200})") from None


def _convert(net: Any, origin: Origin | None, path: Path) -> tuple[Plan, Origin]:
    roads = [road for edge in net.getEdges() for road in _roads(edge)]
    if not roads:
        raise InputError(path, "has no road that a car may drive on")
    if sum(map(len, roads)) > MAX_LANES:
        raise InputError(path, f"has over the limit of {MAX_LANES:,} lanes; cut out a smaller area")
    shapes, origin = _local_shapes(net, [lane for road in roads for lane in road], origin)
    while True:
        plan, overlapping = parted(_plan(net, roads, shapes))
        if not overlapping:
            return plan, origin
        for road, (x, y) in overlapping.items():
            name = roads[road][0].getEdge().getID()
            structlog.get_logger().warning("left out a road that overlaps another", edge=name, x=round(x), y=round(y))
        roads = [road for number, road in enumerate(roads) if number not in overlapping]


def _roads(edge: Any) -> list[list[Any]]:
    """Each run of neighbouring lanes that a car may use, from right to left."""
    runs = [list(run) for usable, run in itertools.groupby(edge.getLanes(), _is_usable) if usable]
    for run in runs:
        (start, ahead), beside = np.array(run[0].getShape()[:2]), np.array(run[-1].getShape()[0])
        forward, across = ahead - start, beside - start
        if forward[0] * across[1] < forward[1] * across[0]:  # SUMO counts from the kerb
            run.reverse()
    return runs


def _is_usable(lane: Any) -> bool:
    return lane.allows("passenger") and lane.getSpeed() > 0 and len(set(lane.getShape())) > 1


def _local_shapes(net: Any, lanes: list[Any], origin: Origin | None) -> tuple[dict[Any, np.ndarray], Origin]:
    shapes = [np.array(lane.getShape3D()) for lane in lanes]
    points = np.concatenate(shapes)
    projection = net._location.get("projParameter", "!")
    if projection.startswith("+"):
        system = CRS.from_proj4(projection)
        projected = (points[:, :2] - net.getLocationOffset()).T
        if origin is None:
            middle = (projected.min(axis=1) + projected.max(axis=1)) / 2
            longitude, latitude = Transformer.from_crs(system, "EPSG:4326", always_xy=True).transform(*middle)
            origin = Origin(latitude=round(latitude, 5), longitude=round(longitude, 5))
        points[:, :2] = np.transpose(
            Transformer.from_crs(system, Frame(origin.latitude, origin.longitude).plane).transform(*projected)
        )
    shapes = np.split(points.round(3), np.cumsum([len(shape) for shape in shapes[:-1]]))
    return dict(zip(lanes, map(curves.without_repeats, shapes), strict=True)), origin or Origin()


def _plan(net: Any, roads: list[list[Any]], shapes: dict[Any, np.ndarray]) -> Plan:
    number = {lane: index for index, lane in enumerate(lane for road in roads for lane in road)}
    lanes = [
        Lane(road=index, points=shapes[lane].tolist(), width=lane.getWidth(), speed_limit=lane.getSpeed())
        for index, road in enumerate(roads)
        for lane in road
    ]
    programmes: dict[Programme, int] = {}
    connections = []
    for road in roads:
        # SUMO's turnarounds are tighter than any vehicle can steer, so a dead end is an edge of the map instead.
        ways = {
            lane: [way for way in lane.getOutgoing() if way.getToLane() in number and way.getDirection() not in "tT"]
            for lane in road
        }
        every_way = [way for lane in road for way in ways[lane]]
        for lane in road:
            # A lane that just ends merges into the way of the nearest one that goes on.
            nearest = sorted(every_way, key=lambda way: abs(number[way.getFromLane()] - number[lane]))[:1]
            for way in ways[lane] or nearest:
                programme = _programme(net, way)
                signal = programmes.setdefault(programme, len(programmes)) if programme else None
                control = "none" if programme else _control(every_way) if ways[lane] else "give-way"
                connections.append(
                    Connection(start=number[lane], end=number[way.getToLane()], signal=signal, control=control)
                )
    return Plan(lanes=tuple(lanes), connections=tuple(connections), programmes=tuple(programmes))


def _control(ways: list[Any]) -> Control:
    """SUMO also marks a main road's far turn as minor, which safsim works out for itself."""
    states = {way.getState() for way in ways}
    return "stop" if states & {"s", "w"} else "give-way" if states == {"m"} else "none"


def _programme(net: Any, way: Any) -> Programme | None:
    """An actuated programme runs on its nominal durations. A light that is never green, or never red, is left out."""
    programs = net.getTLS(way.getTLSID()).getPrograms() if way.getTLSID() else {}
    for program in programs.values():
        phases = [
            (_LIGHTS.get(phase.state[way.getTLLinkIndex()], "red"), phase.duration) for phase in program.getPhases()
        ]
        if {"green"} < {state for state, _ in phases}:
            return Programme.model_validate({"phases": phases, "offset": -program.getOffset()})
    return None
