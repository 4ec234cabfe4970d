"""Semi-automated forces: a federate that drives the vehicles in one region of the map."""

from pathlib import Path
from typing import Any

import numpy as np
from numba.core import config

from ...entities import traffic
from ...entities.plugins import load_inherited_plugins
from ...protocol import messages
from ...protocol.classes import SIGNALS, Handover
from ...protocol.errors import SafsimError
from ...scenarios import Scenario
from ..hooks import NotOwned
from .simulator import Simulator
from .tether import Tether

CHECKPOINT_STEPS = 100
REGROUPING_STEPS = 5  # after a SAF has come or gone, for each to be sent the traffic around its new region


class Saf(Simulator[traffic.Fleet]):
    publishes = (*Simulator.publishes, SIGNALS)
    obeys = (messages.Create, messages.Remove, messages.Order, messages.Route, messages.Describe, messages.Transfer)

    def __init__(self, address: str, name: str = "saf", part: int = 0, parts: int = 1) -> None:
        super().__init__(address, name)
        self.rank = self._part = part
        self._parts = parts
        self.compiles_first = part == 0

    def build(self, scenario: Scenario) -> traffic.Fleet:
        self._safs: list[messages.Member] = []
        self._checkpoint_step = self._regrouped_step = 0
        self._has_stepped = False
        cores = vars(config)["NUMBA_NUM_THREADS"]  # unlike os.cpu_count(), only those that this process may use
        threads = max(cores // self._parts, 1)
        return traffic.Fleet(scenario, self._part, self._parts, lockstep=self.lockstep, threads=threads)

    def step(self) -> None:
        fleet = self._fleet()
        super().step()
        if self.has_subscribers(SIGNALS):  # every fleet works them out for itself, so one publisher is enough
            is_first = self._safs[0].id == self.member_id
            self.publish(SIGNALS, fleet.signal_states() if is_first else np.zeros(0, SIGNALS.dtype))

    def move_on(self) -> None:
        if self.now >= self._regrouped_step:
            for part, handover in self.vehicles.strays():
                self.hand_over(handover, self._safs[part])
        if self.now >= self._checkpoint_step:
            self._checkpoint_step = self.now + CHECKPOINT_STEPS
            self.checkpoint(self.vehicles.checkpoint())
        super().move_on()

    def obey(self, command: messages.Command) -> int | str | None:
        if isinstance(command, messages.Describe):
            return self.vehicles.agent_text(self._slot_of(command.entity))
        fleet, self._checkpoint_step = self._fleet(), self.now
        match command:
            case messages.Create():
                entity = traffic.FIRST_CREATED_ID + command.request  # the RTI gives every SAF the same number
                details = command.agent, command.vehicle, command.near, command.observed
                fleet.command(traffic.Create(fleet.steps, entity, *details))
                if self._safs[0].id != self.member_id:
                    raise NotOwned("the first SAF creates vehicles, and has not answered")
                return entity
            case messages.Order():
                fleet.command(traffic.Order(fleet.steps, command.convoy, command.order, command.route, command.speed))
                return None
            case messages.Route():
                self._slot_of(command.entity)
                fleet.command(traffic.Route(fleet.steps, command.entity, command.route))
                return command.entity
            case _:
                assert isinstance(command, messages.Remove)
                self._slot_of(command.entity)
                fleet.command(traffic.Remove(fleet.steps, command.entity))
                return command.entity

    def release(self, entity: int) -> Handover:
        slot = self._slot_of(entity)
        if entity not in self.vehicles.states["id"]:
            raise SafsimError(f"entity {entity} is still waiting for room to enter")
        return self.vehicles.release(np.array([slot]))[0]

    def adopt(self, handover: Handover) -> None:
        self._fleet().adopt(handover)

    def rejoined(self) -> None:
        self._has_stepped = False

    def _slot_of(self, entity: int) -> int:
        if (slot := self.vehicles.slot_of(entity)) is None:
            raise NotOwned(f"no SAF drives an entity {entity}")
        return slot

    def _fleet(self) -> traffic.Fleet:
        """As it must be for the present step: empty if this SAF has come late, and with its region among the living."""
        fleet = self.vehicles
        if not self._has_stepped and self.now > 0:
            fleet.start_empty(self.now - 1)
        self._has_stepped = True
        ranked = (member for member in self.members if member.ready and member.rank is not None)
        safs = sorted(ranked, key=lambda member: member.rank or 0)
        if (ids := [member.id for member in safs]) != [member.id for member in self._safs]:
            place = ids.index(self.member_id), len(safs)
            if self.now > 0:
                fleet.take_region(*place)
                self._checkpoint_step = self._regrouped_step = self.now + REGROUPING_STEPS
            elif place != (self._part, self._parts):  # one was lost before a reset
                self._part, self._parts = place
                self.restarted()
            self._safs, self._has_stepped = safs, True
        return self.vehicles


def play(
    tether: Tether, address: str, name: str, spool_folder: str, part: int, parts: int, compiles_first: bool = False
) -> dict[str, Any]:
    load_inherited_plugins()
    saf = Saf(address, name, part, parts)
    saf.spool_folder = Path(spool_folder)
    saf.compiles_first |= compiles_first
    tether.run(saf)
    return saf.result()
