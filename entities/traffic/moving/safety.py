"""The safety layer: it lowers an agent's speed only where that is needed, and pushes one that will not move off."""

import math

from ....protocol.observation import GREEN, STEP_S
from ....scenarios.maps.graph import RADIUS_PER_METRE
from ..world.arrays import Row, World, is_in_oncoming_lane
from ..world.compiling import inlined
from .dynamics import speed_to_stop_within
from .lane_changes import room_to_wait_for_change
from .passing import PASSING_M_S
from .right_of_way import FIRM_BRAKING_SHARE, GENTLE_BRAKING, room_to_line

LAST_MOMENT_SHARE = 0.9  # of its brakes
GRIP_SHARE = 0.85

STALL_STEPS = 80  # standing with a free road
JUNCTION_STALL_STEPS = 20
FREE_ROAD_M = 16.0
PUSH_M_S2 = 1.0
PUSHED_TO_M_S = 3.0


@inlined
def safe_speed(world: World, index: int, acceleration: float, step: int, tally: Row) -> float:
    """The speed to have after this step, given the acceleration that the driver wants."""
    state, vehicle = world.states[index], world.vehicles[index]
    kind, speed = world.kinds[vehicle.kind], state.speed
    allowed = max(speed + acceleration * STEP_S, 0.0)
    to_line, line_braking = room_to_line(world, index, acceleration, step, tally)
    if speed < PUSHED_TO_M_S and _is_stalled(world, state, vehicle, to_line, tally):
        allowed = max(allowed, speed + min(PUSH_M_S2, kind.acceleration) * STEP_S)
    elif speed >= PUSHED_TO_M_S:
        vehicle.idle = 0

    allowed = speed_to_stop_within(vehicle.room, speed, allowed, LAST_MOMENT_SHARE * kind.braking)
    allowed = speed_to_stop_within(to_line, speed, allowed, line_braking)
    to_next_line = vehicle.next_line_at - vehicle.along - state.length / 2 - 0.5  # it cannot claim that one yet
    allowed = speed_to_stop_within(to_next_line, speed, allowed, FIRM_BRAKING_SHARE * kind.braking)
    if vehicle.route_side:
        allowed = speed_to_stop_within(room_to_wait_for_change(world, state, vehicle), speed, allowed, GENTLE_BRAKING)
    if is_in_oncoming_lane(world, state):
        allowed = min(allowed, PASSING_M_S)

    point = world.points[vehicle.point]
    to_next_point = world.points[vehicle.point + 1].along - vehicle.along - allowed * STEP_S
    radius = point.radius_ahead + RADIUS_PER_METRE * max(to_next_point, 0.0)
    sideways = allowed * allowed / (GRIP_SHARE * kind.grip)
    if sideways > radius or sideways * abs(point.curvature) > 1.0:
        allowed = math.sqrt(GRIP_SHARE * kind.grip * min(radius, 1 / abs(point.curvature)))
    return allowed


@inlined
def _is_stalled(world: World, state: Row, vehicle: Row, to_line: float, tally: Row) -> bool:
    """It has stood too long with nothing to wait for. In a junction, or with a claim, it is holding others up."""
    link = world.links[state.link]
    to_light = vehicle.light_at - vehicle.along - state.length / 2
    in_the_way = link.guarded and vehicle.along + state.length / 2 > link.line
    if in_the_way:
        is_free = vehicle.room > 1.5
    else:
        light_allows = to_light > 2 * FREE_ROAD_M or world.lights[vehicle.signal].state == GREEN
        is_free = light_allows and min(vehicle.room, to_line) > FREE_ROAD_M and vehicle.speed_cap > PUSHED_TO_M_S
    patience = JUNCTION_STALL_STEPS if in_the_way else STALL_STEPS
    if not is_free:
        vehicle.idle = 0
    elif state.speed < 0.3 and vehicle.idle < STALL_STEPS:
        vehicle.idle += 1
        if vehicle.idle >= patience:
            vehicle.idle = STALL_STEPS
            tally.stalls_broken += 1
    return vehicle.idle == STALL_STEPS
