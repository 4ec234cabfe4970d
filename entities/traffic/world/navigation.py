"""Which way a vehicle goes, and the lights, turns and lines that lie on that way."""

import math

import numpy as np

from ....protocol.jit import in_place
from ....protocol.records import NONE
from ....scenarios.routes import LEAVE, SHORTEST_CHANGE_M, lane_change_cost
from .arrays import PATH_LINKS, Row, Table, World
from .compiling import inlined
from .draws import random_below, random_share

LEAST_TURN_RAD = math.radians(15)  # a slighter bend is a waypoint, but is not observed as a turn

_lane_change_cost = inlined(lane_change_cost)


@in_place
def plan(world: World, index: int, lane: int, link: int) -> None:
    """Puts a vehicle on `link` of `lane`, or on the one that it chooses if that is NONE, and plans on from there."""
    vehicle = world.vehicles[index]
    goal, along = vehicle.goal, vehicle.along - 5.0  # it may have come a step's length into the lane
    vehicle.next_line_at = np.inf
    start = 0.0
    for ahead in range(PATH_LINKS):
        if lane == NONE:
            vehicle.path[ahead] = NONE
            continue
        goal, leave_at = _pass_goals(world, vehicle.key, vehicle.links_passed + ahead, goal, lane, along)
        chosen, side = _choose(world, vehicle.key, vehicle.links_passed + ahead, goal, lane)
        if ahead == 0:
            vehicle.goal, vehicle.route_side = goal, side if link == NONE else 0
            vehicle.leave_at = min(vehicle.leave_at, leave_at)
            chosen = chosen if link == NONE else link
        elif world.links[chosen].guarded:
            vehicle.next_line_at = min(vehicle.next_line_at, start + world.links[chosen].line)
        vehicle.path[ahead] = chosen
        start += world.links[chosen].length
        lane, along = world.links[chosen].next_lane, 0.0
    state = world.states[index]
    state.link, state.claim, vehicle.granted = vehicle.path[0], NONE, False
    vehicle.light_at = vehicle.turn_at = -np.inf  # so that perception looks for them


@inlined
def _pass_goals(world: World, key: int, count: int, goal: int, lane: int, along: float) -> tuple[int, float]:
    """The goal after those that lie ahead in this lane, and where in it the vehicle leaves, if it does."""
    for _ in range(len(world.goals)):
        if goal < 0 or not along <= world.approaches[goal, lane].arrival < np.inf:
            break
        along, following = world.approaches[goal, lane].arrival, world.goals[goal]
        if following.first_next == LEAVE:
            return LEAVE, along
        choices = following.last_next - following.first_next
        if choices == 1:
            goal = following.first_next
        else:
            onward = 1 + random_below(choices - 1, world.seed, key, ~count)  # to any but the one just reached
            goal = following.first_next + (goal - following.first_next + onward) % choices
    return goal, np.inf


@inlined
def _choose(world: World, key: int, count: int, goal: int, lane_index: int) -> tuple[int, int]:
    """The link to take from this lane, and the side of a lane from which it would rather go."""
    lane = world.lanes[lane_index]
    can_change = lane.length >= SHORTEST_CHANGE_M
    if goal >= 0 and world.approaches[goal, lane_index].cost < np.inf:
        best, least = lane.first_link, np.inf
        for index in range(lane.first_link, lane.last_link):
            link = world.links[index]
            if link.next_lane != NONE:
                cost = link.length / link.speed_limit + world.approaches[goal, link.next_lane].cost
                if cost < least:
                    best, least = index, cost
        side = 0
        for neighbour, toward in ((lane.left, 1), (lane.right, -1)):
            if can_change and neighbour != NONE:
                cost = world.approaches[goal, neighbour].cost + _lane_change_cost(lane.length)
                if cost < least - 0.01:
                    side, least = toward, cost
        return best, side

    leftmost = lane
    while leftmost.left != NONE:
        leftmost = world.lanes[leftmost.left]
    draw = random_share(world.seed, key, count)
    wished = world.links[_draw_link(world.links, world.lanes[lane.road].first_link, leftmost.last_link, draw)]
    for index in range(lane.first_link, lane.last_link):
        next_lane = world.links[index].next_lane
        if NONE in (next_lane, wished.next_lane) or world.lanes[next_lane].road == world.lanes[wished.next_lane].road:
            return index, 0
    side = (1 if wished.lane > lane_index else -1) if can_change else 0
    return _draw_link(world.links, lane.first_link, lane.last_link, draw), side


@inlined
def _draw_link(links: Table, first: int, last: int, draw: float) -> int:
    """By appeal, for a draw from 0 to 1."""
    total = 0.0
    for index in range(first, last):
        total += links[index].appeal
    draw *= total
    while first + 1 < last and draw >= links[first].appeal:
        draw -= links[first].appeal
        first += 1
    return first


@inlined
def look_ahead(world: World, vehicle: Row, front: float) -> None:
    """Finds the next light and the next turn on the path."""
    vehicle.light_at = vehicle.turn_at = np.inf
    start = 0.0
    for ahead in range(PATH_LINKS):
        if vehicle.path[ahead] == NONE:
            break
        link = world.links[vehicle.path[ahead]]
        if link.signal != NONE and front <= start + link.line < vehicle.light_at:
            vehicle.light_at, vehicle.signal = start + link.line, link.signal
        for index in range(link.first_turn, link.last_turn):
            turn = world.turns[index]
            if abs(turn.angle) >= LEAST_TURN_RAD and vehicle.along <= start + turn.middle < vehicle.turn_at:
                vehicle.turn_at, vehicle.turn_angle = start + turn.middle, turn.angle
        start += link.length
