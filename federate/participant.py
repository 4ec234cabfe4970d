"""A federate's life: it joins, runs each step, joins again after an eviction or a reset, and leaves."""

import contextlib
import time
from collections.abc import Sequence
from typing import Self

from pydantic import ValidationError

from ..protocol import messages
from ..protocol.areas import Area
from ..protocol.classes import OBSERVATIONS
from ..protocol.errors import InputError
from ..protocol.messages import Acknowledge, Command, Member, Query, Take
from ..protocol.observation import STEP_S
from ..protocol.records import REMOVED
from .duties import Duties
from .hooks import Hooks
from .logs import Faults
from .transport.connection import Connection
from .transport.reflection import LastHeard
from .transport.session import RtiLost, WasEvicted
from .transport.streams import Kept, Streams

WIND_DOWN_S = 1.5  # how long, at the end, observations get to reach the recorder's disk


class Participant(Hooks):
    """Calls the hooks. `Federate` adds what they may call in turn."""

    lockstep: bool
    scenario: str  # the exercise's, as JSON
    run_number: int  # from 1, and one more after each reset
    exercise = 0  # a random number that names this run

    def __init__(self, address: str, name: str, patience_s: float) -> None:
        self.address, self.name = address, name
        self.now = -1  # the present step
        self.ending = False
        self.faults = Faults(name)
        self._patience_s = patience_s
        self._kept, self._streams = Kept(), Streams(self.faults)
        self._reached: set[str] = set()
        self._passed: set[str] = set()
        self._answers: dict[int, Acknowledge | None] = {}  # to `ask`
        self._stepping = self._resigning = False
        self._area: Area | None = None

    @property
    def time(self) -> float:
        """The exercise's time at the present step, in seconds."""
        return max(self.now, 0) * STEP_S

    @property
    def members(self) -> list[Member]:
        return list(self._connection.members.values())

    def resign(self) -> None:
        """Leave the exercise after the present step. Any thread may call this."""
        self._resigning = True

    def run(self) -> None:
        """Take part until the end, or `resign`. Raises `SafsimError` if the RTI refuses this federate, or is lost."""
        with self:
            try:
                self.prepare()
                prepared = set(self._reached), set(self._passed)
                while not self._take_part():
                    run_number = self.run_number
                    self._join_again()
                    if self.run_number == run_number:
                        self.faults.note("evictions", "was evicted, and has joined again")
                        self._reach_again()
                        self.rejoined()
                    else:
                        self._reached, self._passed = map(set, prepared)
                        self._reach_again()
                        self.restarted()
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
                exact=self.exact_states,
                rank=self.rank,
                stretches=True,
            )
        except ValidationError as error:
            raise InputError(f"federate {self.name!r}", messages.first_problem(error)) from None
        connection = Connection(self.address, self._patience_s, self.faults)
        try:
            welcome = connection.join(profile, (*self.publishes, *self.subscribes))
            if self.exercise not in (0, welcome.exercise):
                self._spool()
                self._kept, self._streams, self.now = Kept(), Streams(self.faults), -1
            connection.open(self.publishes, self.subscribes, self._kept, self._streams)
            connection.reflect(self.subscribes if self.keeps_objects else ())
        except BaseException:
            connection.close()
            raise
        self._connection, self._area, self.ending = connection, None, False
        self._duties = Duties(self, connection)
        self.run_number, self.exercise = welcome.run, welcome.exercise
        self.lockstep, self.scenario = welcome.lockstep, welcome.scenario

    def _join_again(self) -> None:
        before, exercise = self._connection, self.exercise
        own = before.outbox.entities
        own = LastHeard(own[own["flags"] & REMOVED == 0], self.time)
        if self._is_reset():
            before.resign(again=True)
        before.close()
        self._join()
        if self.exercise == exercise:
            self._connection.entities.remains[before.id] = own  # with no other SAF, it is its own heir

    def _reach_again(self) -> None:
        for label in self._reached:
            self._connection.session.send(messages.Reach(label=label))

    def _is_reset(self) -> bool:
        end = self._connection.session.end
        return end is not None and end.again and not self._resigning

    def _take_part(self) -> bool:
        """Step until the end. False if an eviction came first, or another run follows."""
        connection = self._connection
        self._announce()
        try:
            while (step := self._await_step()) is not None:
                self._run_step(step)
                # Resigning in place of advancing makes everyone see it in the same step. A recorder, though,
                # must be let into the next step to confirm the observations of this one.
                if resigning := self._resigning:
                    connection.cut_stretch()
                if not resigning or self._kept.is_awaited():
                    connection.advance(step)
        except WasEvicted:
            return self._resigning
        except (RtiLost, KeyboardInterrupt):
            self._wind_down()
            raise
        self._wind_down()
        return not self._is_reset()

    def _announce(self) -> None:
        self._announced = self.operators
        self._connection.session.send(messages.Ready(operators=tuple(self.operators)))

    def _await_step(self) -> int | None:
        if self._resigning:
            return None
        if self.lockstep:
            return self._connection.await_grant(self._carry_on)
        return self._connection.await_deadline(self._carry_on, self.skips_late_steps)

    def _carry_on(self) -> bool:
        connection = self._connection
        if connection.session.events:
            self._dispatch_untimed()
        if connection.is_halted:
            self._take_in()
            connection.outbox.send_snapshots(max(self.now, 0))
        self.idle()
        if self.operators is not self._announced:
            self._announce()
        if connection.is_report_due():
            connection.report(self.notes())
        return not self._resigning

    def _take_in(self) -> None:
        for _, record_class, batch in self._connection.collect():
            self.receive(record_class, batch)

    def _run_step(self, step: int) -> None:
        self.now, self._stepping = step, True
        connection = self._connection
        events = connection.take_events()
        self._take_in()
        self._dispatch(events)
        self._duties.before_step(step)
        self.step()
        self._duties.after_step(step)
        connection.outbox.send_snapshots(step)
        self._stepping = False
        if self._kept.is_full:
            self._spool()

    def _dispatch(self, events: Sequence[messages.Message]) -> None:
        for event in events:
            if isinstance(event, Command):
                self._duties.accept(event, self.now)
            elif isinstance(event, Take):
                self._connection.custody.arrived.append(event)
            elif isinstance(event, Acknowledge):
                if event.request in self._answers:
                    self._answers[event.request] = event
                else:
                    self.acknowledged(event)
            elif isinstance(event, messages.Synchronised) and event.label not in self._passed:
                self._passed.add(event.label)
                self.synchronised(event.label)

    def _dispatch_untimed(self) -> None:
        """Between steps. The rest wait for the next, so that lockstep does not depend on when they came."""
        session = self._connection.session
        events = session.take_events()
        session.events += [event for event in events if not isinstance(event, Query | Acknowledge)]
        self._dispatch([event for event in events if isinstance(event, Query | Acknowledge)])

    def _wind_down(self) -> None:
        """Take in the last messages, and stay while observations are still on their way to disk."""
        self.ending = True
        connection, deadline = self._connection, time.monotonic() + WIND_DOWN_S
        connection.cut_stretch()
        with contextlib.suppress(WasEvicted, RtiLost):
            if end := connection.session.end:
                connection.inbox.read_through(end.expect, WIND_DOWN_S / 2)
            while True:
                self._take_in()
                self._dispatch(connection.session.take_events())
                connection.outbox.send_snapshots(max(self.now, 0))
                self.idle()
                if not (self._kept.is_awaited() or self._awaits_observations()) or time.monotonic() > deadline:
                    return
                connection.session.listen(0.005)

    def _awaits_observations(self) -> bool:
        others = (member for member in self.members if member.ready and member.name != self.name)
        return self.stores and any(OBSERVATIONS.name in member.publishes for member in others)

    def _spool(self) -> None:
        self._kept.spool(self.spool_folder, self.name, self.scenario, self.exercise, self.operators, self.now)
