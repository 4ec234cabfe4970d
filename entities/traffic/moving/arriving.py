"""Where vehicles come into a fleet: at a gate, or from another owner."""

import numpy as np

from ....protocol.records import NONE
from ..world.arrays import PATH_LINKS, World, is_a_body
from ..world.compiling import entry, inlined
from ..world.draws import random_share
from ..world.locating import nearest_link, project
from ..world.navigation import plan
from .movement import follow_lane, steer


@entry
def locate(world: World, lanes: np.ndarray, along: np.ndarray, places: np.ndarray) -> None:
    """Fills the two rows of `places` with the x and y of points along lanes."""
    for index in range(len(lanes)):
        link = world.links[world.lanes[lanes[index]].first_link]
        at = link.first_point
        while at + 1 < link.last_point and world.points[at + 1].along <= along[index]:
            at += 1
        point = world.points[at]
        beyond = along[index] - point.along
        places[0, index] = link.x + point.x + beyond * point.cos
        places[1, index] = link.y + point.y + beyond * point.sin


@entry
def draw_shares(seed: int, ids: np.ndarray, step: int, shares: np.ndarray) -> None:
    """A number from 0 to 1 for each vehicle, whoever owns it."""
    for index in range(len(ids)):
        shares[index] = random_share(seed ^ 0x6A7E, ids[index], step)


@entry
def resume(world: World, slots: np.ndarray, tallies: np.ndarray) -> None:
    """For vehicles that have moved since their private rows were saved: brings those rows to where the states are."""
    for slot in slots:
        state, vehicle = world.states[slot], world.vehicles[slot]
        link, claim = state.link, state.claim
        if not is_a_body(state):
            link = NONE
        elif not 0 <= link < len(world.links):
            link, _ = nearest_link(world, state)
        if not 0 <= state.leaving < len(world.lanes):
            state.leaving = NONE
        if link == NONE:  # it goes back to where it was saved
            state.link, state.claim, state.speed = max(vehicle.path[0], 0), NONE, 0.0
            vehicle.point, vehicle.offset, vehicle.heading_error = world.links[state.link].first_point, 0.0, 0.0
            follow_lane(world, slot, 0.0)
            continue
        along, _, point = project(world, link, state.x, state.y)
        if not _catch_up(world, slot, world.lanes[world.links[link].lane].road):
            vehicle.along, vehicle.leave_at = along, np.inf
        plan(world, slot, world.links[link].lane, link)
        vehicle.point, state.claim, state.speed = point, claim, max(state.speed, 0.0)
        steer(world, slot, 0.0, 0.0, tallies[0])


@inlined
def _catch_up(world: World, slot: int, road: int) -> bool:
    """If this road is on its planned way, takes it there link by link, so that it passes the goals in between."""
    vehicle = world.vehicles[slot]
    ahead = 0
    while vehicle.path[ahead] == NONE or world.lanes[world.links[vehicle.path[ahead]].lane].road != road:
        ahead += 1
        if ahead == PATH_LINKS:
            return False
    for _ in range(ahead):
        link = world.links[vehicle.path[0]]
        if link.next_lane == NONE:
            return False
        vehicle.along = 0.0
        vehicle.links_passed_m += link.length
        vehicle.links_passed += 1
        plan(world, slot, link.next_lane, NONE)
    return True
