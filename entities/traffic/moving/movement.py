"""Moving a vehicle: exactly along its lane where its grip allows, and otherwise through its vehicle model."""

import math

import numpy as np

from ....protocol.jit import in_place
from ....protocol.observation import STEP_S
from ....protocol.records import NONE, OFF_ROAD, REMOVED
from ..perceiving.perception import route_line
from ..world.arrays import Row, World, is_in_oncoming_lane, metres_to_line
from ..world.compiling import inlined, wrap
from ..world.navigation import plan
from .dynamics import possible_yaw_rate

VERGE_M = 1.5  # beyond the lane's edge; a vehicle whose centre is further out is off the road
SETTLING_LENGTHS = 0.8  # of its own, at least; any sharper and its tail swings into the next lane


@inlined
def follow_lane(world: World, index: int, metres: float) -> None:
    state, vehicle = world.states[index], world.vehicles[index]
    vehicle.along += metres
    while vehicle.along >= world.points[vehicle.point + 1].along and _pass_point(world, index):
        pass
    link, point = world.links[state.link], world.points[vehicle.point]
    beyond = vehicle.along - point.along
    state.x, state.y = link.x + point.x + beyond * point.cos, link.y + point.y + beyond * point.sin
    state.z, state.pitch = point.z + beyond * point.grade, point.pitch
    state.heading, state.yaw_rate = wrap(point.heading + beyond * point.curvature), state.speed * point.curvature
    state.along = vehicle.along


@inlined
def _pass_point(world: World, index: int) -> bool:
    """On to the next point, which may be on the next link. False at the map's edge."""
    vehicle = world.vehicles[index]
    if vehicle.point + 1 < world.links[world.states[index].link].last_point:
        vehicle.point += 1
        return True
    return _enter_next_link(world, index)


@in_place
def _enter_next_link(world: World, index: int) -> bool:
    state, vehicle = world.states[index], world.vehicles[index]
    link = world.links[state.link]
    if link.next_lane == NONE or vehicle.leave_at < np.inf:
        state.flags |= REMOVED
        return False
    vehicle.along -= link.length
    vehicle.links_passed_m += link.length
    vehicle.links_passed += 1
    vehicle.giving_way = vehicle.shut_out = vehicle.waiting_to_change = 0
    state.leaving = NONE
    plan(world, index, link.next_lane, NONE)
    vehicle.point = world.links[state.link].first_point
    return True


@inlined
def lane_keeping_yaw_rate(world: World, state: Row, vehicle: Row) -> float:
    """Follows the lane's bend, and closes on its centre line without overshoot, before any junction or obstacle."""
    shortest = SETTLING_LENGTHS * state.length
    settling = shortest + 0.4 * state.speed
    if is_in_oncoming_lane(world, state):
        settling = shortest
    elif state.leaving != NONE:
        to_line = metres_to_line(world, state, vehicle)
        settling = max(min(shortest + 1.1 * state.speed, to_line / 4.5, vehicle.room / 3.0), shortest)
    closing = min(max((vehicle.pass_offset - vehicle.offset) / (2 * settling), -0.6), 0.6)
    return state.speed * (world.points[vehicle.point].curvature + 2 * (closing - vehicle.heading_error) / settling)


@in_place
def steer(world: World, index: int, metres: float, yaw_rate: float, tally: Row) -> None:
    """Moves the body freely, then finds where on its link that leaves it."""
    state, vehicle = world.states[index], world.vehicles[index]
    state.yaw_rate = possible_yaw_rate(world.kinds[vehicle.kind], metres / STEP_S, yaw_rate)
    course = state.heading + state.yaw_rate * (STEP_S / 2)
    state.x += metres * math.cos(course)
    state.y += metres * math.sin(course)
    state.heading = wrap(state.heading + state.yaw_rate * STEP_S)

    while vehicle.point > world.links[state.link].first_point and _from_point(world, state, vehicle)[0] < 0.0:
        vehicle.point -= 1
    while True:
        point = world.points[vehicle.point]
        beyond, vehicle.offset = _from_point(world, state, vehicle)
        vehicle.along = point.along + max(beyond, 0.0)
        if vehicle.along < world.points[vehicle.point + 1].along or not _pass_point(world, index):
            break
    state.along, state.z, state.pitch = vehicle.along, point.z + max(beyond, 0.0) * point.grade, point.pitch
    vehicle.heading_error = wrap(state.heading - point.heading - point.curvature * max(beyond, 0.0))

    link = world.links[state.link]
    if vehicle.along > vehicle.pass_until or state.leaving == NONE:
        vehicle.pass_offset = 0.0
    is_in_lane = abs(vehicle.offset) < 0.3 and vehicle.pass_offset == 0.0
    if is_in_lane or vehicle.along + state.length / 2 > link.line - 2.0:
        state.leaving = NONE
    verge = world.lanes[link.lane].width / 2 + VERGE_M
    astray = math.hypot(vehicle.offset, min(beyond + 1.0, 0.0)) > verge and state.leaving == NONE
    if astray and (state.flags & OFF_ROAD or abs(route_line(world, state, vehicle)[1]) > verge):
        tally.off_road += not state.flags & OFF_ROAD
        state.flags |= OFF_ROAD
    else:
        state.flags &= ~OFF_ROAD


@inlined
def _from_point(world: World, state: Row, vehicle: Row) -> tuple[float, float]:
    """Metres forward and to the left of the last point passed."""
    link, point = world.links[state.link], world.points[vehicle.point]
    east, north = state.x - link.x - point.x, state.y - link.y - point.y
    return east * point.cos + north * point.sin, north * point.cos - east * point.sin
