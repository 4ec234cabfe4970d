"""Everything that lasts for one membership: the sockets, the picture of the others, and the wait for each step."""

import contextlib
import time
from collections.abc import Callable, Sequence

import zmq

from ...protocol import messages
from ...protocol.classes import BUILT_IN, ENTITIES, OBSERVATIONS, ObjectClass, RecordClass
from ...protocol.errors import SafsimError
from ...protocol.messages import RECORDS_LIMIT_BYTES, Member, Profile
from ...protocol.observation import STEP_S
from ..logs import Faults
from .custody import Custody
from .inbox import Delivery, Inbox
from .outbox import Outbox
from .reflection import EntityReflection, ExactEntities, ReckonedEntities, Reflection
from .session import Session
from .sockets import REAL_TIME_QUEUE, open_socket
from .streams import Kept, Streams
from .stretch import Stretch

RESIGN_S = 0.5  # how long the RTI gets to confirm a resignation
SWEEP_STEPS = 64  # in lockstep, how often the inbox is cleared of what nobody announced
LATE_STEPS = 10  # a federate this far behind real time says so
REPORT_S = 0.5
MOST_NOTES = 32


class Connection:
    def __init__(self, address: str, patience_s: float, faults: Faults) -> None:
        self._context = zmq.Context()
        try:
            self.session = Session(self._context, address, patience_s, faults)
        except BaseException:
            self._context.destroy()
            raise
        self.reflections: dict[RecordClass, Reflection | EntityReflection] = {}
        self._roster = self.session.members
        self._stretch: Stretch | None = None
        self._is_late = False  # lockstep: the RTI has since sent what belongs to the step after the present one
        self._last_step = -1
        self._report_at = 0.0
        self._reported_step = -1

    def join(self, profile: Profile, classes: Sequence[RecordClass]) -> messages.Welcome:
        socket = self._inbox_socket = open_socket(self._context, zmq.PULL, REAL_TIME_QUEUE, RECORDS_LIMIT_BYTES)
        profile.inbox, profile.inbox_key = self.session.bind_inbox(socket)
        own_classes = [each for each in classes if each is not BUILT_IN.get(each.name)]
        if taken := [each.name for each in own_classes if each.name in BUILT_IN or each.name in messages.KINDS]:
            raise SafsimError(f"{profile.name}: the name {taken[0]} is the protocol's; give your class another")
        self.session.send(messages.Join(**vars(profile), layouts={each.name: each.layout for each in own_classes}))
        while (welcome := self.session.welcome) is None or not self.session.members:
            self.session.listen()
        self.id, self._lockstep, self._is_saf = welcome.id, welcome.lockstep, profile.rank is not None
        return welcome

    def open(
        self, publishes: Sequence[RecordClass], subscribes: Sequence[RecordClass], kept: Kept, streams: Streams
    ) -> None:
        assert self.session.welcome
        self.outbox = Outbox(self._context, self.session.keys, self.session.welcome, publishes, kept)
        self.inbox = Inbox(self._inbox_socket, self.session, self.outbox, subscribes, streams)

    def reflect(self, classes: Sequence[RecordClass]) -> None:
        self.reflections = {each: Reflection(each) for each in classes if isinstance(each, ObjectClass)}
        self.entities = ReckonedEntities() if ENTITIES in classes and not self._lockstep else ExactEntities()
        self.entities.keeps_remains = self._is_saf
        if ENTITIES in classes:
            self.reflections[ENTITIES] = self.entities
        self.custody = Custody(self.session, self.entities)

    @property
    def members(self) -> dict[int, Member]:
        """In a late step, those whom the others had in it."""
        return self._roster if self._is_late else self.session.members

    @property
    def is_halted(self) -> bool:
        """Real time: the clock has stopped, at a freeze or at the end, and no step is left to run."""
        pace = self.session.pace
        return pace is not None and max(self._last_step + 1, pace.step) > pace.last_step

    def is_report_due(self) -> bool:
        """One that catches up needs its lease renewed sooner."""
        catching_up = not self._lockstep and self._last_step >= self._reported_step + REPORT_S / STEP_S + 1
        return catching_up or time.monotonic() >= self._report_at

    def report(self, notes: Sequence[str]) -> None:
        now = time.monotonic()
        self._report_at, self._reported_step = now + REPORT_S, self._last_step
        report = messages.Report(
            step=max(self._last_step, 0),
            sent_at=now,
            taken=self.custody.taken,
            entities=len(self.outbox.entities),
            faults=dict(self.session.faults.most_common(MOST_NOTES)),
            notes=tuple(note[:1000] for note in notes[:MOST_NOTES]),
        )
        self.session.send(report)

    def await_grant(self, carry_on: Callable[[], bool]) -> int | None:
        """Lockstep: the next step, or None at the end."""
        session = self.session
        if not self._stretch:
            while (grant := session.grant) is None:
                if session.end or not carry_on():
                    return None
                session.listen()
            self._is_late = grant.late
            if grant.through <= grant.step:
                return grant.step
            self._stretch = Stretch(grant, session, self.inbox, self.outbox, self.id)
        self._stretch.begin_step()
        return self._stretch.step

    def await_deadline(self, carry_on: Callable[[], bool], skip_late: bool) -> int | None:
        """Real time: the next step once it is due, or None at the end. Deadlines count from a fixed origin."""
        session = self.session
        while True:
            session.catch_up()
            if session.end or not carry_on():
                return None
            pace = session.pace
            if pace is None or (step := max(self._last_step + 1, pace.step)) > pace.last_step:
                session.listen()
            elif self._is_saf and step > max(session.leased_through, pace.step):
                session.listen()  # it may have been cut off, and its entities given to another
            elif (clock := session.clock()) < step:
                session.listen((step - clock) * STEP_S)
            elif skip_late:
                return min(int(clock), pace.last_step)
            else:
                if clock - step > LATE_STEPS:
                    session.faults.note("late steps", "is behind real time", seconds=round((clock - step) * STEP_S, 1))
                return step

    def take_events(self) -> list[messages.Message]:
        """Those for the step that is due. Call it before `collect`, which may bring in those of the next."""
        return [] if self._is_late else self.session.take_events()

    def collect(self) -> list[Delivery]:
        """What has come for the step that is due: in lockstep, exactly what was sent in the step before."""
        members = self.members  # waiting below may bring a later roster
        self.outbox.follow(members)
        grant, self.session.grant = self.session.grant, None
        if grant:
            self.inbox.read_through(grant.expect)
        step = grant.step if grant else self._stretch.step if self._stretch else None
        if step is None or step % SWEEP_STEPS == 0:
            self.inbox.read_arrived()
        deliveries = self.inbox.take(step)
        if evicted := self.session.evicted:  # their entities may have another owner by now
            deliveries = [
                each for each in deliveries if each.sender not in evicted or each.record_class is OBSERVATIONS
            ]
        for sender, record_class, batch in deliveries:
            if isinstance(record_class, ObjectClass) and record_class in self.reflections and sender in members:
                self.reflections[record_class].hear(sender, batch)
        if members is not self._roster:
            self._roster = members
            for reflection in self.reflections.values():
                reflection.keep_only(members)
        return deliveries

    def advance(self, step: int) -> None:
        self._last_step, self._is_late = step, False
        if not (self._stretch and self._stretch.end_step()):
            self._stretch = None
            self.session.send(messages.Advance(step=step, sent=self.outbox.marks()))

    def cut_stretch(self) -> None:
        """In place of `advance`, or before it: this federate runs no further step."""
        self._is_late = False
        if self._stretch:
            self._stretch.cut()
            self._stretch.end_step()
            self._stretch = None

    def resign(self, again: bool = False) -> None:
        """Closing before the RTI has read this could reset the connection, and look like a failure."""
        if self._context.closed:
            return
        self.session.send(messages.Resign(sent=self.outbox.marks(), again=again))
        deadline = time.monotonic() + RESIGN_S
        with contextlib.suppress(SafsimError):
            while not self.session.resigned and time.monotonic() < deadline:
                self.session.listen()
        self.outbox.close()

    def close(self) -> None:
        self._context.destroy()
