"""The arrays that the traffic kernels share.

A step reads other vehicles only through `nodes`, a snapshot of everybody's published states, and each vehicle writes
only its own rows. So vehicles can be stepped in any order, on any thread, in any process, with one result.
"""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from ....protocol.counters import Counters
from ....protocol.records import NONE
from ....scenarios.maps.graph import record
from .compiling import inlined

Row = Any  # one record of a structured array, whose fields compiled code reads as attributes
Table = Any  # an array of them, or of plain numbers

PATH_LINKS = 8  # planned ahead; no lane is shorter than 10 m, so these reach as far as a driver sees
SPARE_NODES = 4096  # and two for each state: for the other links that outside entities are in the way on
PULLING_OUT_LENGTHS = 2.8  # of its own, that a vehicle needs behind a wreck
PASSING_ZONE_LENGTHS = 20.0  # of its own: so much of the oncoming lane is kept clear for one that passes a wreck

# The bits of a vehicle's mode.
GUARDED = 1  # the safety layer is on
STEERED = 2  # by its agent's or operator's yaw rate, rather than along its lane
SEES_ROUTE = 4  # its observations include the route's columns
OPERATED = 8
IN_CONVOY = 16

KIND = record(
    integers="tracked",
    reals="acceleration braking top_speed grip tightest_curvature track_gauge pivot_rate",
)
VEHICLE = np.dtype(
    [
        ("along", "f8"),
        ("links_passed_m", "f8"),
        ("key", "u8"),  # of its choices of way; a convoy shares one
        ("path", "i4", PATH_LINKS),  # its link and those to come, then -1
        ("point", "i4"),  # the last one that it has passed
        ("goal", "i4"),
        ("links_passed", "i4"),
        ("signal", "i4"),  # the next one on its path, or -1
        *((name, "f4") for name in ("light_at", "turn_at", "turn_angle", "next_line_at", "leave_at")),  # as `along`
        *((name, "f4") for name in ("offset", "heading_error")),  # from its lane's centre line, left positive
        ("room", "f4"),  # m that it could go before touching anyone, if they all braked as hard as they can
        *((name, "f4") for name in ("pass_offset", "pass_until")),  # to keep while it passes a wreck, and how far
        *((name, "f4") for name in ("ordered_speed", "speed_cap", "cap_braking")),
        *((name, "i2") for name in ("standing", "giving_way", "shut_out", "waiting_to_change", "idle")),  # steps
        *((name, "i1") for name in ("kind", "mode", "granted", "route_side", "behind_parked")),  # left is 1, right -1
    ],
    align=True,
)
NODE = record(
    integers="ahead link claim",  # the next node along the lane, or -1
    reals="along speed half_length half_width heading parted aside",  # aside: m from a lane that it is leaving
)
NODE = np.dtype([*NODE.descr, *((name, "?") for name in ("inside", "changing", "parked", "wreck"))], align=True)
LIGHT = record(integers="state changed changes fired")  # the rest are steps
TALLY = np.dtype([(field.name, "i8") for field in fields(Counters)])


class World(NamedTuple):
    lanes: Table  # these eight are a scenarios.maps.graph.Network
    links: Table
    arrivals: Table
    points: Table
    turns: Table
    conflicts: Table
    signals: Table
    phases: Table
    goals: Table  # these two are from scenarios.routes
    approaches: Table
    atlas: Table  # see atlas.py
    kinds: Table
    lights: Table  # one for each signal
    vehicles: Table  # what only the owner knows of each own vehicle
    states: Table  # the own vehicles, then everybody else
    nodes: Table  # one for each state, one more for each in the lane that it is leaving, then spare ones
    rearmost: Table  # each lane's first node, or -1
    seed: int
    settle_steps: int  # after which whatever others did in a step has been heard
    remote_margin: float  # m by which the positions of others may be wrong


@inlined
def is_a_body(state: Row) -> bool:
    """Another federate may publish anything. What no body on the map could be is ignored."""
    has_size = 0.0 <= state.length < 1000.0 and 0.0 <= state.width < 1000.0
    return has_size and abs(state.x) + abs(state.y) + abs(state.heading) + 1e4 * abs(state.speed) < 4e6


@inlined
def is_in_oncoming_lane(world: World, state: Row) -> bool:
    return state.leaving != NONE and world.lanes[state.leaving].road != world.lanes[world.links[state.link].lane].road


@inlined
def metres_to_line(world: World, state: Row, vehicle: Row) -> float:
    """From its bumper to the line at the end of its lane; negative once it is in the junction."""
    return world.links[state.link].line - vehicle.along - state.length / 2
