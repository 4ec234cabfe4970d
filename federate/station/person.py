"""The federate of a person who drives in a browser."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...entities.traffic.operated.cab import Cab
from ...learner.coverage import Coverage
from ...protocol.classes import EVENTS, FRAMES, Handover
from ...protocol.errors import SafsimError
from ...protocol.events import BOOKMARK, INPUT_DEVICE, event_at, is_driven
from ...protocol.messages import Acknowledge, Operator, Reset, Stop, Transfer
from ...protocol.observation import STEP_S
from ...scenarios import Scenario
from ...scenarios.study import BEGAN, COMPLETED, Part
from ..hooks import NotOwned
from ..roles.simulator import Simulator
from ..roles.station import Station
from ..web.learning import LearningDesk
from ..web.relay import Relay
from ..web.server import Message, Page
from . import display
from .dashboard import Dashboard, Wiring

FIRST_GUEST_ID, GUEST_IDS = 100, 900  # between the scenario's operators and its convoys


@dataclass
class Study:
    """Where a driver is in a protocol."""

    parts: Sequence[Part]
    current: int = 0
    completed: set[str] = field(default_factory=set)
    chosen: int | None = None  # the part to drive once this exercise has ended


@dataclass(frozen=True)
class Booking:
    driver: str
    seat: int | None = None  # the scenario's operator whose place this is; a guest starts wherever there is room
    vehicle: str = "car"  # a guest's
    is_host: bool = False  # the exercise is this person's own, to end or to reset
    study: Study | None = None


def check_drivable(scenario: Scenario, lockstep: bool, vehicle: str) -> None:
    if lockstep:
        raise SafsimError("the exercise runs in lockstep, and a person can only drive in real time")
    if vehicle not in (types := scenario.types_in_use):
        raise SafsimError(f"this exercise's junctions are laid out for {', '.join(types)}, not {vehicle!r}")


class PersonStation(Station[Cab]):
    publishes = (*Simulator.publishes, EVENTS, FRAMES)
    subscribes = (*Simulator.subscribes, *LearningDesk.subscribes)
    obeys = (Transfer,)

    def __init__(self, address: str, name: str, dashboard: Dashboard, booking: Booking) -> None:
        super().__init__(address, name)
        self._dashboard, self._server, self._booking = dashboard, dashboard.server, booking
        if booking.seat is None:
            self.sync_points = Simulator.sync_points  # nobody waits for a guest to arrive
        self._desk, self._relay = LearningDesk(self, self._server), Relay(self)
        self._coverage = Coverage()
        self._luggage = b""  # of a borrowed vehicle
        self._shown_at = 0.0
        self.last_marks: dict[int, np.ndarray] = {}  # of its part of a study, by the run's `exercise`

    def build(self, scenario: Scenario) -> Cab:
        booking = self._booking
        if booking.seat is None:
            entity, vehicle = FIRST_GUEST_ID + self.member_id % GUEST_IDS, booking.vehicle
        else:
            entity, vehicle = scenario.operator_id(booking.seat), scenario.operators[booking.seat].vehicle
        check_drivable(scenario, self.lockstep, vehicle)
        self.operators = (Operator(name=booking.driver, entity=entity, scripted=False, vehicle=vehicle),)
        self._marked: set[str] = set()
        self._has_driven = False
        if booking.study:  # only the last attempt will count there; otherwise the live learner keeps them all
            self._coverage = Coverage()
        self._device: str | None = None
        self._route: tuple[list[int], float] | None = None
        cab = Cab(scenario, booking.seat, entity, booking.driver, vehicle)
        cab.pose(0.0)  # loads its kernels
        display.show_map(self._server, scenario, cab)
        return cab

    def step(self) -> None:
        cab = self.vehicles
        if cab.steps < self.now - 1:
            cab.skip_to(self.now - 1)
        super().step()
        for seen in cab.observations[is_driven(cab.observations)]:
            self._has_driven = True
            if not cab.off_road:
                self._coverage.add(seen)
        if study := self._booking.study:
            self._mark_part(study)
        self._store_frames()
        self._show()

    def idle(self) -> None:
        while not self._dashboard.wishes.empty():
            page, message = self._dashboard.wishes.get()
            try:
                if not self._desk.hear(page, message):
                    self._grant(page, message)
            except SafsimError as refusal:
                page.refuse(message, refusal)
        if self.frozen and not self.ending and time.monotonic() > self._shown_at + STEP_S:
            self._show()

    def acknowledged(self, answer: Acknowledge) -> None:
        if not self._relay.acknowledged(answer):
            self._desk.acknowledged(answer)

    def adopt(self, handover: Handover) -> None:
        if (borrowed := self.vehicles.borrowed) is not None:
            raise SafsimError(f"{self._booking.driver} has entity {borrowed} already; hand that back first")
        self.vehicles.borrow(handover.states[0])
        self._luggage = handover.luggage

    def release(self, entity: int) -> Handover:
        if entity == self.vehicles.entity:
            raise SafsimError(f"entity {entity} is {self._booking.driver}'s own vehicle, which nobody else can drive")
        if entity != self.vehicles.borrowed:
            raise NotOwned(f"{self.name} has no entity {entity}")
        return Handover(self.vehicles.give_back(), self._luggage)

    def rejoined(self) -> None:
        """Unlike a stand-in, a person carries on. A SAF has adopted any vehicle that they had taken over."""
        if self.vehicles.borrowed is not None:
            self.vehicles.give_back()

    def restarted(self) -> None:
        self._dashboard.unplug()
        self._desk.restarted()
        self._relay.restarted()
        super().restarted()

    def notes(self) -> Sequence[str]:
        is_driving = self._dashboard.wiring and self.vehicles.hands.at(self.clock()).attended
        return [f"{self._booking.driver} is {'driving' if is_driving else 'away from the controls'}"]

    def finish(self) -> None:
        self._dashboard.unplug()

    def _grant(self, page: Page, message: Message) -> None:
        cab, booking, study = self.vehicles, self._booking, self._booking.study
        match message:
            case {"kind": "handBack"} if cab.borrowed is not None:
                return self._relay.give(page, message, Transfer(entity=cab.borrowed))
            case {"kind": "returnToRoad"}:
                cab.return_to_road()
            case {"kind": "drivePart", "part": int(part)} if study and 0 <= part < len(study.parts):
                study.chosen = part
                self._show()
                self.send(Stop())
            case {"kind": "driveAgain"} if booking.is_host:
                self.send(Reset())
            case {"kind": "driveAgain"}:
                cab.start_again()
            case {"kind": "leave"} if booking.is_host:
                self.send(Stop())
            case {"kind": "leave"}:
                self.resign()
            case _:
                raise SafsimError("The station cannot do that now.")
        page.reply(message)

    def _mark_part(self, study: Study) -> None:
        name, has_arrived = study.parts[study.current].name, self.vehicles.arrived
        if (mark := COMPLETED if has_arrived else BEGAN) not in self._marked:
            self._marked.add(mark)
            self.last_marks[self.exercise] = self._note(BOOKMARK, mark + name)
            if has_arrived:
                study.completed.add(name)

    def _store_frames(self) -> None:
        while self._dashboard.frames:
            report = self._dashboard.frames.popleft()
            if report.device != self._device:
                self._device = report.device
                self._note(INPUT_DEVICE, report.device)
            frames = np.zeros(len(report.intervals), FRAMES.dtype)
            frames["time"], frames["id"], frames["interval"] = self.time, self.vehicles.entity, report.intervals
            self.publish(FRAMES, frames)

    def _note(self, kind: int, text: str) -> np.ndarray:
        (own,) = self.vehicles.pose(self.time)
        event = event_at(self.time, kind, text, self.vehicles.entity, (own["x"], own["y"]))
        self.publish(EVENTS, event)
        return event

    def _show(self) -> None:
        self._shown_at = time.monotonic()
        self._desk.update()
        self._server.retain("seat", **self._seat())
        self._server.retain("coverage", goals=display.coverage_rows(self._coverage))
        if self.vehicles.present or self.vehicles.finished:
            self._show_drive()
            self._dashboard.wiring = Wiring(self.vehicles, self.clock, lambda: self.frozen)
        self._dashboard.announce()

    def _show_drive(self) -> None:
        cab, server = self.vehicles, self._server
        guidance = cab.guidance()
        if self._route != (route := (guidance.links, guidance.turn_at)):
            self._route = route
            display.show_route(server, cab, *route)
        display.show_world(server, cab, rate=float(not self.frozen))
        keeping = self.safekeeping
        server.show(
            "drive",
            seen=cab.seen,
            turn={"distance": guidance.turn_at - guidance.along, "angle": guidance.turn_angle},
            secondsToGo=guidance.seconds_left,
            secondsToEnd=self._scenario.duration - self.time,
            offRoad=cab.off_road,
            frozen=self.frozen,
            recording="safe" if keeping.safe else "held" if keeping.recorders or keeping.stored else "off",
            storedSeconds=keeping.stored * STEP_S,
        )

    def _seat(self) -> dict[str, Any]:
        cab, booking, study = self.vehicles, self._booking, self._booking.study
        stage = "present" if cab.present else "arrived" if cab.arrived else "left" if cab.finished else "waiting"
        return {
            "driver": booking.driver,
            "title": self._scenario.name,
            "entity": str(cab.entity),
            "borrowed": cab.borrowed and str(cab.borrowed),
            "vehicle": cab.kind,
            "vehicleName": cab.kind_name,
            "isHost": booking.is_host,
            "stage": "changing" if study and study.chosen is not None else stage,
            "hasDriven": self._has_driven,
            "parts": study and [vars(part) | {"completed": part.name in study.completed} for part in study.parts],
            "part": study and study.current,
        }
