"""A whole exercise in one process, in lockstep: the same result as a federation gives, with no socket."""

import numpy as np

from ...protocol.counters import Counters
from ...protocol.records import ENTITY_STATE
from ...scenarios.scenario import Scenario
from .commands import Command
from .forces.fleet import Fleet
from .operated.seat import Seat
from .operated.stand_in import StandIn


class Exercise:
    """`parts` fleets, and a scripted stand-in in each operator's seat."""

    def __init__(self, scenario: Scenario, parts: int = 1, threads: int = 1) -> None:
        self.scenario = scenario
        self.fleets = [Fleet(scenario, part, parts, threads=threads) for part in range(parts)]
        self.seats = [Seat(scenario, index, StandIn(scenario, index)) for index in range(len(scenario.operators))]
        self._members = [*self.fleets, *self.seats]

    def step(self) -> None:
        for part, handover in [stray for fleet in self.fleets for stray in fleet.strays()]:
            self.fleets[part].adopt(handover)
        published = [member.states.tobytes() if len(self._members) > 1 else b"" for member in self._members]
        for index, member in enumerate(self._members):
            member.step(np.frombuffer(b"".join(published[:index] + published[index + 1 :]), ENTITY_STATE))

    def command(self, command: Command) -> None:
        for fleet in self.fleets:
            fleet.command(command)

    @property
    def time(self) -> float:
        return self.fleets[0].time

    @property
    def states(self) -> np.ndarray:
        """A copy of everybody's."""
        return np.frombuffer(b"".join(member.states.tobytes() for member in self._members), ENTITY_STATE)

    @property
    def counters(self) -> Counters:
        return sum((member.counters for member in self._members), Counters())

    @property
    def finished(self) -> bool:
        operators_done = self.scenario.ends_with_operators and all(seat.finished for seat in self.seats)
        return operators_done or self.fleets[0].steps >= self.scenario.steps
