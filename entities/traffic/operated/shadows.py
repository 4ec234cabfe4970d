"""What people see on this map while they drive vehicles that another simulator moves."""

import math

import numpy as np

from ....protocol.observation import HEADING, SPEED, TURN_ANGLE, TURN_DISTANCE
from ....protocol.records import BRAKE_LIGHTS, ENTITY_STATE, NONE, REMOVED
from ....scenarios.maps.graph import CAR
from ....scenarios.network import build_network
from ....scenarios.routes import Routes
from ....scenarios.scenario import Scenario
from ...programs.lanes import NO_DRAWS
from ..perceiving.perception import perceive
from ..vehicles import Vehicles
from ..world.arrays import OPERATED, PATH_LINKS, World
from ..world.compiling import entry
from ..world.locating import nearest_link, project


class Shadows(Vehicles):
    """Nobody knows which way such a driver will turn, so it sees no turns, and nothing beyond the next junction."""

    def __init__(self, scenario: Scenario, most: int) -> None:
        network = build_network(scenario)
        super().__init__(scenario, network, Routes(network, CAR.length), lockstep=False)
        self._add_slots(most, "car", OPERATED, "")
        nobody = np.zeros(0, ENTITY_STATE)
        self.observe(nobody, nobody, 0)  # loads the kernels, so that no step waits for the compiler

    def observe(self, driven: np.ndarray, others: np.ndarray, step: int) -> np.ndarray:
        """An observation, without its sequence number, for each of the driven. Only brake lights tell of pedals."""
        self.steps, count = step, len(driven)
        self._own["flags"] = REMOVED
        self._own[:count] = driven
        self._hear(others)
        _find_ways(self._world, count)
        self._survey()
        self._observed[:] = np.nan
        perceive(self._world, self._observed, NO_DRAWS, 0, count, step)
        self._observed[[TURN_DISTANCE, TURN_ANGLE]] = np.nan
        self._observed[SPEED, :count], self._observed[HEADING, :count] = np.abs(driven["speed"]), driven["heading"]
        observations = self._observation_records(np.arange(count)) if count else self.observations.copy()
        observations["brake"] = driven["lights"] & BRAKE_LIGHTS > 0
        return observations


@entry
def _find_ways(world: World, count: int) -> None:
    """Puts each on the link that it is driving along, with as much of its way as is certain. Any other sees nothing."""
    for index in range(count):
        state, vehicle = world.states[index], world.vehicles[index]
        link, _ = nearest_link(world, state)
        if link != NONE:
            vehicle.along, _, vehicle.point = project(world, link, state.x, state.y)
        if link == NONE or math.cos(state.heading - world.points[vehicle.point].heading) < 0.0:
            state.flags |= REMOVED
            continue
        state.link, state.along = link, vehicle.along
        vehicle.light_at = -np.inf  # so that perception looks for it
        for ahead in range(PATH_LINKS):
            vehicle.path[ahead] = link
            if link != NONE:
                way = world.links[link]
                lane = world.lanes[way.lane]
                is_certain = lane.last_link - lane.first_link == 1 or (ahead == 0 and vehicle.along > way.parted)
                link = world.lanes[way.next_lane].first_link if is_certain and way.next_lane != NONE else NONE
