"""Links from a federate to the inboxes of those who subscribe to it. Sending never waits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zmq

from ...protocol import messages
from ...protocol.areas import Area
from ...protocol.classes import ENTITIES, RecordClass
from ...protocol.errors import SafsimError
from ...protocol.messages import RECORDS_LIMIT_BYTES, LinkMessage, Marks, Member
from ...protocol.tables import pick
from .keys import Keys
from .sockets import MORE, NOW, REAL_TIME_QUEUE, Socket, connect, open_socket
from .sources import Update, source_for
from .streams import Kept

LINGER_MS = 1000  # how long a federate that leaves waits for its last messages to go out


@dataclass(eq=False)
class _Link:
    member: Member
    socket: Socket
    sequence: int = 0
    reported: int = 0  # the last sequence number that the RTI was told of
    owed: set[str] = field(default_factory=set)  # classes of which it needs a snapshot
    area: Area | None = None  # outside which it is sent no entity
    holds_none: bool = True  # of our entities, in the last snapshot
    held: tuple[messages.Records, bytes] | None = None  # numbered, and not yet sent

    def send(self, message: LinkMessage, records: bytes | None = None) -> bool:
        """False if its queue is full. The number is spent even so, which shows the receiver the gap."""
        self.flush()
        self.sequence += 1
        return self._put(message, records)

    def hold(self, header: messages.Records, records: bytes) -> None:
        """Send it before whatever comes next. Only for lockstep, where no queue is ever full."""
        self.flush()
        self.sequence += 1
        self.held = header, records

    def flush(self) -> None:
        if self.held:
            self._put(*self.held)
            self.held = None

    def _put(self, message: LinkMessage, records: bytes | None) -> bool:
        try:
            self.socket.send(messages.encode(message), NOW if records is None else NOW | MORE)
        except zmq.Again:
            return False
        if records is not None:
            self.socket.send(records, NOW, copy=False)
        return True


class Outbox:
    def __init__(
        self,
        context: zmq.Context[Any],
        keys: Keys | None,
        welcome: messages.Welcome,
        classes: Iterable[RecordClass],
        kept: Kept,
    ) -> None:
        self._context, self._id, self._kept = context, welcome.id, kept
        self._keys = keys
        # Lockstep loses nothing, and its queues stay short because nobody runs ahead.
        self._queue = 0 if welcome.lockstep else REAL_TIME_QUEUE
        self._sources = {each: source_for(each, welcome.lockstep, kept) for each in classes}
        self._audience: dict[RecordClass, list[_Link]] = {each: [] for each in self._sources}
        self._members: dict[int, Member] = {}
        self._links: dict[int, _Link] = {}
        self.entities = np.zeros(0, ENTITIES.dtype)  # as last published
        self.holds_back = False  # each link's newest records, so that they can carry the word of `finish`
        kept.stream = kept.stream or welcome.id

    def follow(self, members: dict[int, Member]) -> None:
        """Open links to new subscribers, who are owed snapshots, and close those to federates that have gone."""
        if members is self._members:
            return
        self._members = members
        for gone in self._links.keys() - members.keys():
            self._links.pop(gone).socket.close()
        for record_class, before in self._audience.items():
            subscribers = (self._link(id_) for id_, member in members.items() if record_class.name in member.subscribes)
            self._audience[record_class] = links = [link for link in subscribers if link]
            for link in set(links) - set(before):
                link.owed.add(record_class.name)
        self._follow_areas()
        self._kept.follow([member.name for member in members.values() if member.stores and member.id != self._id])

    def has_subscribers(self, record_class: RecordClass) -> bool:
        return bool(self._audience.get(record_class))

    def publish(self, record_class: RecordClass, records: np.ndarray, step: int) -> None:
        if record_class not in self._sources:
            raise SafsimError(f"the class {record_class.name} is not in this federate's `publishes`")
        if records.dtype != record_class.dtype or records.ndim != 1:
            raise SafsimError(f"{record_class.name} takes a one-dimensional array of its class's dtype")
        if records.nbytes > RECORDS_LIMIT_BYTES:
            raise SafsimError(f"{records.nbytes} bytes of {record_class.name} is over the limit of one message")
        records, links = np.ascontiguousarray(records), self._audience[record_class]
        if record_class is ENTITIES:
            self.entities = records
            if exact := [link for link in links if link.member.exact]:
                self._send(ENTITIES, Update(records, snapshot=True), exact, step)
                links = [link for link in links if not link.member.exact]
        if (update := self._sources[record_class].update(records)) and links:
            self._send(record_class, update, links, step)

    def send_snapshots(self, step: int) -> None:
        for record_class, links in self._audience.items():
            owed = [link for link in links if record_class.name in link.owed and link.socket.poll(0, zmq.POLLOUT)]
            for link in owed:
                link.owed.remove(record_class.name)
            if owed and (update := self._sources[record_class].snapshot()):
                self._send(record_class, update, owed, step)

    def finish(self, step: int, peers: Iterable[int], cut: bool) -> None:
        """Tell these peers that nothing more is coming for this step of a stretch."""
        self.holds_back = False
        for link in filter(None, map(self._link, peers)):
            if link.held and not cut:
                link.held[0].finished = True
                link.flush()
            else:
                link.send(messages.Finished(sender=self._id, sequence=link.sequence + 1, step=step, cut=cut))

    def marks(self) -> Marks:
        """The last sequence number of each link that has been used since the last call."""
        used = [link for link in self._links.values() if link.sequence > link.reported]
        for link in used:
            link.flush()
            link.reported = link.sequence
        return tuple([(link.member.id, link.sequence) for link in used])

    def ask_for_snapshot(self, peer: int, topic: str) -> None:
        if link := self._link(peer):
            link.send(messages.Resend(sender=self._id, sequence=link.sequence + 1, topic=topic))

    def confirm_stored(self, peer: int, count: int, last: bool) -> bool:
        """False if it should be tried again."""
        if (link := self._link(peer)) is None:
            return peer not in self._members
        return link.send(messages.Stored(sender=self._id, sequence=link.sequence + 1, count=count, last=last))

    def hear(self, message: LinkMessage) -> None:
        if (link := self._links.get(message.sender)) is None:
            return
        if isinstance(message, messages.Resend):
            link.owed |= {message.topic} & set(link.member.subscribes)
        elif isinstance(message, messages.Stored) and link.member.stores:
            self._kept.confirm(link.member.name, message.count, message.last)

    def close(self) -> None:
        for link in self._links.values():
            link.socket.close(LINGER_MS)

    def _follow_areas(self) -> None:
        heir = self._members[self._id].heir if self._id in self._members else None
        for link in self._audience.get(ENTITIES, ()):
            link.member = member = self._members[link.member.id]
            area = Area(*member.area) if member.area and member.id != heir else None
            if area != link.area:
                link.area = area
                link.owed.add(ENTITIES.name)

    def _link(self, peer: int) -> _Link | None:
        if peer not in self._links:
            member = self._members.get(peer)
            if peer == self._id or not member or not member.ready or not member.inbox:
                return None
            socket = open_socket(self._context, zmq.PUSH, self._queue)
            try:
                connect(socket, member.inbox, self._keys, member.inbox_key)
            except SafsimError:
                socket.close()
                return None
            self._links[peer] = _Link(member, socket)
        return self._links[peer]

    def _send(self, record_class: RecordClass, update: Update, links: list[_Link], step: int) -> None:
        for link, packed in _shares(update, links) if record_class is ENTITIES else _whole(update, links):
            header = messages.Records(
                sender=self._id,
                sequence=link.sequence + 1,
                topic=record_class.name,
                step=step,
                snapshot=update.snapshot,
                partial=record_class is ENTITIES and link.area is not None,
                stream=update.stream,
                first=update.first,
            )
            if self.holds_back:
                link.hold(header, packed)
            elif not link.send(header, packed):
                link.owed.add(record_class.name)
                continue
            if update.snapshot:
                link.owed.discard(record_class.name)


def _whole(update: Update, links: list[_Link]) -> Iterator[tuple[_Link, bytes]]:
    # The one copy: the caller may change its array while ZeroMQ's thread is still sending. All links share it.
    packed = update.records.tobytes() if links else b""
    return ((link, packed) for link in links)


def _shares(update: Update, links: list[_Link]) -> Iterator[tuple[_Link, bytes]]:
    """The entities that are in each link's area, or have just left it. A reader far from them all is sent nothing."""
    states, everything = update.records, [link for link in links if not link.area]
    yield from _whole(update, everything)
    if len(everything) == len(links):
        return
    places = [states] if update.before is None else [states, update.before]
    x, y = (np.array([each[name] for each in places]) for name in "xy")
    west, south = (np.fmin.reduce(each, axis=None, initial=np.inf) for each in (x, y))
    east, north = (np.fmax.reduce(each, axis=None, initial=-np.inf) for each in (x, y))
    extent = Area(west, south, east + 1, north + 1)
    for link in links:
        if link.area:
            near = pick(states, np.any(link.area.holds(x, y), axis=0)) if extent.meets(link.area) else states[:0]
            if len(near) or (update.snapshot and (ENTITIES.name in link.owed or not link.holds_none)):
                link.holds_none = not len(near)
                yield link, near.tobytes()
