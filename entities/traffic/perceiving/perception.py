"""Fills the observation columns, and notes for the safety layer how much room each vehicle has."""

import math

import numpy as np

from ....protocol import observation as column
from ....protocol.jit import in_place
from ....protocol.observation import SIGHT_M
from ....protocol.records import NONE, REMOVED
from ...motion import BRAKE_LIMIT
from ..world.arrays import PATH_LINKS, SEES_ROUTE, Row, World, is_in_oncoming_lane
from ..world.compiling import PREFETCH_AHEAD, entry, inlined, prefetch, wrap
from ..world.draws import random_bits
from ..world.navigation import look_ahead

LEAST_GAP_M = 0.6  # that the safety layer keeps
PASSING_LENGTHS = 3.0  # of its own, kept behind something parked so that it can steer round
PASSING_WIDTH_M = 0.55


@entry
def perceive(world: World, observations: np.ndarray, draws: np.ndarray, start: int, stop: int, step: int) -> None:
    for index in range(start, stop):
        _prefetch(world, min(index + PREFETCH_AHEAD, stop - 1))
        state, vehicle = world.states[index], world.vehicles[index]
        if state.flags & REMOVED:
            continue
        front = vehicle.along + state.length / 2
        if front > vehicle.light_at or vehicle.along > vehicle.turn_at:
            look_ahead(world, vehicle, front)
        to_light, to_turn = vehicle.light_at - front, vehicle.turn_at - vehicle.along
        gap, lead_speed = _find_leader(world, index, state, vehicle)
        observations[column.SPEED, index] = state.speed
        observations[column.SPEED_LIMIT, index] = min(world.links[state.link].speed_limit, vehicle.ordered_speed)
        observations[column.LIGHT_DISTANCE, index] = to_light if to_light <= SIGHT_M else np.nan
        observations[column.LIGHT_STATE, index] = world.lights[vehicle.signal].state if to_light <= SIGHT_M else np.nan
        observations[column.TURN_DISTANCE, index] = to_turn if to_turn <= SIGHT_M else np.nan
        observations[column.TURN_ANGLE, index] = vehicle.turn_angle if to_turn <= SIGHT_M else np.nan
        observations[column.LEAD_GAP, index] = gap if gap <= SIGHT_M else np.nan
        observations[column.LEAD_SPEED, index] = lead_speed if gap <= SIGHT_M else np.nan
        if vehicle.mode & SEES_ROUTE:
            _see_route(world, observations, index)
        if len(draws):
            draws[index] = _bell_draw(world.seed, state.id, step)


@inlined
def _prefetch(world: World, index: int) -> None:
    vehicle = world.vehicles[index]
    prefetch(world.states, index + PREFETCH_AHEAD)
    prefetch(world.vehicles, index + PREFETCH_AHEAD)
    prefetch(world.nodes, world.nodes[index].ahead)
    prefetch(world.links, vehicle.path[0])
    prefetch(world.links, vehicle.path[1])
    prefetch(world.lights, vehicle.signal)


@inlined
def _bell_draw(seed: int, key: int, step: int) -> float:
    """Zero mean and unit variance, from the sum of four uniform numbers."""
    bits = np.int64(random_bits(~seed, key, step))
    total = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48 & 0xFFFF)
    return float(total - 2 * 0xFFFF) * (math.sqrt(3.0) / 0x10000)


@inlined
def _find_leader(world: World, index: int, state: Row, vehicle: Row) -> tuple[float, float]:
    """The gap to the nearest vehicle on the path, and its speed.

    One that is about to turn off or change lane may hide another, so the search for room goes on past it.
    """
    stopping = state.speed * (0.5 + state.speed / world.kinds[vehicle.kind].braking)
    matters_within = 3.0 + PASSING_LENGTHS * state.length + stopping
    origin = -vehicle.along - state.length / 2  # of the link being searched, seen from the bumper
    nearest, lead_speed, room = np.inf, 0.0, np.inf
    vehicle.behind_parked = False
    ahead, link, at = 0, state.link, world.nodes[index].ahead
    while True:
        if at == NONE:
            origin += world.links[link].length
            ahead += 1
            far_enough = origin > (SIGHT_M + 10.0 if nearest == np.inf else matters_within)
            if far_enough or ahead == PATH_LINKS or vehicle.path[ahead] == NONE:
                break
            link = vehicle.path[ahead]
            at = world.rearmost[world.links[link].lane]
            continue
        node = world.nodes[at]
        is_being_passed = node.wreck and vehicle.pass_offset != 0.0 and ahead == 0 and node.along < vehicle.pass_until
        if not is_being_passed and (node.link == link or node.along < min(node.parted, world.links[link].length)):
            gap = origin + node.along - node.half_length
            if nearest == np.inf:
                nearest, lead_speed = gap, node.speed
            to_pass = node.parked and ahead == 0 and not node.inside and gap < SIGHT_M
            to_pass = to_pass and (node.wreck or _has_neighbour(world, link))
            vehicle.behind_parked |= to_pass
            if gap > matters_within and not to_pass:
                break
            room = min(room, _room_behind(world, at, gap, state) - to_pass * PASSING_LENGTHS * state.length)
            if node.link == link and not node.changing:
                break
        at = node.ahead
    if state.leaving != NONE and not is_in_oncoming_lane(world, state):
        room = min(room, _room_in_old_lane(world, index))
    vehicle.room = room
    return nearest, lead_speed


@inlined
def _has_neighbour(world: World, link: int) -> bool:
    lane = world.lanes[world.links[link].lane]
    return lane.left != NONE or lane.right != NONE


@inlined
def _room_behind(world: World, at: int, gap: float, state: Row) -> float:
    node = world.nodes[at]
    bend = min(abs(wrap(node.heading - state.heading)), 1.0)
    margin = LEAST_GAP_M + 0.7 * state.width * bend  # in a bend, corners close up
    if len(world.vehicles) <= at < len(world.states):
        margin += world.remote_margin
    return gap - margin + node.speed * node.speed * (-0.5 / BRAKE_LIMIT)


@in_place
def _room_in_old_lane(world: World, index: int) -> float:
    """During a lane change, until its nose is far enough across to pass whatever is ahead there."""
    state, vehicle, shadow = world.states[index], world.vehicles[index], world.nodes[len(world.states) + index]
    across = shadow.aside + shadow.half_length * vehicle.heading_error * (1.0 if vehicle.offset < 0.0 else -1.0)
    at = shadow.ahead
    while at != NONE:
        node = world.nodes[at]
        if node.changing or across < shadow.half_width + node.half_width + PASSING_WIDTH_M:
            return _room_behind(world, at, node.along - node.half_length - shadow.along - shadow.half_length, state)
        at = node.ahead
    return np.inf


@in_place
def _see_route(world: World, observations: np.ndarray, index: int) -> None:
    state, vehicle = world.states[index], world.vehicles[index]
    segment_heading, offset = route_line(world, state, vehicle)
    next_heading, to_waypoint, start = segment_heading, np.inf, 0.0
    for ahead in range(PATH_LINKS):
        if vehicle.path[ahead] == NONE or to_waypoint < np.inf:
            break
        link = world.links[vehicle.path[ahead]]
        for at in range(link.first_turn, link.last_turn):
            turn = world.turns[at]
            if start + turn.middle >= vehicle.along:
                next_heading = segment_heading + turn.angle
                to_waypoint = math.hypot(link.x + turn.x - state.x, link.y + turn.y - state.y)
                break
        start += link.length
    observations[column.HEADING, index] = state.heading
    observations[column.WAYPOINT_DISTANCE, index] = to_waypoint if to_waypoint < np.inf else start - vehicle.along
    observations[column.CENTRE_OFFSET, index] = offset
    observations[column.SEGMENT_HEADING, index] = wrap(segment_heading)
    observations[column.NEXT_HEADING, index] = wrap(next_heading)


@inlined
def route_line(world: World, state: Row, vehicle: Row) -> tuple[float, float]:
    """The heading of the route's centre line, and the vehicle's offset from it.

    In a turn that is the entry line up to the middle, which is where the corner's bisector crosses, then the exit line.
    """
    link = world.links[state.link]
    for at in range(link.first_turn, link.last_turn):
        turn = world.turns[at]
        if turn.start <= vehicle.along < turn.end:
            heading = turn.heading + (turn.angle if vehicle.along > turn.middle else 0.0)
            east, north = state.x - link.x - turn.x, state.y - link.y - turn.y
            return heading, north * math.cos(heading) - east * math.sin(heading)
    point = world.points[vehicle.point]
    return point.heading + point.curvature * (vehicle.along - point.along), vehicle.offset
