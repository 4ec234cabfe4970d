"""Semi-automated forces: a federate that drives one share of the scenario's vehicles."""

from pathlib import Path
from typing import Any

from numba.core import config

from ...entities import traffic
from ...entities.plugins import load_inherited_plugins
from ...protocol import messages
from ...protocol.classes import SIGNALS
from ...protocol.errors import SafsimError
from ...scenarios import Scenario
from .simulator import Simulator
from .tether import Tether


class Saf(Simulator[traffic.Fleet]):
    obeys = (messages.Create, messages.Remove, messages.Order)

    def __init__(self, address: str, name: str = "saf", part: int = 0, parts: int = 1) -> None:
        super().__init__(address, name)
        self._part, self._parts = part, parts
        self.compiles_first = part == 0
        if part == 0:  # every fleet works the signals out for itself, so one publisher is enough
            self.publishes = (*self.publishes, SIGNALS)

    def build(self, scenario: Scenario) -> traffic.Fleet:
        cores = vars(config)["NUMBA_NUM_THREADS"]  # unlike os.cpu_count(), only those that this process may use
        threads = max(cores // self._parts, 1)
        return traffic.Fleet(scenario, self._part, self._parts, lockstep=self.lockstep, threads=threads)

    def step(self) -> None:
        super().step()
        if self.has_subscribers(SIGNALS):
            self.publish(SIGNALS, self.vehicles.signal_states())

    def obey(self, command: messages.Command) -> int | None:
        fleet = self.vehicles
        if isinstance(command, messages.Create):
            entity = traffic.FIRST_CREATED_ID + command.request  # the RTI gives every SAF the same number
            fleet.command(
                traffic.Create(fleet.steps, entity, command.agent, command.vehicle, command.near, command.observed)
            )
            return entity
        if isinstance(command, messages.Order):
            fleet.command(traffic.Order(fleet.steps, command.convoy, command.order, command.route, command.speed))
            return None
        assert isinstance(command, messages.Remove)
        if command.entity not in fleet.states["id"]:
            raise SafsimError(f"no SAF drives an entity {command.entity}")
        fleet.command(traffic.Remove(fleet.steps, command.entity))
        return command.entity


def play(tether: Tether, address: str, name: str, spool_folder: str, part: int, parts: int) -> dict[str, Any]:
    load_inherited_plugins()
    saf = Saf(address, name, part, parts)
    saf.spool_folder = Path(spool_folder)
    tether.run(saf)
    return saf.result()
