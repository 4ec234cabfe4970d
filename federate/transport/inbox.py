"""Where a federate's peers send to. It checks what comes, notices gaps, and hands records over in a fixed order."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import zmq

from ...protocol import messages
from ...protocol.classes import OBSERVATIONS, Batch, InteractionClass, RecordClass
from ...protocol.messages import Finished, Malformed, Marks, Records
from .outbox import Outbox
from .session import Session
from .sockets import TICK_S, Socket, receive
from .streams import Streams

LOST_S = 5.0  # lockstep gives up on a message that was sent, after this long with nothing arriving
READ_LIMIT = 20_000  # messages at a time, so that a flood cannot keep a federate from its step


class Delivery(NamedTuple):
    sender: int
    record_class: RecordClass
    batch: Batch


class Inbox:
    def __init__(
        self, socket: Socket, session: Session, outbox: Outbox, classes: Iterable[RecordClass], streams: Streams
    ) -> None:
        self._socket, self._session, self._outbox = socket, session, outbox
        self._classes = {each.name: each for each in classes}
        self._streams, self._faults = streams, session.faults
        self._last: dict[int, int] = {}  # sequence numbers, by sender
        self.missed: dict[int, int] = {}  # by sender, since its last records
        self._held: list[tuple[Records, np.ndarray, int]] = []
        self._finished: dict[int, int] = {}  # by peer, the last step of a stretch that it has finished
        self._cut_at = -1  # the latest step at which a peer ended a stretch

    def read_arrived(self) -> None:
        for _ in range(READ_LIMIT):
            if not self._read(wait=False):
                return

    def read_through(self, marks: Marks, patience_s: float = LOST_S) -> None:
        """Wait for each sender's messages up to its mark, unless it is evicted."""
        for sender, mark in marks:
            waited_s = 0.0
            while self._last.get(sender, 0) < mark and sender not in self._session.evicted:
                if self._read(wait=True):
                    continue
                self._session.catch_up()
                waited_s += TICK_S
                if waited_s > patience_s:
                    self._note_gap(sender, mark)

    def await_finished(self, step: int, peers: Iterable[int]) -> bool:
        """Whether all finish this step of a stretch within a tick or two, and none makes it the last."""
        deadline = time.monotonic() + TICK_S
        for peer in peers:
            while self._finished.get(peer, -1) < step:
                if self._cut_at == step or time.monotonic() > deadline:
                    return False
                self._read(wait=True)
        return self._cut_at != step

    def take(self, step: int | None = None) -> list[Delivery]:
        """Hand over what has come, by sender's name. In lockstep, what peers have sent in `step` is left for later."""
        if not self._held:
            return []
        due = [each for each in self._held if each[0].step != step]
        self._held = [each for each in self._held if each[0].step == step]
        names = self._session.names
        deliveries: list[Delivery] = []
        for header, records, missed in sorted(due, key=lambda each: names[each[0].sender]):
            record_class = self._classes[header.topic]
            numbering = header.stream, header.first, missed
            batch = Batch(header.step, records, header.snapshot, names[header.sender], *numbering, header.partial)
            if record_class is OBSERVATIONS:
                if (following := self._streams.next_of(header.sender, batch)) is None:
                    self._outbox.ask_for_snapshot(header.sender, header.topic)
                batch = following or batch._replace(records=records[:0])
                if not len(batch.records) and not missed:  # even an empty batch must tell of a gap
                    continue
            deliveries.append(Delivery(header.sender, record_class, batch))
        return deliveries

    def confirm_stored(self, last: bool) -> None:
        self._streams.confirm(lambda peer, count: self._outbox.confirm_stored(peer, count, last), again=last)

    def _read(self, wait: bool) -> bool:
        if not (frames := receive(self._socket, wait)):
            return False
        try:
            self._accept(messages.decode(frames[0].bytes), frames[1:])
        except Malformed as error:
            self._faults.malformed(error)
        return True

    def _accept(self, message: messages.Message, frames: list[zmq.Frame]) -> None:
        if not isinstance(message, messages.LinkMessage):
            raise Malformed(f"a peer sent {message.kind}")
        if message.sender not in self._session.names:
            raise Malformed("its sender has not joined")
        last = self._last.get(message.sender, 0)
        if message.sequence <= last:
            raise Malformed("its sequence number was used before")
        if message.sequence > last + 1:
            self._note_gap(message.sender, message.sequence - 1)
        self._last[message.sender] = message.sequence
        if isinstance(message, Records):
            self._hold(message, frames)
        elif isinstance(message, Finished):
            self._finished[message.sender] = message.step
            if message.cut:
                self._cut_at = max(self._cut_at, message.step)
        else:
            self._outbox.hear(message)

    def _hold(self, header: Records, frames: list[zmq.Frame]) -> None:
        if header.topic not in self._classes:
            raise Malformed(f"{header.topic} is not subscribed to")
        if len(frames) != 1:
            raise Malformed("records need exactly two frames")
        records = self._classes[header.topic].unpack(frames[0].buffer)
        self._held.append((header, records, self.missed.pop(header.sender, 0)))
        if header.finished:
            self._finished[header.sender] = header.step

    def _note_gap(self, sender: int, last_missing: int) -> None:
        missed = last_missing - self._last.get(sender, 0)
        self._last[sender] = last_missing
        self.missed[sender] = self.missed.get(sender, 0) + missed
        self._faults.note("missed", "missed messages", missed, sender=self._session.names.get(sender))
        member = self._session.members.get(sender)
        for topic in member.publishes if member else ():
            if topic in self._classes and not isinstance(self._classes[topic], InteractionClass):
                self._outbox.ask_for_snapshot(sender, topic)
