"""What a SAF and a station share: each steps some vehicles of the scenario and publishes them."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from numba.core.registry import cpu_target

from ...entities.traffic import Fleet, Seat
from ...protocol.classes import COLLISIONS, ENTITIES, OBSERVATIONS
from ...scenarios import Scenario
from ..base import Federate

COMPILED = "compiled"

Vehicles = TypeVar("Vehicles", Fleet, Seat)


class Simulator(Federate, ABC, Generic[Vehicles]):
    publishes = (ENTITIES, COLLISIONS, OBSERVATIONS)
    subscribes = (ENTITIES,)
    sync_points = (COMPILED,)
    compiles_first = False  # the others wait for its kernels to be on disk, and so never compile the same ones
    vehicles: Vehicles

    @abstractmethod
    def build(self, scenario: Scenario) -> Vehicles: ...

    def prepare(self) -> None:
        scenario = Scenario.from_json(self.scenario, self.address)
        if not self.compiles_first:
            numba_context: Any = cpu_target.target_context
            numba_context.refresh()  # numba's own start-up is most of a warm build, and need not wait
            self.wait_for(COMPILED)
        self.vehicles = self.build(scenario)
        self.reach(COMPILED)

    def step(self) -> None:
        vehicles = self.vehicles
        if self.now > 0:
            vehicles.step(self.objects(ENTITIES))
            if len(collisions := vehicles.collisions):
                self.publish(COLLISIONS, collisions)
            if len(observations := vehicles.observations):
                self.publish(OBSERVATIONS, observations)
        self.publish(ENTITIES, vehicles.states)

    def rejoined(self) -> None:
        """Its vehicles have left the exercise. It came back only to hand over its observations."""
        self.resign()

    def result(self) -> dict[str, Any]:
        states, counters = self.vehicles.states.tobytes(), dataclasses.asdict(self.vehicles.counters)
        return {"states": states, "counters": counters, "faults": self.faults}
