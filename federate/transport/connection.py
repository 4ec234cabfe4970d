"""Everything that lasts for one membership: the sockets, the picture of the others, and the wait for each step."""

import contextlib
import time
from collections.abc import Callable, Sequence

import zmq

from ...protocol import messages
from ...protocol.classes import BUILT_IN, ObjectClass, RecordClass
from ...protocol.errors import SafsimError
from ...protocol.messages import RECORDS_LIMIT_BYTES, Profile
from ...protocol.observation import STEP_S
from ..logs import Faults
from .inbox import Delivery, Inbox
from .outbox import Outbox
from .reflection import ReckonedReflection, Reflection, reflections_for
from .session import Session
from .sockets import REAL_TIME_QUEUE, open_socket
from .streams import Kept, Streams

RESIGN_S = 0.5  # how long the RTI gets to confirm a resignation
SWEEP_STEPS = 64  # in lockstep, how often the inbox is cleared of what nobody announced
LATE_STEPS = 10  # a federate this far behind real time says so


class Connection:
    def __init__(self, address: str, patience_s: float, faults: Faults) -> None:
        self._context = zmq.Context()
        try:
            self.session = Session(self._context, address, patience_s, faults)
        except BaseException:
            self._context.destroy()
            raise
        self.reflections: dict[RecordClass, Reflection | ReckonedReflection] = {}
        self._roster = self.session.members
        self._last_step = -1

    def join(
        self,
        profile: Profile,
        publishes: Sequence[RecordClass],
        subscribes: Sequence[RecordClass],
        kept: Kept,
        streams: Streams,
    ) -> messages.Welcome:
        socket = open_socket(self._context, zmq.PULL, REAL_TIME_QUEUE, RECORDS_LIMIT_BYTES)
        profile.inbox, profile.inbox_key = self.session.bind_inbox(socket)
        own_classes = [each for each in (*publishes, *subscribes) if each is not BUILT_IN.get(each.name)]
        if taken := [each.name for each in own_classes if each.name in BUILT_IN or each.name in messages.KINDS]:
            raise SafsimError(f"{profile.name}: the name {taken[0]} is the protocol's; give your class another")
        self.session.send(messages.Join(**vars(profile), layouts={each.name: each.layout for each in own_classes}))
        while (welcome := self.session.welcome) is None or not self.session.members:
            self.session.listen()
        self._lockstep = welcome.lockstep
        self.outbox = Outbox(self._context, self.session.keys, welcome, publishes, kept)
        self.inbox = Inbox(socket, self.session, self.outbox, subscribes, streams)
        return welcome

    def reflect(self, classes: Sequence[RecordClass]) -> None:
        self.reflections = reflections_for(classes, self._lockstep)

    def await_grant(self, carry_on: Callable[[], bool]) -> int | None:
        """Lockstep: the next step, or None at the end."""
        session = self.session
        while (grant := session.grant) is None:
            if session.end or not carry_on():
                return None
            session.listen()
        return grant.step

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
            elif (clock := session.clock()) < step:
                session.listen((step - clock) * STEP_S)
            elif skip_late:
                return min(int(clock), pace.last_step)
            else:
                if clock - step > LATE_STEPS:
                    session.faults.note("late steps", "is behind real time", seconds=round((clock - step) * STEP_S, 1))
                return step

    def collect(self) -> list[Delivery]:
        """What has come for the step that is due: in lockstep, exactly what was sent in the step before."""
        members = self.session.members  # taken now, because waiting below may bring in a later roster
        self.outbox.follow(members)
        grant, self.session.grant = self.session.grant, None
        if grant:
            self.inbox.read_through(grant.expect)
        if not grant or grant.step % SWEEP_STEPS == 0:
            self.inbox.read_arrived()
        deliveries = self.inbox.take(grant.step if grant else None)
        for sender, record_class, batch in deliveries:
            if isinstance(record_class, ObjectClass) and record_class in self.reflections and sender in members:
                self.reflections[record_class].hear(sender, batch)
        if members is not self._roster:
            self._roster = members
            for reflection in self.reflections.values():
                reflection.keep_only(members)
        return deliveries

    def advance(self, step: int) -> None:
        self._last_step = step
        self.session.send(messages.Advance(step=step, sent=self.outbox.marks()))

    def resign(self) -> None:
        """Closing before the RTI has read this could reset the connection, and look like a failure."""
        if self._context.closed:
            return
        self.session.send(messages.Resign(sent=self.outbox.marks()))
        deadline = time.monotonic() + RESIGN_S
        with contextlib.suppress(SafsimError):
            while not self.session.resigned and time.monotonic() < deadline:
                self.session.listen()
        self.outbox.close()

    def close(self) -> None:
        self._context.destroy()
