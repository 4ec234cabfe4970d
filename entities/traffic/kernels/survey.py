"""The start of a step: who is on which lane, in what order, and what each signal shows."""

import math

import numpy as np

from ....protocol.dead_reckoning import wrap
from ....protocol.observation import SIGHT_M
from ....protocol.records import NONE, OFF_ROAD, PARKED, REMOVED, SIMULATED_HERE
from ....scenarios.maps.boxes import HEADROOM_M
from .world import PREFETCH_AHEAD, Row, World, entry, inlined, is_a_body, prefetch, seldom

METRES_PER_RADIAN = 1.5  # how a wrong heading weighs against a wrong place, in finding an entity's link


@entry
def survey(world: World, count: int, step: int) -> None:
    """Lists each lane's vehicles from the rearmost on. The list includes those in the junction at its end."""
    for lane in range(len(world.rearmost)):
        world.rearmost[lane] = NONE
    for index in range(count):
        prefetch(world.states, index + 4 * PREFETCH_AHEAD)
        prefetch(world.links, world.states[min(index + 2 * PREFETCH_AHEAD, count - 1)].link)
        soon = world.states[min(index + PREFETCH_AHEAD, count - 1)].link
        if 0 <= soon < len(world.links):
            prefetch(world.nodes, world.rearmost[world.links[soon].lane])
        state = world.states[index]
        world.nodes[index].ahead = NONE
        if state.flags & (REMOVED | OFF_ROAD):
            continue
        if index >= len(world.vehicles) and not (is_a_body(state) and _is_placed(world, state)):
            continue
        _add_node(world, index, state, state.link, state.along)
        if 0 <= state.leaving < len(world.lanes):
            old_link = world.lanes[state.leaving].first_link
            shadow = len(world.states) + index
            along, aside, _ = project(world, old_link, state.x, state.y)
            _add_node(world, shadow, state, old_link, along)
            world.nodes[shadow].claim, world.nodes[shadow].aside = NONE, aside
    for signal in range(len(world.signals)):
        if step >= world.lights[signal].changes:
            _update_light(world, signal, step)


@inlined
def _is_placed(world: World, state: Row) -> bool:
    """Finds the link of an entity whose owner does not know the map."""
    if 0 <= state.link < len(world.links) and abs(state.along) < 1e6:
        return True
    if abs(state.speed) < 0.1 and not state.flags & SIMULATED_HERE:
        state.flags |= PARKED
    state.link, _ = nearest_link(world, state)
    if state.link != NONE:
        state.along, _, _ = project(world, state.link, state.x, state.y)
        state.speed *= max(math.cos(state.heading - _heading_at(world, state.link, state.along)), 0.0)
    return state.link != NONE


@inlined
def _add_node(world: World, index: int, state: Row, link_index: int, along: float) -> None:
    nodes = world.nodes
    node, link = nodes[index], world.links[link_index]
    node.link, node.along, node.parted, node.claim = link_index, along, link.parted, state.claim
    node.speed, node.heading = state.speed, state.heading
    node.half_length, node.half_width = state.length / 2, state.width / 2
    node.inside = along + node.half_length > link.line
    node.changing, node.parked = state.leaving != NONE, state.flags & PARKED != 0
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
    return world.states[node % len(world.states)].id


@seldom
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
def _heading_at(world: World, link_index: int, along: float) -> float:
    link = world.links[link_index]
    index = link.first_point
    while index + 1 < link.last_point and world.points[index + 1].along <= along:
        index += 1
    return world.points[index].heading


@seldom
def nearest_link(world: World, state: Row) -> tuple[int, float]:
    """The link that a body stands in the way on, if any, and how badly it fits there, in metres."""
    best, least = NONE, np.inf
    for index in range(len(world.links)):
        link = world.links[index]
        if (state.x - link.x) ** 2 + (state.y - link.y) ** 2 > (link.length + 25.0) ** 2:
            continue
        along, apart, at = project(world, index, state.x, state.y)
        point = world.points[at]
        level = abs(state.z - point.z - point.grade * (along - point.along)) < HEADROOM_M
        misfit = apart + METRES_PER_RADIAN * abs(wrap(state.heading - point.heading))
        if level and apart < (world.lanes[link.lane].width + state.width) / 2 and misfit < least:
            best, least = index, misfit
    return best, least


@inlined
def _update_light(world: World, index: int, step: int) -> None:
    signal, light = world.signals[index], world.lights[index]
    cycle = world.phases[signal.last_phase - 1].until
    if signal.trigger == 0.0:
        into_cycle = (step + signal.offset) % cycle
    else:
        nearest = _nearest_to_line(world, signal.lane)
        if light.fired == NONE and nearest <= signal.trigger:
            light.fired = step
        elif step - light.fired >= cycle and nearest > max(signal.trigger, SIGHT_M):
            light.fired = NONE
        into_cycle = -1 if light.fired == NONE else step - light.fired
    phase = signal.first_phase
    while phase + 1 < signal.last_phase and into_cycle >= world.phases[phase].until:
        phase += 1
    if signal.trigger == 0.0:
        light.changes = step + world.phases[phase].until - into_cycle
    if light.state != world.phases[phase].state:
        light.state, light.changed = world.phases[phase].state, step


@inlined
def _nearest_to_line(world: World, lane_index: int) -> float:
    """From the line back to the nearest bumper, over all the lanes of the road."""
    nearest = np.inf
    lane_index = world.lanes[lane_index].road
    while lane_index != NONE:
        at = world.rearmost[lane_index]
        while at != NONE and not world.nodes[at].inside:
            node = world.nodes[at]
            nearest = min(nearest, world.lanes[lane_index].length - node.along - node.half_length)
            at = node.ahead
        lane_index = world.lanes[lane_index].left
    return nearest
