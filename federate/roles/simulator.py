"""What a SAF and a station share: each steps some vehicles of the scenario and publishes them."""

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from ...entities.traffic.vehicles import Vehicles
from ...protocol.classes import COLLISIONS, ENTITIES, OBSERVATIONS
from ...protocol.progress import IMPOSED_SIGNALS
from ...scenarios import Scenario
from ..base import Federate

COMPILED = "compiled"

Driven = TypeVar("Driven", bound=Vehicles)


class Simulator(Federate, ABC, Generic[Driven]):
    publishes = (ENTITIES, COLLISIONS, OBSERVATIONS)
    subscribes = (ENTITIES, IMPOSED_SIGNALS)
    sync_points = (COMPILED,)
    compiles_first = False  # the others wait for its kernels to be on disk, and so never compile the same ones
    vehicles: Driven
    _published = np.zeros(0, ENTITIES.dtype)

    @abstractmethod
    def build(self, scenario: Scenario) -> Driven: ...

    def prepare(self) -> None:
        scenario = self._scenario = Scenario.from_json(self.scenario, self.address)
        if not self.compiles_first:
            self.wait_for(COMPILED)
        self.vehicles = self.build(scenario)
        self.reach(COMPILED)

    def step(self) -> None:
        vehicles = self.vehicles
        if self.now > 0:
            if len(signals := self.objects(IMPOSED_SIGNALS)):
                vehicles.impose_signals(signals)
            vehicles.step(self.objects(ENTITIES))
            if len(collisions := vehicles.collisions):
                self.publish(COLLISIONS, collisions)
            if len(observations := vehicles.observations):
                self.publish(OBSERVATIONS, observations)
        self._published = vehicles.states
        self.publish(ENTITIES, self._published)
        self.move_on()

    def move_on(self) -> None:
        """Once the step's states are out."""
        if self.vehicles.hearing_m < math.inf:
            places = self.vehicles.whereabouts()
            self.watch(*(places or (0.0, 0.0)), self.vehicles.hearing_m if places else math.inf)

    def restarted(self) -> None:
        self.vehicles = self.build(self._scenario)

    def rejoined(self) -> None:
        """Its vehicles have left the exercise. It came back only to hand over its observations."""
        self.resign()

    def result(self) -> dict[str, Any]:
        states, counters = self._published.tobytes(), dataclasses.asdict(self.vehicles.counters)
        return {"states": states, "counters": counters, "faults": self.faults}
