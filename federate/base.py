"""The base class of every federate. docs/federation.md shows how to write one."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ValidationError

from ..protocol import messages
from ..protocol.classes import OBSERVATIONS, Batch, ObjectClass, RecordClass
from ..protocol.errors import InputError, SafsimError
from ..protocol.messages import Acknowledge, Command, Member, Operator
from ..protocol.observation import STEP_S
from .logs import Faults
from .transport.connection import Connection
from .transport.session import RtiLost, WasEvicted
from .transport.streams import Kept, Streams

PATIENCE_S = 30.0  # how long the RTI may be silent before a federate stops
WIND_DOWN_S = 1.5  # how long, at the end, observations get to reach the recorder's disk
KEPT_LIMIT = 500_000  # observations that wait in memory for a recorder


class Federate:
    """A member of an exercise. Declare what it publishes and subscribes to, override `step`, and call `run`.

    `with Federate(address, name) as federate:` joins without taking part in time, which is enough to give commands.
    """

    publishes: Sequence[RecordClass] = ()
    subscribes: Sequence[RecordClass] = ()
    obeys: Sequence[type[Command]] = ()
    sync_points: Sequence[str] = ()  # these are not passed until this federate has reached them
    operators: Sequence[Operator] = ()  # who drives its entities; set it in `prepare` at the latest
    keeps_objects = True  # False saves the work behind `objects`, for one that only uses `receive`
    skips_late_steps = False  # in real time, go straight to the present instead of catching up step by step
    stores = False  # it puts observations on disk, and then calls `confirm_stored`
    spool_folder = Path()  # where observations go that no recorder has confirmed

    lockstep: bool
    scenario: str  # the exercise's, as JSON

    def __init__(self, address: str, name: str, *, patience_s: float = PATIENCE_S) -> None:
        self.address, self.name = address, name
        self.now = -1  # the present step
        self.ending = False
        self.faults = Faults(name)
        self._patience_s = patience_s
        self._kept, self._streams = Kept(), Streams(self.faults)
        self._commands: list[Command] = []
        self._requests = 0
        self._reached: set[str] = set()
        self._passed: set[str] = set()
        self._answers: dict[int, Acknowledge | None] = {}  # to `ask`
        self._stepping = self._resigning = False

    # What a subclass overrides

    def prepare(self) -> None:
        """Called once, after joining and before any step. Do slow set-up here."""

    def step(self) -> None:
        """Called for each step of 0.1 s. Publish the state of `self.time`, having seen that of the step before."""

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        """Called before `step` with each batch that has arrived, in the order of their senders' names."""

    def obey(self, command: Command) -> int | None:
        """Carry out a command, before the `step` that it names. Give the entity concerned, or raise `SafsimError`."""
        raise SafsimError(f"{self.name} does not know how to {command.kind}")

    def acknowledged(self, answer: Acknowledge) -> None:
        """Called with the answer to each command given by `send`."""

    def synchronised(self, label: str) -> None:
        """Called when everyone who declared a synchronisation point has reached it."""

    def idle(self) -> None:
        """Called at least ten times a second while waiting for a step, and while winding down."""

    def rejoined(self) -> None:
        """Called after an eviction. Everyone has dropped this federate's objects."""

    def finish(self) -> None:
        """Called once when `run` ends, whatever ended it."""

    # What it calls

    @property
    def time(self) -> float:
        """The exercise's time at the present step, in seconds."""
        return max(self.now, 0) * STEP_S

    @property
    def members(self) -> list[Member]:
        return list(self._connection.session.members.values())

    def publish(self, record_class: RecordClass, records: np.ndarray) -> None:
        """Of an object class, give all that you own: what needs sending is worked out here."""
        self._connection.outbox.publish(record_class, records, max(self.now, 0))

    def has_subscribers(self, record_class: RecordClass) -> bool:
        return self._connection.outbox.has_subscribers(record_class)

    def objects(self, object_class: ObjectClass) -> np.ndarray:
        """Everybody else's objects as of the step before: exact in lockstep, dead-reckoned in real time."""
        if (reflection := self._connection.reflections.get(object_class)) is None:
            raise SafsimError(f"the class {object_class.name} is not among the object classes in `subscribes`")
        return reflection.at(max(self.now - 1, 0) * STEP_S)

    def send(self, command: Command) -> int:
        """Give a command. Returns the `request` that its acknowledgement will carry."""
        self._requests += 1
        self._connection.session.send(command.model_copy(update={"request": self._requests}))
        return self._requests

    def ask(self, command: Command) -> Acknowledge:
        """Give a command and wait for its acknowledgement. Within a step, use `send`."""
        self._refuse_within_step("ask", "send")
        request = self.send(command)
        self._answers[request] = None
        self._wait_until(lambda: self._answers[request] is not None)
        return self._answers.pop(request) or Acknowledge(request=request, done=False, reason="the exercise has ended")

    def reach(self, label: str) -> None:
        if label not in self.sync_points:
            raise SafsimError(f"{label!r} is not in this federate's `sync_points`")
        self._reached.add(label)
        self._connection.session.send(messages.Reach(label=label))

    def wait_for(self, label: str) -> None:
        """Reach a synchronisation point and wait for the others, or for the end. Within a step, use `reach`."""
        self._refuse_within_step("wait_for", "reach")
        self.reach(label)
        self._wait_until(lambda: label in self._passed)

    def confirm_stored(self) -> None:
        """From `step` or `idle`: tell their senders that all observations received so far are on disk."""
        self._connection.inbox.confirm_stored()

    def resign(self) -> None:
        """Leave the exercise after the present step. Any thread may call this."""
        self._resigning = True

    def run(self) -> None:
        """Take part until the end, or `resign`. Raises `SafsimError` if the RTI refuses this federate, or is lost."""
        with self:
            try:
                self.prepare()
                while not self._take_part():
                    self._connection.close()
                    self._join()
                    self.faults.note("evictions", "was evicted, and has joined again")
                    self.rejoined()
            finally:
                try:
                    self._spool()
                finally:
                    self.finish()

    def __enter__(self) -> Self:
        self._join()
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.resign()
        self._connection.close()

    def _join(self) -> None:
        try:
            profile = messages.Profile(
                name=self.name,
                publishes=tuple(each.name for each in self.publishes),
                subscribes=(*(each.name for each in self.subscribes), *(each.kind for each in self.obeys)),
                sync_points=tuple(self.sync_points),
                stores=self.stores,
            )
        except ValidationError as error:
            raise InputError(f"federate {self.name!r}", messages.first_problem(error)) from None
        self._commands.clear()
        self._connection = Connection(self.address, self._patience_s, self.faults)
        try:
            welcome = self._connection.join(profile, self.publishes, self.subscribes, self._kept, self._streams)
        except BaseException:
            self._connection.close()
            raise
        self.lockstep, self.scenario = welcome.lockstep, welcome.scenario
        self._connection.reflect(self.subscribes if self.keeps_objects else ())
        for label in self._reached - self._passed:
            self.reach(label)

    def _take_part(self) -> bool:
        """Step until the end. False if an eviction came first."""
        connection = self._connection
        connection.session.send(messages.Ready(operators=tuple(self.operators)))
        try:
            while (step := self._await_step()) is not None:
                self._run_step(step)
                # Resigning in place of advancing makes everyone see it in the same step. A recorder, though,
                # must be let into the next step to confirm the observations of this one.
                if not self._resigning or self._owes_observations():
                    connection.advance(step)
        except WasEvicted:
            return self._resigning
        except (RtiLost, KeyboardInterrupt):
            self._wind_down()
            raise
        self._wind_down()
        return True

    def _await_step(self) -> int | None:
        if self._resigning:
            return None
        if self.lockstep:
            return self._connection.await_grant(self._carry_on)
        return self._connection.await_deadline(self._carry_on, self.skips_late_steps)

    def _carry_on(self) -> bool:
        self.idle()
        return not self._resigning

    def _run_step(self, step: int) -> None:
        self.now, self._stepping = step, True
        connection = self._connection
        events = connection.session.take_events()  # first, because collecting may bring in those of the next step
        for _, record_class, batch in connection.collect():
            self.receive(record_class, batch)
        self._dispatch(events)
        if self._commands:
            self._obey_what_is_due()
        self.step()
        connection.outbox.send_snapshots(step)
        self._stepping = False
        if len(self._kept) > KEPT_LIMIT:
            self._spool()

    def _dispatch(self, events: Sequence[messages.Message]) -> None:
        for event in events:
            if isinstance(event, Command):
                self._commands.append(event)
            elif isinstance(event, Acknowledge):
                if event.request in self._answers:
                    self._answers[event.request] = event
                else:
                    self.acknowledged(event)
            elif isinstance(event, messages.Synchronised) and event.label not in self._passed:
                self._passed.add(event.label)
                self.synchronised(event.label)

    def _obey_what_is_due(self) -> None:
        due = [command for command in self._commands if command.step <= self.now]
        self._commands = [command for command in self._commands if command.step > self.now]
        for command in due:
            try:
                answer = Acknowledge(request=command.request, done=True, step=self.now, entity=self.obey(command))
            except SafsimError as refusal:
                answer = Acknowledge(request=command.request, done=False, reason=str(refusal)[:4096])
            self._connection.session.send(answer)

    def _refuse_within_step(self, method: str, instead: str) -> None:
        if self._stepping:
            raise SafsimError(f"{self.name}: `{method}` within a step would hold up the exercise; use `{instead}`")

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        session = self._connection.session
        while not condition() and not session.end and not self._resigning:
            session.listen()
            self._dispatch(session.take_events())

    def _wind_down(self) -> None:
        """Take in the last messages, and stay while observations are still on their way to disk."""
        self.ending = True
        connection, deadline = self._connection, time.monotonic() + WIND_DOWN_S
        with contextlib.suppress(WasEvicted, RtiLost):
            if end := connection.session.end:
                connection.inbox.read_through(end.expect, WIND_DOWN_S / 2)
            while True:
                for _, record_class, batch in connection.collect():
                    self.receive(record_class, batch)
                self._dispatch(connection.session.take_events())
                connection.outbox.send_snapshots(max(self.now, 0))
                self.idle()
                if not (self._owes_observations() or self._awaits_observations()) or time.monotonic() > deadline:
                    return
                connection.session.listen(0.005)

    def _owes_observations(self) -> bool:
        return len(self._kept) > 0 and self._connection.outbox.has_recorder()

    def _awaits_observations(self) -> bool:
        others = (member for member in self.members if member.ready and member.name != self.name)
        return self.stores and any(OBSERVATIONS.name in member.publishes for member in others)

    def _spool(self) -> None:
        self._kept.spool(self.spool_folder, self.name, self.scenario, self.operators, max(self.now, 0))
