"""Who is in the federation, what they have declared, and how to reach them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import zmq

from ...protocol.messages import Join, Marks, Member, Message, Roster, Synchronised, encode
from ..transport.sockets import MORE, NOW, Socket

MEMBER_LIMIT = 256


@dataclass(eq=False)
class Seat:
    """The RTI's record of one member."""

    route: bytes  # its connection
    member: Member
    layouts: dict[str, str]
    unreached: set[str]  # synchronisation points
    first_step: int | None = None  # None until it takes part in time
    finished: int = -1  # its last finished step
    expect: dict[int, int] = field(default_factory=dict)  # by sender, the last sequence number that was sent to it

    def take_expect(self) -> Marks:
        marks = tuple(self.expect.items())
        self.expect.clear()
        return marks


class Members:
    def __init__(self, socket: Socket, expected: Iterable[str]) -> None:
        self._socket = socket
        self._seats: dict[bytes, Seat] = {}
        self._ids = itertools.count(1)
        self._expected = frozenset(expected)
        self._absent = set(self._expected)
        self._open_points: set[str] = set()
        self._passed_points: set[str] = set()
        self.unreachable: set[Seat] = set()

    def __iter__(self) -> Iterator[Seat]:
        return iter(self._seats.values())

    def __len__(self) -> int:
        return len(self._seats)

    def at(self, route: bytes) -> Seat | None:
        return self._seats.get(route)

    def objection_to(self, join: Join) -> str | None:
        if len(self) >= MEMBER_LIMIT:
            return f"the exercise already has {MEMBER_LIMIT} federates"
        for seat in self:
            if seat.member.name == join.name:
                return f"a federate named {join.name} has already joined"
            for name in join.layouts.keys() & seat.layouts.keys():
                if (theirs := seat.layouts[name]) != join.layouts[name]:
                    return f"{seat.member.name} has declared the class {name} with other fields: {theirs[:1000]}"
        return None

    def add(self, route: bytes, join: Join) -> Seat:
        member = Member(id=next(self._ids), **vars(join))
        seat = self._seats[route] = Seat(route, member, join.layouts, set(join.sync_points))
        self._absent.discard(member.name)
        return seat

    def remove(self, seat: Seat) -> None:
        del self._seats[seat.route]
        self.unreachable.discard(seat)

    def all_ready(self) -> bool:
        """Whether somebody is ready, and every expected federate is either ready or has come and gone."""
        unready = {seat.member.name for seat in self if not seat.member.ready}
        return not self._absent and len(unready) < len(self) and not unready & self._expected

    def note_sent(self, sender: Seat, sent: Marks) -> None:
        if sent:
            last = dict(sent)
            for seat in self:
                if seat.member.id in last:
                    seat.expect[sender.member.id] = last[seat.member.id]

    def reach(self, seat: Seat, label: str) -> None:
        seat.unreached.discard(label)
        if label in self._passed_points:
            self.send(seat.route, Synchronised(label=label))
        else:
            self._open_points.add(label)
            self.pass_points()

    def pass_points(self) -> None:
        """A point is passed once every expected federate has joined, and all who declared it have reached it."""
        if self._absent:
            return
        for label in sorted(self._open_points.difference(*(seat.unreached for seat in self))):
            self._open_points.remove(label)
            self._passed_points.add(label)
            self.tell_all(Synchronised(label=label))

    def announce(self, evicted: tuple[int, ...] = ()) -> None:
        self.tell_all(Roster(members=tuple(seat.member for seat in self), evicted=evicted))

    def tell_all(self, message: Message) -> None:
        for seat in self:
            self.send(seat.route, message)

    def send(self, route: bytes, message: Message) -> None:
        """Send without waiting. A member whose connection has closed is noted in `unreachable`."""
        try:
            self._socket.send(route, MORE | NOW)
            self._socket.send(encode(message), NOW)
        except zmq.ZMQError:
            if route in self._seats:
                self.unreachable.add(self._seats[route])
