"""The start of a step: who is on which lane, in what order, and what each signal shows."""

import numpy as np

from ....protocol.observation import SIGHT_M
from ....protocol.records import NONE, OFF_ROAD, REMOVED
from ..world.arrays import PASSING_ZONE_LENGTHS, World, is_a_body, is_in_oncoming_lane
from ..world.compiling import PREFETCH_AHEAD, entry, inlined, prefetch
from ..world.locating import add_node, project
from .outsiders import add_outsider, mark_trapped


@entry
def survey(world: World, count: int, step: int) -> None:
    """Lists each lane's vehicles from the rearmost on. The list includes those in the junction at its end."""
    for lane in range(len(world.rearmost)):
        world.rearmost[lane] = NONE
    spare, has_wrecks = 2 * len(world.states), False
    for index in range(count):
        prefetch(world.states, index + 4 * PREFETCH_AHEAD)
        prefetch(world.links, world.states[min(index + 2 * PREFETCH_AHEAD, count - 1)].link)
        soon = world.states[min(index + PREFETCH_AHEAD, count - 1)].link
        if 0 <= soon < len(world.links):
            prefetch(world.nodes, world.rearmost[world.links[soon].lane])
        state = world.states[index]
        world.nodes[index].ahead, world.nodes[index].wreck = NONE, False
        if state.flags & (REMOVED | OFF_ROAD):
            continue
        if index >= len(world.vehicles):
            if not is_a_body(state):
                continue
            if not (0 <= state.link < len(world.links) and abs(state.along) < 1e6):
                spare = add_outsider(world, index, spare)
                has_wrecks |= world.nodes[index].wreck
                continue
        add_node(world, index, state, state.link, state.along)
        if 0 <= state.leaving < len(world.lanes):
            old_link = world.lanes[state.leaving].first_link
            shadow = len(world.states) + index
            along, aside, _ = project(world, old_link, state.x, state.y)
            add_node(world, shadow, state, old_link, along)
            world.nodes[shadow].claim, world.nodes[shadow].aside = NONE, aside
            if is_in_oncoming_lane(world, state):
                world.nodes[shadow].speed, world.nodes[shadow].half_length = 0.0, PASSING_ZONE_LENGTHS * state.length
    for index in range(len(world.vehicles), count if has_wrecks else 0):
        if world.nodes[index].wreck:
            mark_trapped(world, index)
    for signal in range(len(world.signals)):
        if step >= world.lights[signal].changes:
            _update_light(world, signal, step)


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
