"""A federate's connection to the RTI, and what the RTI has told it so far."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import zmq

from ...protocol import messages
from ...protocol.errors import InputError, SafsimError
from ...protocol.messages import Acknowledge, Command, Malformed, Member, Message, OtherVersion
from ...protocol.observation import STEP_S
from ..logs import Faults
from .keys import locate
from .sockets import NOW, TICK_S, Socket, bind_inbox, call, open_socket, receive

PROBE_S = 0.5  # after this much silence, ask the RTI whether it still knows us
_NO_REQUESTS = frozenset({"report", "heartbeat", "checkpoint"})  # these kinds change nobody's next step


class RtiLost(SafsimError):
    """The RTI has been silent for too long."""


class WasEvicted(SafsimError):
    """The RTI no longer knows this connection."""


class Session:
    """One membership, from join to resign or eviction."""

    def __init__(self, context: zmq.Context[Any], address: str, patience_s: float, faults: Faults) -> None:
        self._address, self._patience_s, self.faults = locate(address), patience_s, faults
        self.keys = keys = self._address.keys
        self._allowed: set[str] = set()  # into the inbox
        self._socket = open_socket(context, zmq.DEALER)
        if not call(self._socket, self._address, keys.launcher_key if keys else None, patience_s):
            raise RtiLost(f"{self._address}: no RTI answered in {patience_s:g} s")
        self._silent_s = self._probed_s = 0.0
        self._listened_at = time.monotonic()
        self._origin = 0.0
        self.welcome: messages.Welcome | None = None
        self.members: dict[int, Member] = {}  # a new dictionary with each roster
        self.names: dict[int, str] = {}  # of past members too, whose last messages may still be on their way
        self.evicted: set[int] = set()
        self.grant: messages.Grant | None = None
        self.pace: messages.Pace | None = None
        self.end: messages.End | None = None
        self.leased_through = 0  # the step
        self.events: list[Message] = []
        self.resigned = False
        self.before_request: Callable[[], None] | None = None

    def bind_inbox(self, socket: Socket) -> tuple[str, str | None]:
        """Its address and public key. It lets in those whom the RTI does."""
        return bind_inbox(socket, self._address, self._allowed)

    def send(self, message: Message) -> None:
        if self.before_request and message.kind not in _NO_REQUESTS:
            self.before_request()
        frame = messages.encode(message)
        if len(frame) > messages.MESSAGE_LIMIT_BYTES:
            raise SafsimError(f"a {message.kind} message of {len(frame)} bytes is over the protocol's limit")
        with contextlib.suppress(zmq.Again):  # another listener has taken the RTI's port, and its silence will show
            self._socket.send(frame, NOW)

    def take_events(self) -> list[Message]:
        """The commands, answers, entities and passed synchronisation points that have come since the last call."""
        events, self.events = self.events, []
        return events

    def clock(self) -> float:
        """Real time: the exercise's clock in steps, which is past the last step while the exercise is frozen."""
        return (time.monotonic() - self._origin) / STEP_S

    def listen(self, wait_s: float = TICK_S) -> bool:
        """Take in one message, waiting at most this long or one tick. Says whether one came."""
        if 0.0 < wait_s < TICK_S:
            self._socket.poll(int(wait_s * 1000) + 1)
        frames = receive(self._socket, wait=wait_s >= TICK_S)
        now = time.monotonic()
        # Time in which this process was suspended, or busy, is not the RTI's silence.
        listened_s, self._listened_at = min(now - self._listened_at, 1.0), now
        if not frames:
            self._note_silence(listened_s)
            return False
        self._silent_s = self._probed_s = 0.0
        try:
            self._take(messages.decode(frames[0].bytes))
        except OtherVersion as error:
            raise InputError(self._address, f"refused: {error}") from None
        except Malformed as error:
            self.faults.malformed(error)
        return True

    def catch_up(self) -> None:
        while self.listen(0.0):
            pass

    def _note_silence(self, seconds: float) -> None:
        self._silent_s += seconds
        if self._silent_s > self._patience_s:
            cause = "the RTI fell silent for" if self.welcome else "no RTI answered in"
            self._silent_s = 0.0  # so that the federate can still wind down
            raise RtiLost(f"{self._address}: {cause} {self._patience_s:g} s")
        if self.welcome and self._silent_s > self._probed_s + PROBE_S:
            self._probed_s = self._silent_s
            self.send(messages.Heartbeat())

    def _take(self, message: Message) -> None:
        match message:
            case messages.Grant():
                self.grant = message
            case messages.Heartbeat():
                pass
            case messages.Pace():
                self.pace, self._origin = message, time.monotonic() - message.time
            case messages.Roster():
                self.members = {member.id: member for member in message.members}
                self.names |= {member.id: member.name for member in message.members}
                self.evicted.update(message.evicted)
            case Command() | Acknowledge() | messages.Take() | messages.Synchronised():
                self.events.append(message)
            case messages.Lease():
                self.leased_through = message.through
                if message.time is not None:  # read between the report and now, which bounds any drift of our clock
                    self._origin = min(
                        max(self._origin, message.sent_at - message.time), time.monotonic() - message.time
                    )
            case messages.Welcome():
                self.welcome = message
                self._allowed.update(message.allowed)
            case messages.End():
                self.end = message
            case messages.Resigned():
                self.resigned = True
            case messages.Refuse():
                raise InputError(self._address, f"refused: {message.reason}")
            case messages.Evicted():
                raise WasEvicted(f"{self._address}: the RTI evicted this federate, which had fallen silent")
            case _:
                raise Malformed(f"the RTI sent {message.kind}")
