"""The RTI's loop: one socket, on which every federate has a connection."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import zmq

from ...protocol import messages
from ...protocol.messages import ENDLESS, Acknowledge, Command, Malformed, Message, OtherVersion
from ...protocol.observation import STEP_S
from ..logs import Faults
from ..transport.sockets import ANY_LOOPBACK_PORT, bind, open_socket, receive
from .clocks import Lockstep
from .members import MEMBER_LIMIT, Members, Seat
from .run import Run

HEARTBEAT_S = 0.25
SILENCE_S = 3.0  # a connection that answers no ping for this long is closed, and its federate evicted
FAREWELL_S = 2.5  # how long federates get to resign after the end
LEASE_SHARE = 0.8  # of the silence that ends in eviction


@dataclass(frozen=True)
class Outcome:
    steps: int  # after step 0, which only publishes the starting state
    stepping_seconds: float
    evicted: list[str]
    behind: list[str]  # those who had not finished the last step at the end
    faults: dict[str, int]


class Rti:
    """Runs one exercise. Time begins when every federate named in `expect` is ready, or else when the first is."""

    def __init__(
        self,
        address: str = ANY_LOOPBACK_PORT,
        *,
        lockstep: bool = False,
        last_step: int = ENDLESS,
        expect: Iterable[str] = (),
        scenario: str = "",
        silence_s: float = SILENCE_S,
    ) -> None:
        self._context = zmq.Context()
        self._socket = open_socket(self._context, zmq.ROUTER)
        self._socket.router_mandatory = True  # so that a send tells us when a connection has closed
        # ZeroMQ's own thread answers these pings, so a federate that is busy, even holding the GIL, stays alive.
        self._socket.heartbeat_ivl = round(HEARTBEAT_S * 1000)
        self._socket.heartbeat_timeout = round(silence_s * 1000)
        try:
            self.address = bind(self._socket, address)
        except BaseException:
            self._context.destroy()
            raise
        self._lockstep, self._scenario, self._last_step = lockstep, scenario, last_step
        self._lease_steps = int(silence_s * LEASE_SHARE / STEP_S)
        self._members = Members(self._socket, expect)
        self._faults = Faults("rti")
        self._scheduled: list[tuple[Command, Callable[[Acknowledge], None]]] = []
        self._evicted: list[str] = []
        self._stop_wanted = False
        self._next_beat = 0.0
        self._run = self._new_run(1)

    def schedule(self, command: Command, answer: Callable[[Acknowledge], None]) -> None:
        """Before `run`: give a command of the exercise's own. It is given again after each reset."""
        self._scheduled.append((command, lambda reply: answer(reply) if reply.done or not self._run.again else None))
        self._run.command(command, "", self._scheduled[-1][1])

    def stop(self) -> None:
        """End the exercise after its present step. Any thread may call this."""
        self._stop_wanted = True

    def run(self, on_progress: Callable[[int], None] = lambda step: None) -> Outcome:
        """Gives the outcome of the last run, with the evictions and faults of all."""
        try:
            outcome = self._run_once(on_progress)
            while self._run.again:
                self._reset()
                outcome = self._run_once(on_progress)
            return outcome
        finally:
            self._context.destroy(linger=200)

    def _new_run(self, number: int) -> Run:
        return Run(number, self._lockstep, self._last_step, self._members, self._evicted, self._faults)

    def _reset(self) -> None:
        for seat in [seat for seat in self._members if seat.first_step is not None]:
            self._leave(seat, evicted=True)
        before = self._run
        self._members.expect(before.returning)
        self._run = self._new_run(before.number + 1)
        if before.clock.is_frozen:
            self._run.clock.freeze(0)
        for command, answer in self._scheduled:
            self._run.command(command, "", answer)
        for route, join in before.early:
            self._join(route, join)

    def _run_once(self, on_progress: Callable[[int], None]) -> Outcome:
        while not self._is_over():
            self._serve(on_progress)
            if self._run.began is None and self._run.is_mustered():
                self._run.began = time.monotonic()
                on_progress(0)
            if self._run.began is not None:
                self._run.clock.run()
        seconds = 0.0 if self._run.began is None else time.monotonic() - self._run.began
        behind = [seat.member.name for seat in self._run.clock.behind()]
        if behind and not self._run.again:
            self._faults.note("unfinished", f"{', '.join(behind)} had not finished the last step at the end")
        self._end(on_progress)
        return Outcome(max(self._run.clock.step, 0), seconds, self._evicted, behind, dict(self._faults))

    def _is_over(self) -> bool:
        if self._stop_wanted:
            self._stop_wanted = self._run.again = False
            self._run.clock.stop(0)
            if self._run.began is None:
                return True
        return self._run.began is not None and (self._run.clock.is_over() or not self._members)

    def _end(self, on_progress: Callable[[int], None]) -> None:
        self._run.ended = True
        self._run.commands.refuse_all("the exercise ended first")
        for seat in self._members:
            self._members.send(seat.route, messages.End(expect=seat.take_expect(), again=self._run.again))
        deadline = time.monotonic() + FAREWELL_S
        while any(seat.member.ready or not self._run.again for seat in self._members) and time.monotonic() < deadline:
            self._serve(on_progress)

    def _serve(self, on_progress: Callable[[int], None]) -> None:
        self._read()
        if (now := time.monotonic()) >= self._next_beat:
            self._next_beat = now + HEARTBEAT_S
            self._members.tell_all(messages.Heartbeat())
            self._run.watch_for_stall(now)
            on_progress(self._run.clock.step)
        self._evict_unreachable()

    def _evict_unreachable(self) -> None:
        while self._members.unreachable:
            self._leave(self._members.unreachable.pop(), evicted=True)

    def _read(self) -> None:
        if not (frames := receive(self._socket)):
            return
        route = frames[0].bytes
        try:
            if len(frames) != 2:
                raise Malformed("more than one frame")
            self._handle(route, messages.decode(frames[1].bytes))
        except Malformed as error:
            self._faults.malformed(error)
            if isinstance(error, OtherVersion):
                self._members.send(route, messages.Refuse(reason=str(error)))

    def _handle(self, route: bytes, message: Message) -> None:
        members = self._members
        if (seat := members.at(route)) is None:
            if isinstance(message, messages.Join):
                self._join(route, message)
            else:
                members.send(route, messages.Evicted())
            return
        match message:
            case messages.Advance():
                self._run.clock.finish(seat, message.step)
                members.note_sent(seat, message.sent)
            case messages.Cut() if isinstance(self._run.clock, Lockstep):
                self._run.clock.cut(seat, message.step)
            case messages.Ready() if not seat.member.ready:
                seat.member.ready, seat.member.operators = True, message.operators
                members.announce()
                self._run.clock.admit(seat)
                self._run.ledger.offer_unclaimed(seat)
            case messages.Ready():
                seat.member.operators = message.operators
                members.announce()
            case messages.Watch():
                seat.member.area = message.area
                members.announce()
            case messages.Report():
                self._note_report(seat, message)
            case messages.Give() if seat.member.ready:
                self._run.commands.redirect(message.request, self._run.ledger.pass_on(seat, message))
            case messages.Checkpoint() if seat.member.rank is not None:
                self._run.ledger.note(seat, message)
            case messages.Reach() if message.label in seat.member.sync_points:
                members.reach(seat, message.label)
            case Command():
                self._run.command(message, seat.member.name, lambda answer: members.send(route, answer))
            case Acknowledge():
                self._run.commands.acknowledge(seat, message)
            case messages.Resign():
                members.note_sent(seat, message.sent)
                if message.again and seat.member.ready:
                    self._run.returning.append(seat.member.name)
                self._leave(seat, evicted=False)
                members.send(route, messages.Resigned())
            case messages.Heartbeat():
                pass
            case _:
                raise Malformed(f"{seat.member.name} sent {message.kind} out of turn")

    def _join(self, route: bytes, join: messages.Join) -> None:
        if self._run.ended and self._run.again and len(self._run.early) < MEMBER_LIMIT:
            self._run.early.append((route, join))
            return
        if namesake := self._members.named(join.name):  # it may be this one's predecessor, which has just died
            self._members.send(namesake.route, messages.Heartbeat())
            self._evict_unreachable()
        if reason := "the exercise has ended" if self._run.ended else self._members.objection_to(join):
            self._members.send(route, messages.Refuse(reason=reason))
            return
        welcome = messages.Welcome(
            id=self._members.add(route, join).member.id,
            lockstep=self._lockstep,
            scenario=self._scenario,
            run=self._run.number,
            exercise=self._run.exercise,
            allowed=self.address.allowed,
        )
        self._members.send(route, welcome)
        self._members.announce()
        self._members.pass_points()

    def _leave(self, seat: Seat, evicted: bool) -> None:
        self._members.remove(seat)
        if not self._run.ended:
            # It may have published one step more than it finished, and in real time its heir may be behind that.
            self._run.ledger.bequeath(seat, 0 if self._lockstep else min(seat.finished + 2, ENDLESS))
        self._members.announce((seat.member.id,) if evicted else ())
        self._members.pass_points()
        self._run.commands.forget(seat)
        if evicted:
            self._evicted.append(seat.member.name)
            self._faults.note(f"evictions of {seat.member.name}", f"{seat.member.name} fell silent and was evicted")

    def _note_report(self, seat: Seat, report: messages.Report) -> None:
        seat.report = report
        if not self._lockstep:
            through = min(max(report.step, seat.first_step or 0) + self._lease_steps, ENDLESS)
            lease = messages.Lease(through=through, sent_at=report.sent_at, time=self._run.clock.running_time())
            self._members.send(seat.route, lease)
