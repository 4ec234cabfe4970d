"""The end of a step: from each driver's wish, through orders and the safety layer, to its new state."""

import numpy as np

from ....protocol.observation import STEP_S
from ....protocol.records import (
    BRAKE_LIGHTS,
    BY_EVOLVED,
    BY_FALLBACK,
    BY_OPERATOR,
    BY_ORDERS,
    BY_SAFETY,
    LEFT_INDICATOR,
    NONE,
    PARKED,
    REMOVED,
    RIGHT_INDICATOR,
)
from ...agent import ACCELERATION, CONTEXT, EVOLVED, YAW_RATE
from ...motion import advance
from ..world.arrays import GUARDED, OPERATED, STEERED, Row, World, metres_to_line
from ..world.compiling import PREFETCH_AHEAD, entry, inlined, prefetch
from .dynamics import possible_acceleration, speed_left_for_turn
from .lane_changes import try_change
from .movement import follow_lane, lane_keeping_yaw_rate, steer
from .passing import try_to_pass
from .right_of_way import claim_for_operator
from .safety import safe_speed

JUNCTION_APPROACH_M = 50.0  # before a guarded line, a step counts as at the junction
CLEARING_SPEED_M_S = 4.0  # no order holds a vehicle in a junction below this
STUCK_STEPS = 3000
PARKED_STEPS = 100
INDICATING_M = 40.0


@entry
def act(world: World, actions: np.ndarray, tallies: np.ndarray, start: int, stop: int, step: int, side: int) -> None:
    """Lane changes may start to one `side`: 1 for left, -1 for right, or 0 for neither."""
    tally = tallies[0]
    for index in range(start, stop):
        soon = min(index + PREFETCH_AHEAD, stop - 1)
        prefetch(world.states, soon + PREFETCH_AHEAD)
        prefetch(world.vehicles, soon + PREFETCH_AHEAD)
        prefetch(world.links, world.states[soon].link)
        prefetch(world.nodes, world.nodes[soon].ahead)
        state, vehicle = world.states[index], world.vehicles[index]
        if state.flags & REMOVED:
            continue
        link, kind, speed = world.links[state.link], world.kinds[vehicle.kind], state.speed
        to_line = metres_to_line(world, state, vehicle)
        acceleration = possible_acceleration(kind, speed, actions[ACCELERATION, index])
        decider = BY_EVOLVED if actions[EVOLVED, index] > 0.0 else BY_FALLBACK

        if vehicle.speed_cap < np.inf:
            cap = max(vehicle.speed_cap, CLEARING_SPEED_M_S if link.guarded and to_line < 0.0 else 0.0)
            ordered = max((cap - speed) / STEP_S, -min(vehicle.cap_braking, kind.braking))
            if ordered < acceleration:
                acceleration, decider = ordered, BY_ORDERS
        if vehicle.mode & OPERATED:
            decider = BY_OPERATOR
            claim_for_operator(world, index)
        elif vehicle.mode & GUARDED:
            allowed = safe_speed(world, index, acceleration, step, tally)
            if abs(allowed - max(speed + acceleration * STEP_S, 0.0)) > 1e-5:
                # To stop, it brakes a little harder than it must: rounding would leave it creeping.
                acceleration = max((allowed - speed - 1e-4) / STEP_S, -kind.braking)
                decider = BY_SAFETY

        yaw_rate = actions[YAW_RATE, index]
        is_steered = vehicle.mode & STEERED != 0
        if is_steered:
            acceleration = max(min(acceleration, (speed_left_for_turn(kind, yaw_rate) - speed) / STEP_S), -kind.braking)
            if vehicle.mode & GUARDED and _is_leaving_lane(world, state, vehicle):
                is_steered, decider = False, BY_SAFETY
        state.speed, metres = advance(speed, acceleration)
        state.acceleration = (state.speed - speed) * np.float32(1 / STEP_S)

        on_line = abs(vehicle.offset) < 0.02 and abs(vehicle.heading_error) < 0.01 and not vehicle.mode & STEERED
        on_line = on_line and vehicle.pass_offset == 0.0
        if on_line and state.speed * state.speed * abs(world.points[vehicle.point].curvature) <= kind.grip:
            vehicle.offset = vehicle.heading_error = 0.0
            follow_lane(world, index, metres)
        else:
            steer(world, index, metres, yaw_rate if is_steered else lane_keeping_yaw_rate(world, state, vehicle), tally)
        if vehicle.along >= vehicle.leave_at:
            state.flags |= REMOVED
        if (vehicle.route_side or vehicle.behind_parked) and side and not vehicle.mode & OPERATED:
            try_change(world, index, side, tally)
            if vehicle.behind_parked and side == 1:
                try_to_pass(world, index, tally)

        state.time = (step + 1) * STEP_S
        state.context, state.decided_by = actions[CONTEXT, index], decider
        _show(state, vehicle, link, to_line, acceleration)
        _count(tally, state, vehicle, metres, link.guarded and to_line < JUNCTION_APPROACH_M)


@inlined
def _is_leaving_lane(world: World, state: Row, vehicle: Row) -> bool:
    corridor = max((world.lanes[world.links[state.link].lane].width - state.width) / 2 - 0.35, 0.2)
    drift = vehicle.heading_error * (state.speed * 0.4 + state.length / 2)
    return max(abs(vehicle.offset), abs(vehicle.offset + drift)) > corridor


@inlined
def _show(state: Row, vehicle: Row, link: Row, to_line: float, acceleration: float) -> None:
    """Sets its lights, and tells others whether it is parked."""
    is_standing = state.speed < 0.1
    vehicle.standing = min(vehicle.standing + 1, STUCK_STEPS + 1) if is_standing else 0
    braking = acceleration < (-0.3 if state.lights & BRAKE_LIGHTS else -0.8) or is_standing
    turning = -vehicle.offset if state.leaving != NONE else link.angle if to_line < INDICATING_M else 0.0
    state.lights = BRAKE_LIGHTS * braking + LEFT_INDICATOR * (turning > 0.4) + RIGHT_INDICATOR * (turning < -0.4)
    if vehicle.mode & OPERATED:
        free_road = min(vehicle.room, vehicle.light_at - vehicle.along) > 20.0
        is_parked = vehicle.standing > PARKED_STEPS and free_road
    else:
        # One that waits behind something parked counts as parked too, so that the whole queue leaves room to pull out.
        is_held_up = vehicle.behind_parked and vehicle.room < 10.0 + state.speed * state.speed / 4
        is_parked = vehicle.speed_cap == 0.0 or is_held_up
    state.flags = state.flags & ~PARKED | PARKED * is_parked


@inlined
def _count(tally: Row, state: Row, vehicle: Row, metres: float, at_junction: bool) -> None:
    decider = state.decided_by
    tally.vehicle_steps += 1
    tally.distance_mm += int(metres * 1000.0 + 0.5)
    tally.fallback_steps += decider == BY_FALLBACK
    tally.evolved_steps += decider == BY_EVOLVED
    tally.junction_steps += at_junction
    if decider >= BY_SAFETY:
        tally.safety_steps += decider == BY_SAFETY
        tally.ordered_steps += decider == BY_ORDERS
        tally.junction_safety_steps += at_junction and decider == BY_SAFETY
    if state.flags & REMOVED:
        tally.left += 1
    if vehicle.standing == STUCK_STEPS and vehicle.speed_cap > 0.0 and not vehicle.mode & OPERATED:
        tally.stuck += 1
