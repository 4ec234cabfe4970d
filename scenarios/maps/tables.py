"""The [map] table of a scenario, and the plan of lanes that every kind of map is reduced to."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ...protocol.documents import Model

MAX_EXTENT_M = 500_000.0
MAX_GRID_SIDE = 400

Coordinate = Annotated[float, Field(ge=-MAX_EXTENT_M, le=MAX_EXTENT_M)]
Place = tuple[Coordinate, Coordinate]  # m east and north of the origin
Point = Annotated[tuple[Coordinate, ...], Field(min_length=2, max_length=3)]  # a place, and perhaps its height
SpeedLimit = Annotated[float, Field(ge=0.5, le=70)]  # m/s
Seconds = Annotated[float, Field(ge=0, le=86_400)]
LaneCount = Annotated[int, Field(ge=1, le=8)]
GridSide = Annotated[int, Field(ge=2, le=MAX_GRID_SIDE)]  # junctions
Control = Literal["none", "give-way", "stop"]
Phase = tuple[Literal["green", "yellow", "red"], Seconds]


class Timing(Model):
    """A fixed programme that serves each pair of opposite approaches in turn."""

    green: Annotated[float, Field(ge=1, le=600)] = 20.0
    yellow: Annotated[float, Field(ge=0, le=60)] = 3.0
    all_red: Annotated[float, Field(ge=0, le=600)] = 2.0


class Grid(Timing):
    """Two-way streets with a signal at each junction."""

    size: tuple[GridSide, GridSide] | None = None
    block: Annotated[float, Field(ge=80, le=2000)] = 250.0  # m between junctions
    lanes: Annotated[int, Field(ge=1, le=4)] = 1  # each way
    speed_limits: Annotated[tuple[SpeedLimit, ...], Field(min_length=1)] = (13.9,)  # each street draws one
    lane_per_vehicle: Annotated[float, Field(ge=15, le=10_000)] = 100.0  # m; sets the size where none is given


class Road(Model):
    """A polyline. Roads meet where they share a point."""

    points: Annotated[tuple[Point, ...], Field(min_length=2, max_length=10_000)]
    lanes: LaneCount = 1  # each way
    one_way: bool = False
    speed_limit: SpeedLimit = 13.9
    lane_width: Annotated[float, Field(ge=2.5, le=50)] = 3.5  # m
    corner_radius: Annotated[float, Field(ge=4, le=5000)] = 12.0  # m
    control: Control = "none"  # the line at which its traffic waits at junctions


class RoadSignal(Timing):
    """Lights on every approach to one place on a road."""

    at: Place
    offset: Seconds = 0.0  # how far into its cycle it is at time 0
    phases: Annotated[tuple[Phase, ...], Field(max_length=100)] = ()  # instead of the timing, alike for all approaches
    trigger: Annotated[float, Field(gt=0, le=1000)] | None = None  # m: the first phase holds until one is so near

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if self.trigger is not None and not self.phases:
            raise ValueError('a triggered signal needs phases, such as [["red", 4], ["green", 0]]')
        if self.phases and self.trigger is None and sum(seconds for _, seconds in self.phases) < 1:
            raise ValueError("the phases of a timed signal must last at least 1 s in all")
        return self


class Heights(Model):
    """A GeoTIFF or DTED file of ground heights."""

    file: str
    datum: Literal["ellipsoid", "geoid"]  # what its heights are measured from
    geoid_height: Annotated[float, Field(ge=-120, le=120)] | None = None  # m above the WGS 84 ellipsoid here

    @model_validator(mode="after")
    def _check_datum(self) -> Self:
        if (self.datum == "geoid") != (self.geoid_height is not None):
            raise ValueError('geoid_height is needed with datum = "geoid", and only then')
        return self


class Ground(Model):
    """Heights above the origin, in rows from south to north, kept inside the scenario like a Plan."""

    corner: tuple[float, float]  # the south-west post
    spacing: float
    posts: tuple[tuple[float, ...], ...]


class Lane(Model):
    road: int  # a road's lanes are listed together, from right to left
    points: tuple[tuple[float, float, float], ...]
    width: float
    speed_limit: float


class Connection(Model):
    start: int  # lanes, by index
    end: int
    signal: int | None = None
    control: Control = "none"


class Programme(Model):
    phases: tuple[Phase, ...]
    offset: float = 0.0
    trigger: float | None = None


class Plan(Model):
    """An imported map, kept inside the scenario so that no other process needs the file or its reader."""

    lanes: tuple[Lane, ...]
    connections: tuple[Connection, ...]
    programmes: tuple[Programme, ...]


class Map(Model):
    grid: Grid | None = None
    roads: Annotated[tuple[Road, ...], Field(max_length=10_000)] = ()
    file: str | None = None  # .net.xml or .osm
    signals: Annotated[tuple[RoadSignal, ...], Field(max_length=10_000)] = ()
    heights: Heights | None = None
    driving_side: Literal["right", "left"] = "right"
    plan: Plan | None = None  # filled from `file` when the scenario is loaded
    ground: Ground | None = None  # and from `heights`

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.grid is not None) + bool(self.roads) + (self.file is not None) != 1:
            raise ValueError("give exactly one of grid, roads and file")
        if self.signals and not self.roads:
            raise ValueError("signals go with roads; a grid or a file brings its own")
        if self.heights and self.grid:
            raise ValueError("heights go with roads or a file; a grid is flat")
        return self
