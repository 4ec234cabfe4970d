"""Who may enter a junction.

A vehicle passes the line only on a claim, which it publishes. Conflicting claims are served in order of step and then
of id, and a claim is made only behind earlier claims of the same lane, so no two can wait for each other. Signals,
giving way and room beyond the junction decide just *when* to claim; safety never rests on them.
"""

import math

import numpy as np

from ....protocol.jit import in_place
from ....protocol.observation import GREEN, RED, STEP_S, YELLOW
from ....protocol.records import NONE
from ....scenarios.maps.graph import CAR, STOP
from ..world.arrays import IN_CONVOY, PATH_LINKS, Row, World, metres_to_line
from ..world.compiling import inlined
from ..world.locating import id_of
from ..world.navigation import plan

GENTLE_BRAKING = 3.0  # m/s^2, for a line that the agent does not know it must stop at
FIRM_BRAKING_SHARE = 0.55  # of its brakes; a vehicle that needs more than this is committed
RED_BRAKING_SHARE = 0.75  # left to the agent for as long as this would still stop it
LEAST_REACH_M = 15.0  # some drivers wait this far back
LINE_MARGIN_M = 0.3
QUEUE_GAP_M = 2.5
STANDING_M_S = 1.0

STOP_LINE_STEPS = 10
MOVING_OFF_STEPS = 40  # that traffic waits for an operator who could go and does not
PATIENCE_STEPS = 100  # then it claims, whoever is coming
DETOUR_STEPS = 300  # shut out by a full exit for this long, it tries the next exit
SQUEEZE_STEPS = 1200  # and after this long it enters anyway, which frees a place in a ring of queues


def claiming_reach_m(speed: float) -> float:
    """How far before its line a vehicle claims: as far as it needs to stop gently."""
    return LEAST_REACH_M + speed * (0.6 + speed / (2 * GENTLE_BRAKING))


_reach = inlined(claiming_reach_m)


@inlined
def room_to_line(world: World, index: int, acceleration: float, step: int, tally: Row) -> tuple[float, float]:
    """How far the vehicle may go, and the braking that it must keep in hand for that."""
    state, vehicle = world.states[index], world.vehicles[index]
    link = world.links[state.link]
    to_line = metres_to_line(world, state, vehicle)
    if not link.guarded or to_line < 0.0:
        return np.inf, GENTLE_BRAKING
    speed, brakes = state.speed, world.kinds[vehicle.kind].braking
    light = GREEN if link.signal == NONE else world.lights[link.signal].state
    can_stop = speed * STEP_S + speed * speed / (2 * FIRM_BRAKING_SHARE * brakes) <= to_line
    if vehicle.granted and (not can_stop or (light == GREEN and (step + vehicle.links_passed) & 3)):
        return np.inf, GENTLE_BRAKING

    is_stopping = light == YELLOW and acceleration * to_line <= -speed * speed / 4
    wants_to = light != RED and not is_stopping and vehicle.speed_cap > 0.0 and state.leaving == NONE
    if wants_to and to_line <= _reach(speed) and _is_next_in_lane(world, index, state.claim):
        _seek_grant(world, index, to_line, step, tally)
    else:
        state.claim, vehicle.granted = NONE, False
        if vehicle.shut_out and (vehicle.shut_out + 1) % DETOUR_STEPS and vehicle.shut_out < SQUEEZE_STEPS:
            vehicle.shut_out += 1  # time at red counts, but only a green can bring the next rule into play
    if vehicle.granted:
        return np.inf, GENTLE_BRAKING
    gently = min(GENTLE_BRAKING, FIRM_BRAKING_SHARE * brakes)
    return to_line - LINE_MARGIN_M, gently if light == GREEN else RED_BRAKING_SHARE * brakes


@inlined
def claim_for_operator(world: World, index: int) -> None:
    """Nothing can hold an operator back, so traffic is told to keep out of the way of one that is driving on."""
    state, vehicle = world.states[index], world.vehicles[index]
    link = world.links[state.link]
    to_line = metres_to_line(world, state, vehicle)
    stopping = state.speed * state.speed < 2 * GENTLE_BRAKING * to_line
    held = link.signal != NONE and world.lights[link.signal].state != GREEN and stopping
    is_waiting = state.speed < 0.2 and not held
    vehicle.giving_way = min(vehicle.giving_way + 1, MOVING_OFF_STEPS) if is_waiting else 0
    state.claim = NONE
    if link.guarded and not held and vehicle.giving_way < MOVING_OFF_STEPS and to_line <= 1.5 * _reach(state.speed):
        ahead = world.nodes[index].ahead
        if ahead == NONE or world.nodes[ahead].inside:
            state.claim = 0
        elif world.nodes[ahead].claim != NONE:
            state.claim = world.nodes[ahead].claim + 1


@inlined
def _is_next_in_lane(world: World, index: int, claim: int) -> bool:
    if world.nodes[index].ahead == NONE:
        return True
    ahead = world.nodes[world.nodes[index].ahead]
    return ahead.inside or (ahead.claim != NONE and (claim == NONE or ahead.claim < claim))


@in_place
def _seek_grant(world: World, index: int, to_line: float, step: int, tally: Row) -> None:
    state, vehicle = world.states[index], world.vehicles[index]
    link = world.links[state.link]
    is_standing = state.speed < STANDING_M_S
    vehicle.granted = False
    must_fit_beyond = link.last_conflict > link.first_conflict and vehicle.shut_out < SQUEEZE_STEPS
    if must_fit_beyond and not _exit_has_room(world, index):
        state.claim = NONE
        if is_standing:
            _wait_for_room(world, index, tally)
    elif state.claim != NONE:
        vehicle.granted = step - state.claim >= world.settle_steps and not _is_blocked(world, state)
    else:
        if is_standing and (link.control != STOP or (to_line < 3.0 and state.speed < 0.1)):
            vehicle.giving_way = min(vehicle.giving_way + 1, PATIENCE_STEPS + 1)
        if vehicle.giving_way == PATIENCE_STEPS:
            tally.waits_cut_short += 1
        has_stopped = link.control != STOP or vehicle.giving_way >= STOP_LINE_STEPS
        if vehicle.giving_way >= PATIENCE_STEPS or (has_stopped and not _must_give_way(world, state, vehicle, to_line)):
            state.claim = step


@inlined
def _wait_for_room(world: World, index: int, tally: Row) -> None:
    state, vehicle = world.states[index], world.vehicles[index]
    vehicle.shut_out += 1
    lane_index = world.links[state.link].lane
    lane = world.lanes[lane_index]
    exits = lane.last_link - lane.first_link
    if vehicle.shut_out == SQUEEZE_STEPS:
        tally.deadlocks_broken += 1
    elif vehicle.shut_out % DETOUR_STEPS == 0 and exits > 1 and not vehicle.mode & IN_CONVOY:
        tally.deadlocks_broken += 1
        link = lane.first_link + (state.link + 1 - lane.first_link) % exits
        vehicle.point += world.links[link].first_point - world.links[state.link].first_point
        plan(world, index, lane_index, link)


@inlined
def _is_blocked(world: World, state: Row) -> bool:
    """Whether anyone who is in the junction, or has an earlier claim, has yet to get out of this vehicle's way."""
    link = world.links[state.link]
    for conflict_index in range(link.first_conflict, link.last_conflict):
        conflict = world.conflicts[conflict_index]
        other_link = state.link + conflict.other
        at = world.rearmost[world.links[other_link].lane]
        while at != NONE:
            node = world.nodes[at]
            if node.link == other_link and node.along < _clear_at(conflict, state, node) + world.remote_margin:
                if node.inside or NONE < node.claim < state.claim:
                    return True
                if node.claim == state.claim and id_of(world, at) < state.id:
                    return True
            at = node.ahead
    return False


@inlined
def _clear_at(conflict: Row, state: Row, node: Row) -> float:
    longer, wider = max(state.length, 2 * node.half_length), max(state.width, 2 * node.half_width)
    return conflict.clear_for_cars if longer < CAR.length + 0.01 and wider < CAR.width + 0.01 else conflict.clear


@inlined
def _must_give_way(world: World, state: Row, vehicle: Row, to_line: float) -> bool:
    """Whether someone with priority would have to wait for this vehicle."""
    link = world.links[state.link]
    pull = min(world.kinds[vehicle.kind].acceleration, 2.0)
    to_cross = to_line + 0.7 * (link.length - link.line) + state.length
    seconds = (math.sqrt(state.speed * state.speed + 2 * pull * to_cross) - state.speed) / pull
    for conflict_index in range(link.first_conflict, link.last_conflict):
        conflict = world.conflicts[conflict_index]
        other = world.links[state.link + conflict.other]
        if not conflict.yields or (other.signal != NONE and world.lights[other.signal].state == RED):
            continue
        at = world.rearmost[other.lane]
        while at != NONE:
            node = world.nodes[at]
            in_the_way = node.link == state.link + conflict.other and _clear_at(conflict, state, node) > -np.inf
            if in_the_way and not node.inside:
                distance = other.line - node.along - node.half_length
                about_to_claim = distance < LEAST_REACH_M and vehicle.giving_way < STOP_LINE_STEPS
                if node.claim != NONE or about_to_claim or distance < node.speed * seconds:
                    return True
            at = node.ahead
    return False


@inlined
def _exit_has_room(world: World, index: int) -> bool:
    """Whether it would fit beyond the junction, once all those still moving ahead of it have come to rest."""
    state, vehicle = world.states[index], world.vehicles[index]
    exit_lane = world.links[state.link].next_lane
    needed = state.length / 2 + 1.5
    at = world.nodes[index].ahead
    while at != NONE:
        node = world.nodes[at]
        if world.links[node.link].next_lane == exit_lane:
            needed += 2 * node.half_length + QUEUE_GAP_M
        at = node.ahead
    for ahead in range(1, PATH_LINKS):
        if vehicle.path[ahead] == NONE:
            break
        link = world.links[vehicle.path[ahead]]
        at = world.rearmost[link.lane]
        while at != NONE:
            node = world.nodes[at]
            if node.along - node.half_length >= needed:
                return True
            if node.speed < STANDING_M_S:
                return False
            if node.claim == NONE and not node.inside:
                needed += 2 * node.half_length + QUEUE_GAP_M
            at = node.ahead
        if link.guarded or link.line >= needed:
            return link.line >= needed
        needed -= link.length
    return True
