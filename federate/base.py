"""The base class of every federate. docs/federation.md shows how to write one."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from ..protocol import messages
from ..protocol.areas import Area
from ..protocol.classes import Handover, ObjectClass, RecordClass
from ..protocol.errors import SafsimError
from ..protocol.messages import Acknowledge, Command, Member
from ..protocol.observation import STEP_S
from .participant import Participant
from .transport.streams import Safekeeping

PATIENCE_S = 30.0  # how long the RTI may be silent before a federate stops


class Federate(Participant):
    """A member of an exercise. Declare what it publishes and subscribes to, override `step`, and call `run`.

    `with Federate(address, name) as federate:` joins without taking part in time, which is enough to give commands.
    """

    def __init__(self, address: str, name: str, *, patience_s: float = PATIENCE_S) -> None:
        super().__init__(address, name, patience_s)
        self._requests = 0

    @property
    def member_id(self) -> int:
        return self._connection.id

    @property
    def frozen(self) -> bool:
        """Real time: whether the exercise's clock is standing."""
        return not self._stepping and self._connection.is_halted

    @property
    def safekeeping(self) -> Safekeeping:
        """How far its observations are on a recorder's disk."""
        return self._kept.safekeeping()

    def clock(self) -> float:
        """Real time: the exercise's clock in seconds, also between steps. Any thread may call this."""
        session = self._connection.session
        return min(session.clock(), pace.last_step) * STEP_S if (pace := session.pace) else 0.0

    def publish(self, record_class: RecordClass, records: np.ndarray) -> None:
        """Of an object class, give all that you own: what needs sending is worked out here."""
        self._connection.outbox.publish(record_class, records, max(self.now, 0))

    def has_subscribers(self, record_class: RecordClass) -> bool:
        return self._connection.outbox.has_subscribers(record_class)

    def objects(self, object_class: ObjectClass) -> np.ndarray:
        """Everybody else's objects as of the step before: exact in lockstep, dead-reckoned in real time."""
        if (reflection := self._connection.reflections.get(object_class)) is None:
            raise SafsimError(f"the class {object_class.name} is not among the object classes in `subscribes`")
        return reflection.at(self.clock() if self.frozen else max(self.now - 1, 0) * STEP_S)

    def watch(self, x: ArrayLike, y: ArrayLike, radius: float) -> None:
        """Be sent only the entities near these places. Some that are further off come too. An infinite radius: all."""
        area = Area.around(x, y, radius) if radius < math.inf else None
        if area != self._area:
            self._area = self._connection.entities.area = area
            self._connection.session.send(messages.Watch(area=area))

    def hand_over(self, handover: Handover, to: Member) -> None:
        """Make entities another's from the next step on. Publish them in this step, and not again."""
        self._connection.custody.give(handover, to.id, self.now + 1)

    def checkpoint(self, handovers: Iterable[Handover]) -> None:
        """For a SAF: all that it owns, for its heir to adopt should it be lost."""
        self._connection.custody.checkpoint(handovers)

    def send(self, command: Command) -> int:
        """Give a command. Returns the `request` that its acknowledgement will carry."""
        self._requests += 1
        self._connection.session.send(command.model_copy(update={"request": self._requests}))
        return self._requests

    def ask(self, command: Command) -> Acknowledge:
        """Give a command and wait for its acknowledgement. Within a step, use `send`."""
        self._refuse_within_step("ask", "send")
        self._connection.session.catch_up()
        if self._is_reset():
            self._join_again()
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

    def confirm_stored(self, last: bool = False) -> None:
        """From `step` or `idle`: tell their senders that all observations received so far are on disk."""
        self._connection.inbox.confirm_stored(last)

    def _refuse_within_step(self, method: str, instead: str) -> None:
        if self._stepping:
            raise SafsimError(f"{self.name}: `{method}` within a step would hold up the exercise; use `{instead}`")

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        session = self._connection.session
        while not condition() and not session.end and not self._resigning:
            session.listen()
            self._dispatch(session.take_events())
