"""Vehicles in a shared world: fleets of agents, and the seat of an operator. No clock and no socket."""

from ...protocol.counters import Counters
from .commands import FIRST_CREATED_ID, Create, Order, Remove, Route
from .exercise import Exercise
from .fleet import Fleet
from .seat import Controls, Seat
from .stand_in import StandIn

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
