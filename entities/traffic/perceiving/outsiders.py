"""Entities whose owners do not know the map, such as those of DIS: where they are in the way."""

import math

from ....protocol.jit import in_place
from ....protocol.observation import GREEN
from ....protocol.records import NONE, SIMULATED_HERE
from ....scenarios.maps.graph import CAR
from ..world.arrays import PULLING_OUT_LENGTHS, Row, World
from ..world.atlas import near
from ..world.compiling import inlined
from ..world.locating import add_node, is_level, nearest_link, project

CLEAR_M = CAR.width / 2 + 0.5  # from a link's centre line to a body that is not in the way
FORESIGHT_S = 3.0  # for an outside entity that follows no lane, such as a person crossing
FORESIGHT_STRIDE_M = 1.5
MOST_FORESIGHT_M = 45.0
ALIGNED = 0.7  # the cosine of the angle within which a body follows a lane
CLAIMING_S = 5.0  # before the line


@in_place
def add_outsider(world: World, index: int, spare: int) -> int:
    """Places an entity whose owner does not know the map: on its own link, and on each other that it is in the way on.

    Returns the next spare node.
    """
    state, reach = world.states[index], _foreseen_metres(world.states[index])
    own, _ = nearest_link(world, state)
    if own != NONE:
        along, _, at = project(world, own, state.x, state.y)
        aligned = math.cos(state.heading - world.points[at].heading)
        if along < world.links[own].line:
            own = _straightest(world, world.links[own].lane)
        _add_body(world, index, state, own, along, aligned)
        if aligned > ALIGNED and state.length > 1.0:
            world.nodes[index].claim, reach = _outsiders_claim(world, state, own, along), 0.0

    cos, sin = math.cos(state.heading), math.sin(state.heading)
    first, last = near(world.atlas, state.x, state.y)
    for listed in range(first, last):
        other, onward = int(world.atlas[listed]), 0.0
        link = world.links[other]
        while other != own and onward <= abs(reach):
            ahead = math.copysign(onward, reach)
            along, apart, at = project(world, other, state.x + ahead * cos, state.y + ahead * sin)
            turn = state.heading - world.points[at].heading
            aligned, across = math.cos(turn), abs(math.sin(turn))
            is_in_the_way = apart < (state.length * across + state.width * abs(aligned)) / 2 + CLEAR_M
            if is_in_the_way and 0.0 < along < link.length - 0.01 and is_level(world, state, at, along):
                is_listed = own != NONE and world.links[own].lane == link.lane
                is_listed = along < link.line and (is_listed or other != world.lanes[link.lane].first_link)
                if not is_listed and spare < len(world.nodes):
                    _add_body(world, spare, state, other, along, aligned)
                    world.nodes[spare].half_length += world.remote_margin
                    spare += 1
                break
            onward += max(FORESIGHT_STRIDE_M, apart - (state.length + state.width) / 2 - CLEAR_M)
    return spare


@in_place
def mark_trapped(world: World, wreck: int) -> None:
    """Nobody reverses, so a vehicle that is too close behind a wreck to pull out is passed together with it."""
    nodes = world.nodes
    ahead = wreck
    while True:
        at, behind = world.rearmost[world.links[nodes[wreck].link].lane], NONE
        while at != ahead:
            at, behind = nodes[at].ahead, behind if nodes[at].changing else at
        if behind == NONE:
            return
        gap = nodes[ahead].along - nodes[ahead].half_length - nodes[behind].along - nodes[behind].half_length
        if gap >= PULLING_OUT_LENGTHS * 2 * nodes[behind].half_length:
            return
        nodes[behind].wreck = nodes[behind].parked = True
        ahead = behind


@inlined
def _foreseen_metres(state: Row) -> float:
    metres = min(abs(state.speed) * FORESIGHT_S, MOST_FORESIGHT_M)
    if state.speed * state.acceleration < 0.0:
        metres = min(metres, state.speed * state.speed / (2 * abs(state.acceleration)))
    return math.copysign(metres, state.speed)


@inlined
def _straightest(world: World, lane: int) -> int:
    best = world.lanes[lane].first_link
    for index in range(best, world.lanes[lane].last_link):
        if abs(world.links[index].angle) < abs(world.links[best].angle):
            best = index
    return best


@inlined
def _outsiders_claim(world: World, state: Row, link_index: int, along: float) -> int:
    """As for an operator, traffic keeps out of the way of one that is driving on over the line."""
    link = world.links[link_index]
    to_line = link.line - along - state.length / 2
    braking = -1.3 * state.acceleration
    if link.signal != NONE and world.lights[link.signal].state != GREEN:
        braking = max(braking, 3.0)
    is_stopping = state.speed < 1.0 or state.speed * state.speed < 2 * braking * (to_line + 1.0)
    return 0 if link.guarded and not is_stopping and to_line < CLAIMING_S * state.speed else NONE


@in_place
def _add_body(world: World, index: int, state: Row, link: int, along: float, aligned: float) -> None:
    add_node(world, index, state, link, along)
    node, is_outside = world.nodes[index], not state.flags & SIMULATED_HERE
    node.speed, node.claim, node.changing = max(state.speed * aligned, 0.0), NONE, False
    node.wreck = node.parked and is_outside
    node.parked = node.parked or (is_outside and abs(state.speed) < 0.1)
