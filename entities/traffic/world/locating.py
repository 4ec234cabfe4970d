"""Finding where on the lanes a body is, and listing it there."""

import math

import numpy as np

from ....protocol.jit import in_place
from ....protocol.records import NONE, PARKED
from ....scenarios.maps.boxes import HEADROOM_M
from .arrays import Row, World
from .atlas import near
from .compiling import inlined, wrap

METRES_PER_RADIAN = 1.5  # how a wrong heading weighs against a wrong place, in finding an entity's link


@inlined
def add_node(world: World, index: int, state: Row, link_index: int, along: float) -> None:
    nodes = world.nodes
    node, link = nodes[index], world.links[link_index]
    node.link, node.along, node.parted, node.claim = link_index, along, link.parted, state.claim
    node.speed, node.heading = state.speed, state.heading
    node.half_length, node.half_width = state.length / 2, state.width / 2
    node.inside = along + node.half_length > link.line
    node.changing, node.parked, node.wreck = state.leaving != NONE, state.flags & PARKED != 0, False
    behind, ahead = NONE, world.rearmost[link.lane]
    while ahead != NONE and (
        nodes[ahead].along < node.along or (nodes[ahead].along == node.along and id_of(world, ahead) < state.id)
    ):
        behind, ahead = ahead, nodes[ahead].ahead
    node.ahead = ahead
    if behind == NONE:
        world.rearmost[link.lane] = index
    else:
        nodes[behind].ahead = index


@inlined
def id_of(world: World, node: int) -> int:
    """It only breaks ties, so any id will do for a spare node."""
    return world.states[node % len(world.states)].id


@in_place
def project(world: World, link_index: int, x: float, y: float) -> tuple[float, float, int]:
    """The nearest place on a link: how far along it is, how far from there (x, y) is, and the point before it."""
    link = world.links[link_index]
    best_along, least, best_point = 0.0, np.inf, link.first_point
    for index in range(link.first_point, link.last_point):
        point = world.points[index]
        east, north = x - link.x - point.x, y - link.y - point.y
        forward = min(max(east * point.cos + north * point.sin, 0.0), world.points[index + 1].along - point.along)
        apart = (east - forward * point.cos) ** 2 + (north - forward * point.sin) ** 2
        if apart < least:
            best_along, least, best_point = point.along + forward, apart, index
    return best_along, math.sqrt(least), best_point


@inlined
def is_level(world: World, state: Row, point_index: int, along: float) -> bool:
    point = world.points[point_index]
    return abs(state.z - point.z - point.grade * (along - point.along)) < HEADROOM_M


@in_place
def nearest_link(world: World, state: Row) -> tuple[int, float]:
    """The link that a body stands in the way on, if any, and how badly it fits there, in metres."""
    best, least = NONE, np.inf
    first, last = near(world.atlas, state.x, state.y)
    for listed in range(first, last):
        index = int(world.atlas[listed])
        link = world.links[index]
        along, apart, at = project(world, index, state.x, state.y)
        level = is_level(world, state, at, along)
        misfit = apart + METRES_PER_RADIAN * abs(wrap(state.heading - world.points[at].heading))
        if level and apart < (world.lanes[link.lane].width + state.width) / 2 and misfit < least:
            best, least = index, misfit
    return best, least
