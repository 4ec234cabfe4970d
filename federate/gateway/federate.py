"""The gateway: sends the exercise's entities as DIS, and publishes the outside ones in the exercise."""

import time
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from ...protocol.classes import COLLISIONS, DATAGRAMS, ENTITIES, EVENTS, OBSERVATIONS, Batch, ObjectClass, RecordClass
from ...protocol.dead_reckoning import extrapolate
from ...protocol.dis import codec, pdus
from ...protocol.dis.ids import application_of, to_ids
from ...protocol.dis.states import departed
from ...protocol.dis.tracker import Tracker, states_and_updates
from ...protocol.dis.warfare import EVENT_TYPES, to_events
from ...protocol.documents import validate
from ...protocol.geodesy import Frame
from ...protocol.messages import Acknowledge
from ...protocol.observation import STEP_S
from ...protocol.records import ENTITY_STATE, REMOVED
from ...protocol.tables import pick
from ...protocol.text import counted
from ...scenarios import Scenario
from ...scenarios.dis import Dis
from ..base import Federate
from ..logs import log
from .ground import Ground
from .incoming import Incoming
from .management import Management
from .network import Network
from .outgoing import Outgoing
from .tally import Tally

if TYPE_CHECKING:
    from .operators import OutsideOperators

# The DIS applications that a gateway sends under, or hears. No gateway sends what another brought in, or brings in
# what another sent; and of two that hear one application, only the one that joined first publishes it.
CLAIMS = ObjectClass("dis_claim", [("gateway", "u8"), ("application", "u8"), ("sends", "u1")])
DEFER_S = 0.5  # a later gateway hears this much later, and begins sending this much later, so that claims come first

EVENT_LIMIT = 200  # of each type in a step
STALL_S = 0.3  # a step that is later than this means that the exercise's clock was held up

_NO_IDS = np.zeros(0, np.uint64)


class Gateway(Federate):
    publishes = (ENTITIES, EVENTS, DATAGRAMS, OBSERVATIONS, CLAIMS)
    subscribes = (ENTITIES, COLLISIONS, CLAIMS)
    skips_late_steps = True
    exact_states = True  # or the federation's thresholds would add to those of DIS

    def __init__(self, address: str, name: str = "gateway", settings: Mapping[str, Any] = {}, **options: Any) -> None:
        """`settings` replace keys of the scenario's [dis] table."""
        super().__init__(address, name, **options)
        self.tally = Tally(name)
        self._given = settings
        self._network: Network | None = None
        self._operators: OutsideOperators | None = None
        self._outside = self._inside = np.zeros(0, ENTITY_STATE)  # as of the last step
        self._removed, self._collisions = [_NO_IDS], list[np.ndarray]()  # since then
        self._claims = np.zeros(0, CLAIMS.dtype)  # of the other gateways
        self._time_zero = self._joined = self._exchanged = -np.inf  # by `time.perf_counter`
        self._sent = 0

    def prepare(self) -> None:
        scenario = self._scenario = Scenario.from_json(self.scenario, self.address)
        table = scenario.dis.model_dump() if scenario.dis else {}
        settings = self.settings = validate(Dis, table | dict(self._given), "DIS settings")
        self._frame = Frame(scenario.origin.latitude, scenario.origin.longitude, scenario.origin.height)
        self._ground = Ground(scenario)
        self.incoming, self._outgoing = Incoming(settings, self._frame, self.tally), Outgoing(settings, self._frame)
        self._management = Management(settings, self._outgoing, self.tally, self.send)
        self.restarted()
        self._load_kernels()
        self._network = Network(settings, self.tally)  # last, so that nothing is heard before it can be handled
        log.info(self._connection_note(), federate=self.name)
        for warning in self._warnings():
            log.warning(warning, federate=self.name)

    def restarted(self) -> None:
        self.rejoined()
        if self.settings.operators:
            from .operators import OutsideOperators  # it loads the traffic kernels

            self._operators = OutsideOperators(self._scenario, self.settings.operators)
            self.operators = self._operators.operators

    def rejoined(self) -> None:
        self._outside, self._joined = self._outside[:0], -np.inf
        self._management.give_up()

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        if record_class is ENTITIES:
            self._removed.append(batch.records["id"][batch.records["flags"] & REMOVED > 0])
        elif record_class is COLLISIONS:
            self._collisions.append(batch.records)

    def acknowledged(self, answer: Acknowledge) -> None:
        self._management.acknowledged(answer)

    def step(self) -> None:
        late_s = time.perf_counter() - self._time_zero - self.time
        if self.lockstep and -STALL_S < late_s < 0:
            time.sleep(-late_s)  # the outside world runs in real time
        elif not 0 <= late_s < STALL_S:
            self._time_zero = time.perf_counter() - self.time
        now = self._time_zero + self.time
        others = extrapolate(self.objects(ENTITIES), self.time)
        self._exchange(others, now, frozen=False)
        self._publish_outside(others, now)

    def idle(self) -> None:
        """While the exercise is frozen or waiting, its entities stand still outside, and commands still come in."""
        now = time.perf_counter()
        if self.ending:
            self._listen()
        elif self.frozen and now - self._exchanged >= STEP_S:
            self._exchange(extrapolate(self.objects(ENTITIES), self.time), now, frozen=True)

    def finish(self) -> None:
        if self._network:
            self._send(self._outgoing.farewell(time.perf_counter()))
            self._network.close()

    def notes(self) -> Sequence[str]:
        if not self._network:
            return ()
        lines = [self._connection_note()]
        if self.settings.send:
            entities = counted(self._outgoing.count, "entity", "entities")
            lines.append(f"sent {counted(self._sent, 'PDU')}, and is sending {entities}")
        if self.settings.receive:
            silence = f"heard nothing on {self._network.listening}; check the sender's address and port, and firewalls"
            lines += self.incoming.notes(time.perf_counter()) or [silence]
        return [*lines, *self.tally.lines(), *(self._operators.notes() if self._operators else ()), *self._warnings()]

    def _load_kernels(self) -> None:
        """Now, and not in the first step."""
        heard, _ = states_and_updates(codec.split(codec.pack(codec.to_datagrams(pdus.STATE.blank(2)))))
        Tracker().hear(heard, np.zeros(len(heard)))
        extrapolate(self._outside, 0.0)

    def _exchange(self, others: np.ndarray, now: float, frozen: bool) -> None:
        self._exchanged, self._claims = now, self.objects(CLAIMS)
        if self._joined == -np.inf:
            self._joined = now
        brought_in = np.isin(application_of(others["id"]), self._claims["application"])
        self._inside = pick(others, ~brought_in)
        self._listen()
        self.incoming.time_out(now - self._deferral_s())
        self._claim()
        if self.settings.send and now >= self._joined + self._deferral_s():
            self._send(self._outgoing.due(self._inside, np.concatenate(self._removed), now, frozen))
            if self._collisions:
                self._send(self._outgoing.collisions(COLLISIONS.joined(self._collisions), now))
        self._send(self._management.answers(now))
        self._removed, self._collisions = [_NO_IDS], []

    def _listen(self) -> None:
        assert self._network
        if not (heard := self._network.take(time.perf_counter() - self._deferral_s())):
            return
        self.publish(DATAGRAMS, DATAGRAMS.unpack(heard.packed))
        siblings = self._claims["application"][self._claims["sends"] > 0]
        sound = self.incoming.hear(heard, self._own_applications(), siblings)
        self._management.hear(sound)
        for pdu_type in EVENT_TYPES:
            if len(happened := sound.decode(pdu_type)):
                self._publish_events(happened)

    def _publish_events(self, happened: np.ndarray) -> None:
        ids = to_ids(happened["entity"])
        is_echo = np.isin(application_of(ids), self._own_applications()) & (happened["type"] == pdus.COLLISION.code)
        happened = happened[self.incoming.is_let_in(ids) & ~self._is_left_to_others(ids) & ~is_echo]
        words = f"dropped {{}} PDUs of fire, detonation or collision, over the limit of {EVENT_LIMIT} in a step"
        self.tally.note("too many events", max(len(happened) - EVENT_LIMIT, 0), words)
        named = np.concatenate([self._inside, self.incoming.states(time.perf_counter())])
        events = to_events(happened[:EVENT_LIMIT], self._frame, named, self._outgoing.own_ids)
        events["time"] = self.time
        self.publish(EVENTS, events)

    def _publish_outside(self, others: np.ndarray, now: float) -> None:
        outside = self.incoming.states(now)
        outside = pick(outside, ~self._is_left_to_others(outside["id"]))
        outside["time"] = self.time
        self._ground.clamp(outside)
        gone = departed(self._outside, outside, self.time)
        gone = pick(gone, ~self._is_left_to_others(gone["id"]))
        self.publish(ENTITIES, ENTITIES.joined([outside, gone]))
        self._outside = outside
        if self._operators:
            tracker = self.incoming.tracker
            frozen = tracker.ids[tracker.states["appearance"] & pdus.FROZEN > 0]
            observations = self._operators.observe(outside, frozen, others, self.now)
            if self._operators.operators != self.operators:
                self.operators = self._operators.operators
            self.publish(OBSERVATIONS, observations)

    def _claim(self) -> None:
        own = self._own_applications()
        applications = np.concatenate([own, np.unique(application_of(self.incoming.tracker.ids))])
        claims = np.zeros(len(applications), CLAIMS.dtype)
        claims["gateway"], claims["application"], claims["sends"][: len(own)] = self.member_id, applications, True
        self.publish(CLAIMS, claims)

    def _own_applications(self) -> np.ndarray:
        return self._outgoing.applications if self.settings.send else _NO_IDS

    def _is_left_to_others(self, ids: np.ndarray) -> np.ndarray:
        claims = self._claims[(self._claims["gateway"] < self.member_id) | (self._claims["sends"] > 0)]
        return np.isin(application_of(ids), claims["application"])

    def _deferral_s(self) -> float:
        return DEFER_S * any(CLAIMS.name in each.publishes and each.id < self.member_id for each in self.members)

    def _send(self, records: np.ndarray) -> None:
        if self._network and self.settings.send and len(records):
            self._network.send(codec.to_datagrams(records, self.settings.bundle))
            self._sent += len(records)

    def _connection_note(self) -> str:
        assert self._network
        settings = self.settings
        sending = f"sending version {settings.version} to {self._network.destination}"
        sending += f" as site {settings.site}, application {settings.application}"
        ways = compress([f"listening on {self._network.listening}", sending], [settings.receive, settings.send])
        return f"DIS exercise {settings.exercise}: {'; '.join(ways) or 'neither listening nor sending'}"

    def _warnings(self) -> list[str]:
        latitude, longitude, height = self._frame.origin
        warnings = []
        if self.settings.send and not self._ground.has_heights:
            flat = f"the map has no heights, so all is sent {height:g} m above the WGS 84 ellipsoid"
            warnings.append(f"{flat}: receivers must clamp entities to their own terrain")
        if latitude == longitude == 0:
            warnings.append("the scenario's `origin` is latitude 0, longitude 0; set it to where the DIS exercise is")
        if self.lockstep:
            warnings.append("DIS runs in real time, so it holds this lockstep exercise to that")
        return warnings
