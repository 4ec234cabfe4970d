"""A station: one vehicle, driven by the scenario's scripted stand-in or by a person."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ...entities.traffic import Seat, StandIn
from ...entities.traffic.operated.seat import OperatedVehicle
from ...protocol.messages import Operator, Stop
from ...scenarios import Scenario
from .simulator import Simulator
from .tether import Tether

ARRIVED = "arrived"  # every operator has driven to the end of its route

Operated = TypeVar("Operated", bound=OperatedVehicle)


class Station(Simulator[Operated]):
    """What a stand-in and a person share: in a scenario's seat, their arrival may end the exercise."""

    sync_points = (*Simulator.sync_points, ARRIVED)

    def step(self) -> None:
        had_arrived = self.vehicles.finished
        super().step()
        if self.vehicles.finished and not had_arrived and ARRIVED in self.sync_points:
            self.reach(ARRIVED)

    def synchronised(self, label: str) -> None:
        if label == ARRIVED and self._scenario.ends_with_operators:
            self.send(Stop(step=self.now + 1))


class StandInStation(Station[Seat]):
    def __init__(self, address: str, name: str = "station", seat: int = 0) -> None:
        super().__init__(address, name)
        self._seat = seat

    def build(self, scenario: Scenario) -> Seat:
        seat, given = self._seat, scenario.operators[self._seat]
        entity = scenario.operator_id(seat)
        self.operators = (Operator(name=given.name, entity=entity, scripted=True, vehicle=given.vehicle),)
        return Seat(scenario, seat, operator=StandIn(scenario, seat), lockstep=self.lockstep)


def play(
    tether: Tether, address: str, name: str, spool_folder: str, seat: int, driver: str | None = None
) -> dict[str, Any]:
    """With a `driver`, a person takes the seat in place of its stand-in."""
    with contextlib.ExitStack() as stack:
        if driver is None:
            station = StandInStation(address, name, seat)
        else:
            from ..station.dashboard import Dashboard  # a stand-in has no use for a web server, and starts sooner
            from ..station.person import Booking, PersonStation

            dashboard = stack.enter_context(Dashboard(partial(tether.report, "page")))
            station = PersonStation(address, name, dashboard, Booking(driver, seat))
        station.spool_folder = Path(spool_folder)
        tether.run(station)
    return station.result()
