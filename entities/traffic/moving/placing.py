"""Putting vehicles on the map: at the start, as they enter, and when an operator drives onto another lane."""

import math

import numpy as np

from ....protocol.observation import STEP_S
from ....protocol.records import NONE, REMOVED
from ..world.arrays import World
from ..world.compiling import entry
from ..world.locating import nearest_link, project
from ..world.navigation import plan
from .lane_changes import has_gap
from .movement import follow_lane

ENTRY = np.dtype(
    [("id", "u8"), ("slot", "i4"), ("lane", "i4"), ("along", "f4"), ("goal", "i4"), ("moving", "?"), ("placed", "?")]
)


@entry
def place(world: World, entries: np.ndarray, step: int) -> None:
    """Places each that has room by the last survey, or all of them at step 0. Their private rows must be fresh."""
    for wish in entries:
        state, vehicle, lane = world.states[wish.slot], world.vehicles[wish.slot], world.lanes[wish.lane]
        speed = 0.0
        if wish.moving:
            link = world.links[lane.first_link]
            kind = world.kinds[vehicle.kind]
            bend = math.sqrt(kind.grip / 4 * world.points[link.first_point].radius_ahead)
            to_line = max(lane.length - wish.along - state.length, 0.0)
            speed = min(link.speed_limit, kind.top_speed, math.sqrt(2 * to_line), bend)
            if not has_gap(world, wish.lane, wish.along, state.length / 2, speed):
                speed = 0.0
        wish.placed = step == 0 or has_gap(world, wish.lane, wish.along, state.length / 2, speed)
        if wish.placed:
            state.id, state.time, state.speed, state.acceleration = wish.id, step * STEP_S, speed, 0.0
            state.flags &= ~REMOVED
            state.leaving = NONE
            vehicle.along, vehicle.goal = wish.along, wish.goal
            if vehicle.key == 0:
                vehicle.key = wish.id
            plan(world, wish.slot, wish.lane, NONE)
            vehicle.point = world.links[state.link].first_point
            follow_lane(world, wish.slot, 0.0)


@entry
def follow_operator(world: World, index: int) -> None:
    """An operator goes where it likes. Once it has left its lane, this moves it to the link that it is really on."""
    state, vehicle = world.states[index], world.vehicles[index]
    if abs(vehicle.offset) < world.lanes[world.links[state.link].lane].width / 2 and abs(vehicle.heading_error) < 1.5:
        return
    link, misfit = nearest_link(world, state)
    if link != NONE and link != state.link and misfit < 0.7 * (abs(vehicle.offset) + abs(vehicle.heading_error)):
        vehicle.along, _, vehicle.point = project(world, link, state.x, state.y)
        state.along, vehicle.leave_at = vehicle.along, np.inf
        plan(world, index, world.links[link].lane, link)
