"""Changing lane, for the route or to pass something parked."""

import numpy as np

from ....protocol.jit import in_place
from ....protocol.observation import STEP_S
from ....protocol.records import NONE
from ..world.arrays import IN_CONVOY, Row, World
from ..world.compiling import inlined
from ..world.locating import project
from ..world.navigation import plan
from .right_of_way import GENTLE_BRAKING

LAST_CHANGE_LENGTHS = 4.0  # of its own, from the bumper to the line, at a crawl
LAST_CHANGE_S = 1.5  # and this much more at speed
CHANGE_PATIENCE_STEPS = 300  # then it stays in its lane and finds another way
ROAMING_CHANGE_M_S = 5.0  # any slower and it might stand across two lanes of a queue, for no good reason
PARKED_SIGHT_M = 80.0


@inlined
def room_to_wait_for_change(world: World, state: Row, vehicle: Row) -> float:
    """One that has a goal waits for a gap while there is still room to change. A roamer just goes another way."""
    room = world.links[state.link].line - vehicle.along - state.length * (0.5 + LAST_CHANGE_LENGTHS)
    if vehicle.goal < 0 or room < 0.0 or vehicle.waiting_to_change >= CHANGE_PATIENCE_STEPS:
        return np.inf
    vehicle.waiting_to_change += state.speed < 1.0
    return room - 1.0


@in_place
def try_change(world: World, index: int, side: int, tally: Row) -> None:
    """Called once the vehicle has moved. If it changes, it is on the new lane at once, offset by a lane's width."""
    state, vehicle, node = world.states[index], world.vehicles[index], world.nodes[index]
    lane_index = world.links[state.link].lane
    lane = world.lanes[lane_index]
    target = lane.left if side == 1 else lane.right
    can_steer_round = vehicle.room > LAST_CHANGE_S * state.speed - 0.8 * state.length  # its room ends well back
    passing = vehicle.behind_parked and can_steer_round and not vehicle.mode & IN_CONVOY
    to_line = lane.length - vehicle.along - state.length / 2
    changing_s = max(LAST_CHANGE_S, state.speed / (2 * GENTLE_BRAKING) - 1.5)
    needed = LAST_CHANGE_LENGTHS * state.length + state.speed * changing_s
    if target == NONE or state.leaving != NONE or node.link != state.link or to_line < needed:
        return
    is_worth_it = vehicle.goal >= 0 or state.speed > ROAMING_CHANGE_M_S
    if not (passing or (side == vehicle.route_side and is_worth_it and not vehicle.behind_parked)):
        return
    first_link = world.lanes[target].first_link
    along, apart, point = project(world, first_link, state.x, state.y)
    if along < 1.0 or not has_gap(world, target, along - state.speed * STEP_S, state.length / 2, state.speed):
        return
    vehicle.links_passed_m += vehicle.along - along
    vehicle.along, vehicle.offset = along, -side * apart
    state.along, state.leaving = along, lane_index
    plan(world, index, target, NONE)
    vehicle.point = point + world.links[state.link].first_point - world.links[first_link].first_point
    tally.lane_changes += 1


@in_place
def has_gap(world: World, lane_index: int, along: float, half_length: float, speed: float) -> bool:
    """Whether a vehicle could appear here without making anyone brake hard, or cutting in ahead of a claim."""
    at = world.rearmost[lane_index]
    while at != NONE:
        node = world.nodes[at]
        gap = abs(node.along - along) - node.half_length - half_length - world.remote_margin
        if node.along < along:
            if node.claim != NONE or gap < _comfortable_gap(node.speed, speed):
                return False
        elif gap < _comfortable_gap(speed, node.speed) or (node.parked and gap < PARKED_SIGHT_M):
            return False
        at = node.ahead
    lane = world.lanes[lane_index]
    for arrival in range(lane.first_arrival, lane.last_arrival):
        link = world.links[world.arrivals[arrival]]
        at = world.rearmost[link.lane]
        while at != NONE:
            node = world.nodes[at]
            gap = link.length - node.along + along - node.half_length - half_length - world.remote_margin
            if node.link == world.arrivals[arrival] and gap < _comfortable_gap(node.speed, speed):
                return False
            at = node.ahead
    return True


@inlined
def _comfortable_gap(speed: float, lead_speed: float) -> float:
    return 2.5 + 0.7 * speed + max(speed * speed - lead_speed * lead_speed, 0.0) / (2 * GENTLE_BRAKING)
