"""Vehicles in a shared world: fleets of agents, and the seat of an operator. No clock and no socket."""

from ...protocol.counters import Counters
from .commands import FIRST_CREATED_ID, Create, Order, Remove, Route
from .exercise import Exercise
from .forces.fleet import Fleet
from .operated.seat import Controls, Seat
from .operated.stand_in import StandIn

__all__ = [
    "FIRST_CREATED_ID",
    "Controls",
    "Counters",
    "Create",
    "Exercise",
    "Fleet",
    "Order",
    "Remove",
    "Route",
    "Seat",
    "StandIn",
]
