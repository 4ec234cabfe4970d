"""A station's vehicle, driven through pedals and a wheel by a person or by a scripted stand-in."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ....protocol.observation import SPEED
from ....protocol.records import ENTITY_STATE, REMOVED
from ....scenarios.scenario import Scenario, VehicleType
from ...agent import ACCELERATION, YAW_RATE
from ...programs.lanes import NO_DRAWS
from ..moving.acting import act
from ..moving.placing import follow_operator
from ..perceiving.perception import perceive
from ..roster import Roster, entry_at
from ..vehicles import NO_OBSERVATIONS, Vehicles
from ..world.arrays import OPERATED, SEES_ROUTE, STEERED

COASTING_M_S2 = 0.3  # lost to drag and the engine with no pedal pressed

_ONLY_SLOT = np.zeros(1, np.intp)


class Controls(NamedTuple):
    throttle: float = 0.0  # 0 to 1
    brake: float = 0.0  # 0 to 1
    steering: float = 0.0  # -1 to 1, left positive: the share of full lock, or of the pivot rate


class Operator(Protocol):
    def controls(self, observation: Sequence[float]) -> Controls:
        """For the next 0.1 s. The observation is in the order of COLUMNS."""
        ...


def respond(kind: VehicleType, speed: float, controls: Controls) -> tuple[float, float]:
    """The acceleration and the yaw rate that the controls ask of a vehicle."""
    throttle, brake, steering = controls
    acceleration = throttle * (kind.acceleration + COASTING_M_S2) - COASTING_M_S2 - brake * kind.braking
    if kind.model == "tracked":
        return acceleration, steering * kind.pivot_rate
    return acceleration, speed * math.tan(steering * kind.steering_lock) / kind.wheelbase


class OperatedVehicle(Vehicles):
    """One vehicle, not yet on the map. No safety layer stands between it and its controls."""

    def __init__(self, scenario: Scenario, roster: Roster, vehicle: str, marking: str, lockstep: bool) -> None:
        super().__init__(scenario, roster.network, roster.routes, lockstep)
        self.finished = False  # it has reached the end of its route, or the map's edge
        self.kind = self._types[vehicle]
        self._add_slots(1, vehicle, OPERATED | STEERED | SEES_ROUTE, marking)

    def _load_kernels(self) -> None:
        """So that no step waits for the compiler."""
        self._look(np.zeros(0, ENTITY_STATE))
        act(self._world, self._actions, self._tallies[0], 0, 0, 0, 0)
        follow_operator(self._world, 0)

    def _look(self, others: np.ndarray) -> None:
        self._hear(others)
        self._survey()
        self._find_collisions()
        perceive(self._world, self._observed, NO_DRAWS, 0, 1, self.steps)

    def _move(self, controls: Controls) -> np.ndarray:
        """Gives the observation that it set out from."""
        observations = self._observation_records(_ONLY_SLOT, controls)
        speed = float(self._observed[SPEED, 0])
        self._actions[ACCELERATION, 0], self._actions[YAW_RATE, 0] = respond(self.kind, speed, controls)
        act(self._world, self._actions, self._tallies[0], 0, 1, self.steps, 0)
        follow_operator(self._world, 0)
        self.finished = bool(self._world.states["flags"][0] & REMOVED)
        return observations


class Seat(OperatedVehicle):
    """The vehicle of the scenario's operator number `index`, who is asked for the controls before each step."""

    def __init__(self, scenario: Scenario, index: int, operator: Operator, *, lockstep: bool = True) -> None:
        roster, line = Roster(scenario), scenario.operators[index]
        super().__init__(scenario, roster, line.vehicle, line.name, lockstep)
        self.operator = operator
        self._place(entry_at(roster.operators[index], scenario.operator_id(index)))
        self._load_kernels()

    def step(self, others: np.ndarray) -> None:
        """Advances by 0.1 s, given everybody else's states at `self.time`."""
        self._look(others)
        self.observations = NO_OBSERVATIONS
        if not self.finished:
            self.observations = self._move(_within_travel(self.operator.controls(self._observed[:, 0].tolist())))
        self.steps += 1


def _within_travel(controls: Controls) -> Controls:
    if not math.isfinite(sum(controls)):
        return Controls(brake=1.0)
    throttle, brake, steering = controls
    return Controls(min(max(throttle, 0.0), 1.0), min(max(brake, 0.0), 1.0), min(max(steering, -1.0), 1.0))
