"""What an instructor can tell the fleets. Every fleet is given every command, and applies it at the stated step."""

from collections.abc import Sequence
from dataclasses import dataclass

FIRST_CREATED_ID = 500_000  # operators have the lowest ids, then come convoys, these, and populations
LAST_CREATED_ID = 999_999


@dataclass(frozen=True)
class Create:
    """Adds a vehicle that roams. It appears three steps after `step`, or as soon after as its place has room."""

    step: int
    id: int
    agent: str  # the text of an agent file, or "doctrine"
    vehicle: str = "car"
    near: tuple[float, float] | None = None
    observed: bool = False


@dataclass(frozen=True)
class Remove:
    step: int
    id: int


@dataclass(frozen=True)
class Order:
    step: int
    convoy: str
    order: str  # halt, resume, speed or reroute
    route: Sequence[tuple[float, float]] = ()
    speed: float | None = None


@dataclass(frozen=True)
class Route:
    """Sends one vehicle past some places, after which it roams."""

    step: int
    id: int
    route: Sequence[tuple[float, float]]


Command = Create | Remove | Order | Route
