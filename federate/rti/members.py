"""Who is in the federation, what they have declared, and how to reach them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import zmq

from ...protocol.messages import Join, Marks, Member, Message, Report, Roster, Synchronised, Transfer, Vitals, encode
from ...protocol.observation import STEP_S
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
    has_grant: bool = False  # lockstep: it has yet to say where it stopped
    report: Report | None = None  # its latest
    expect: dict[int, int] = field(default_factory=dict)  # by sender, the last sequence number that was sent to it

    def take_expect(self) -> Marks:
        marks = tuple(self.expect.items())
        self.expect.clear()
        return marks

    def vitals(self, step: int) -> Vitals:
        """The step that has begun is not yet late, and nor are those of a stretch."""
        late_steps = 0
        if self.first_step is not None and not self.has_grant:
            late_steps = max(step - max(self.finished + 1, self.first_step), 0)
        told = self.report.model_dump(include={"entities", "faults", "notes"}) if self.report else {}
        return Vitals(name=self.member.name, ready=self.member.ready, lag_s=late_steps * STEP_S, **told)


class Members:
    def __init__(self, socket: Socket, expected: Iterable[str]) -> None:
        self._socket = socket
        self._seats: dict[bytes, Seat] = {}
        self._ids = itertools.count(1)
        self.unreachable: set[Seat] = set()
        self.expect(expected)

    def expect(self, names: Iterable[str]) -> None:
        """Begin a run that waits for these."""
        self._expected = frozenset(names)
        self.absent = set(self._expected)
        self._open_points: set[str] = set()
        self._passed_points: set[str] = set()

    def __iter__(self) -> Iterator[Seat]:
        return iter(self._seats.values())

    def __len__(self) -> int:
        return len(self._seats)

    def at(self, route: bytes) -> Seat | None:
        return self._seats.get(route)

    def with_id(self, member_id: int | None) -> Seat | None:
        return next((seat for seat in self if seat.member.id == member_id), None)

    def named(self, name: str) -> Seat | None:
        return next((seat for seat in self if seat.member.name == name), None)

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
        self.absent.discard(member.name)
        return seat

    def remove(self, seat: Seat) -> None:
        del self._seats[seat.route]
        self.unreachable.discard(seat)

    def all_ready(self) -> bool:
        """Whether somebody is ready, and every expected federate is either ready or has come and gone."""
        unready = {seat.member.name for seat in self if not seat.member.ready}
        return not self.absent and len(unready) < len(self) and not unready & self._expected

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
        if self.absent:
            return
        for label in sorted(self._open_points.difference(*(seat.unreached for seat in self))):
            self._open_points.remove(label)
            self._passed_points.add(label)
            self.tell_all(Synchronised(label=label))

    def announce(self, evicted: tuple[int, ...] = ()) -> None:
        self._name_heirs()
        self.tell_all(Roster(members=tuple(seat.member for seat in self), evicted=evicted))

    def tell_all(self, message: Message) -> None:
        frame = encode(message)
        for seat in self:
            self._send(seat.route, frame)

    def send(self, route: bytes, message: Message) -> None:
        """Send without waiting. A member whose connection has closed is noted in `unreachable`."""
        self._send(route, encode(message))

    def _name_heirs(self) -> None:
        """Each SAF's is on the next machine or, if all share one, the next by rank. Any other's is the first SAF."""
        ranked = (seat.member for seat in self if seat.member.ready and seat.member.rank is not None)
        by_machine: dict[str, list[int]] = {}
        for member in sorted(ranked, key=lambda member: member.rank or 0):
            by_machine.setdefault((member.inbox or "").rpartition(":")[0], []).append(member.id)
        safs = [saf for group in by_machine.values() for saf in group]
        groups = list(by_machine.values()) if len(by_machine) > 1 else [[saf] for saf in safs]
        heirs = {
            saf: following[place % len(following)]
            for group, following in zip(groups, groups[1:] + groups[:1], strict=True)
            for place, saf in enumerate(group)
        }
        for member in (seat.member for seat in self if Transfer.kind in seat.member.subscribes):
            heir = heirs.get(member.id, safs[0] if safs else None)
            member.heir = None if heir == member.id else heir

    def _send(self, route: bytes, frame: bytes) -> None:
        try:
            self._socket.send(route, MORE | NOW)
            self._socket.send(frame, NOW)
        except zmq.ZMQError:
            if route in self._seats:
                self.unreachable.add(self._seats[route])
