"""What a scenario file may say. Lengths are metres, speeds m/s and times seconds."""

import math
import struct
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..protocol.documents import Model, from_json
from ..protocol.observation import STEP_S
from .dis import Dis
from .hosts import Federation, Host, check_hosts
from .maps.graph import CAR
from .maps.tables import Map, Place, Seconds, SpeedLimit
from .study import Parts

MAX_VEHICLES = 1_000_000
MAX_DURATION_S = 30 * 86_400.0
DOCTRINE = "doctrine"


def dis_type_code(text: str) -> int:
    """A DIS entity type such as 1.1.225.1.1.3.0, as the number that entity states carry."""
    try:
        return int.from_bytes(struct.pack(">BBHBBBB", *map(int, text.split("."))))
    except (ValueError, struct.error):
        raise ValueError(f"{text!r} is not a DIS entity type, which is seven numbers such as 1.1.225.1.1.3.0") from None


def _checked_dis_type(text: str) -> str:
    dis_type_code(text)
    return text


Name = Annotated[str, Field(min_length=1, max_length=200)]
Route = Annotated[tuple[Place, ...], Field(max_length=200)]  # where to start, then the places to pass in turn
Drivers = Annotated[dict[str, Annotated[float, Field(gt=0, le=1e9)]], Field(min_length=1, max_length=256)]


class Origin(Model):
    """Where x = y = z = 0 lies on the WGS 84 ellipsoid."""

    latitude: Annotated[float, Field(ge=-90, le=90)] = 0.0
    longitude: Annotated[float, Field(ge=-180, le=180)] = 0.0
    height: Annotated[float, Field(ge=-1000, le=10_000)] = 0.0


class VehicleType(Model):
    """The defaults are the bundled car's."""

    model: Literal["wheeled", "tracked"] = "wheeled"
    length: Annotated[float, Field(ge=1, le=20)] = CAR.length
    width: Annotated[float, Field(ge=0.5, le=5)] = CAR.width
    acceleration: Annotated[float, Field(ge=0.2, le=4)] = 4.0  # m/s^2; these two are bounded by entities.motion
    braking: Annotated[float, Field(ge=2, le=9)] = 9.0
    top_speed: Annotated[float, Field(ge=1, le=100)] = 70.0  # tracked: of either track
    grip: Annotated[float, Field(ge=1, le=15)] = 8.0  # m/s^2 sideways
    wheelbase: Annotated[float, Field(ge=0.5, le=15)] = 2.7
    steering_lock: Annotated[float, Field(ge=0.1, le=1.2)] = 0.6  # rad at the front wheels
    track_gauge: Annotated[float, Field(ge=0.5, le=5)] = 2.8  # between the tracks' centres
    pivot_rate: Annotated[float, Field(ge=0.1, le=3)] = 0.7  # rad/s
    force: Literal["other", "friendly", "opposing", "neutral"] = "neutral"
    dis_type: Annotated[str, AfterValidator(_checked_dis_type)] = "1.1.0.81.10.0.0"


BUNDLED_TYPES = {
    "car": {},
    "truck": {
        **{"length": 8.0, "width": 2.4, "acceleration": 1.2, "braking": 6.0, "top_speed": 25.0, "grip": 4.0},
        **{"wheelbase": 4.6, "steering_lock": 0.7, "dis_type": "1.1.0.83.0.0.0"},
    },
    "tracked": {
        **{"model": "tracked", "length": 7.9, "width": 3.66, "acceleration": 1.3, "braking": 5.0, "top_speed": 18.6},
        **{"grip": 5.0, "force": "friendly", "dis_type": "1.1.225.1.1.3.0"},
    },
}


class Population(Model):
    """Vehicles that roam, unless they have a route or places to travel between."""

    count: Annotated[int, Field(ge=0, le=MAX_VEHICLES)]
    vehicle: Name = "car"
    drivers: Drivers = Field(default={DOCTRINE: 1.0})  # weights, by agent file or by the name of a doctrine
    route: Route = ()
    places: Annotated[tuple[Place, ...], Field(max_length=64)] = ()
    observed: bool = False  # publish what each sees, as a station does

    @model_validator(mode="after")
    def _check_travel(self) -> Self:
        if self.route and self.places:
            raise ValueError("give a route or places, not both")
        if len(self.places) == 1:
            raise ValueError("places needs at least two to travel between")
        return self


class ConvoyOrder(Model):
    at: Seconds = 0.0  # after the convoy sets off
    order: Literal["halt", "resume", "speed", "reroute"]
    speed: SpeedLimit | None = None
    route: Route = ()  # the places to pass from now on
    braking: Annotated[float, Field(gt=0, le=9)] = 2.0  # m/s^2 with which to slow down

    @model_validator(mode="after")
    def _check_details(self) -> Self:
        if (self.order == "speed") != (self.speed is not None):
            raise ValueError('speed is needed with order = "speed", and only then')
        if (self.order == "reroute") != bool(self.route):
            raise ValueError('route is needed with order = "reroute", and only then')
        return self


class Convoy(Model):
    """Vehicles that pass the start of a route one after another, and keep that order."""

    name: Name
    count: Annotated[int, Field(ge=1, le=1000)]
    route: Annotated[Route, Field(min_length=1)]
    vehicle: Name = "truck"
    drivers: Drivers = Field(default={DOCTRINE: 1.0})
    start: Seconds = 0.0
    wait_for_follower: Annotated[float, Field(gt=0, le=500)] | None = None  # m behind, within which one must come
    speed: SpeedLimit | None = None  # the ordered speed, where it is under the road's limit
    interval: Annotated[float, Field(ge=5, le=500)] = 30.0  # bumper to bumper
    orders: Annotated[tuple[ConvoyOrder, ...], Field(max_length=1000)] = ()
    observed: bool = False


class Operator(Model):
    """A seat at a station."""

    name: Name = "stand-in"
    vehicle: Name = "car"
    stand_in: Literal["careful", "average", "hasty"] = "average"  # the style of the scripted operator
    route: Route = ()


class Scenario(Model):
    version: Literal[1] = 1
    name: Name = "scenario"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    duration: Annotated[float, Field(gt=0, le=MAX_DURATION_S)] = 300.0
    ends_with_operators: bool = False  # stop as soon as every operator has finished its route
    safety_layer: bool = True
    variability: bool = True  # each copy of a learned agent varies as its person did
    steering: Literal["lane", "agent"] = "lane"  # who steers; an agent with a steering network always does
    origin: Origin = Field(default_factory=Origin)  # an imported map brings its own
    map: Map
    vehicle_types: Annotated[dict[Name, VehicleType], Field(max_length=64)] = Field(default={})
    doctrines: Annotated[dict[Name, dict[str, float]], Field(max_length=256)] = Field(default={})
    populations: Annotated[tuple[Population, ...], Field(max_length=64)] = ()
    convoys: Annotated[tuple[Convoy, ...], Field(max_length=64)] = ()
    operators: Annotated[tuple[Operator, ...], Field(max_length=32)] = ()
    federation: Federation = Field(default_factory=Federation)
    hosts: Annotated[tuple[Host, ...], Field(max_length=64)] = ()
    dis: Dis | None = None  # starts a gateway
    parts: Parts = ()
    agent_files: dict[str, str] = Field(default={})  # their text, filled when the scenario is loaded
    source: str = "scenario"  # the file that messages name

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        known = BUNDLED_TYPES | self.vehicle_types
        for table in ("populations", "convoys", "operators"):
            for number, line in enumerate(getattr(self, table), 1):
                if line.vehicle not in known:
                    raise ValueError(f"{table}[{number}].vehicle: {line.vehicle!r} is not one of {', '.join(known)}")
        for table, lines in (("convoys", self.convoys), ("operators", self.operators)):
            if len({line.name for line in lines}) < len(lines):
                raise ValueError(f"{table}: each needs a name of its own")
        if self.vehicle_count > MAX_VEHICLES:
            raise ValueError(f"{self.vehicle_count:,} vehicles are over the limit of {MAX_VEHICLES:,}")
        if self.ends_with_operators and not self.operators:
            raise ValueError("ends_with_operators needs an operator")
        check_hosts(self.hosts, [each.name for each in self.operators], has_gateway=self.dis is not None)
        return self

    @property
    def steps(self) -> int:
        return math.ceil(self.duration / STEP_S - 1e-6)

    @property
    def vehicle_count(self) -> int:
        """The vehicles that SAFs own, whether or not all are on the map at once."""
        return sum(line.count for line in (*self.populations, *self.convoys))

    @property
    def types_in_use(self) -> dict[str, VehicleType]:
        """The car, the types that the scenario defines, and those that it uses. Junctions are laid out to fit them."""
        used = {"car", *(line.vehicle for line in (*self.populations, *self.convoys, *self.operators))}
        bundled = {name: VehicleType.model_validate(table) for name, table in BUNDLED_TYPES.items() if name in used}
        return bundled | self.vehicle_types

    @staticmethod
    def operator_id(index: int) -> int:
        return index + 1

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @classmethod
    def from_json(cls, text: str, source: object = "scenario") -> Self:
        return from_json(cls, text, source)
