"""Passing a wreck by the oncoming lane, on a road that has no other.

The vehicle stays on its own link, a lane's width aside, and publishes the oncoming lane as the one that it overlaps.
"""

import math

from ....protocol.jit import in_place
from ....protocol.records import NONE
from ....scenarios.maps.graph import CAR
from ..world.arrays import GUARDED, IN_CONVOY, PASSING_ZONE_LENGTHS, PULLING_OUT_LENGTHS, STEERED, Row, World
from ..world.atlas import near
from ..world.locating import is_level, project
from .lane_changes import has_gap

PASSING_M_S = 4.0
PULLING_IN_LENGTHS = 5.0  # of its own, that it needs beyond the wreck
WIDEST_M = CAR.width + 0.8


@in_place
def try_to_pass(world: World, index: int, tally: Row) -> None:
    state, vehicle, at = world.states[index], world.vehicles[index], world.nodes[index].ahead
    link = world.links[state.link]
    lane = world.lanes[link.lane]
    is_free_to = vehicle.mode & (GUARDED | STEERED | IN_CONVOY) == GUARDED and state.leaving == NONE
    is_able_to = state.speed <= PASSING_M_S and state.width <= WIDEST_M and lane.left == NONE and lane.right == NONE
    if not (is_free_to and is_able_to and at != NONE and world.nodes[at].wreck):
        return
    front = vehicle.along + state.length / 2
    gap = world.nodes[at].along - world.nodes[at].half_length - front
    if gap < PULLING_OUT_LENGTHS * state.length:
        return

    past = back_in = math.inf  # the ends of the wrecks, which may be several, and of the whole manoeuvre
    while at != NONE and world.nodes[at].along - world.nodes[at].half_length < back_in:
        if not world.nodes[at].wreck:
            return
        past = world.nodes[at].along + world.nodes[at].half_length
        back_in, at = past + PULLING_IN_LENGTHS * state.length, world.nodes[at].ahead
    zone = PASSING_ZONE_LENGTHS * state.length
    if back_in > min(link.line, vehicle.along + zone - 2 * state.length):
        return
    oncoming, along, offset = _oncoming_lane(world, state, lane.width)
    if oncoming != NONE and has_gap(world, oncoming, along - zone / 2, zone / 2, 0.0):
        state.leaving, vehicle.pass_offset, vehicle.pass_until = oncoming, offset, past + state.length / 2
        tally.lane_changes += 1


@in_place
def _oncoming_lane(world: World, state: Row, width: float) -> tuple[int, float, float]:
    """The lane that runs the other way beside a vehicle, how far along it that is, and how far to its left."""
    first, last = near(world.atlas, state.x, state.y)
    for listed in range(first, last):
        link_index = int(world.atlas[listed])
        link = world.links[link_index]
        along, apart, at = project(world, link_index, state.x, state.y)
        point = world.points[at]
        is_opposed = math.cos(state.heading - point.heading) < -0.9 and is_level(world, state, at, along)
        if is_opposed and 0.0 < along < link.line and 0.8 * width < apart < 1.3 * width:
            to_its_left = (state.y - link.y - point.y) * point.cos - (state.x - link.x - point.x) * point.sin
            return link.lane, along, math.copysign(apart, to_its_left)
    return NONE, 0.0, 0.0
