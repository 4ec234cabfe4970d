"""One run of an exercise: all that a reset begins anew."""

import math
import secrets
import time
from collections.abc import Callable

from ...protocol import messages
from ...protocol.messages import ENDLESS, Acknowledge, Command
from ..logs import Faults
from .clocks import Lockstep, RealTime
from .commands import Commands
from .ledger import Ledger
from .members import MEMBER_LIMIT, Members

STALL_S = 10.0  # a lockstep step that takes this long is reported
RETURN_S = 3.0  # how long federates get to join again after a reset


class Run:
    def __init__(
        self, number: int, lockstep: bool, last_step: int, members: Members, evicted: list[str], faults: Faults
    ) -> None:
        """`evicted` holds the names of those that any run has lost."""
        self._members, self._evicted, self._faults = members, evicted, faults
        self.number, self.exercise = number, secrets.randbits(52)
        self.commands, self.ledger = Commands(members), Ledger(members)
        self.clock = (Lockstep if lockstep else RealTime)(members, last_step, self.commands)
        self.began: float | None = None
        self.ended = self.again = False
        self.returning: list[str] = []  # those who have resigned to join the next run
        self.early: list[tuple[bytes, messages.Join]] = []  # and their joins, until this one is over
        self._return_by = time.monotonic() + RETURN_S if number > 1 else math.inf
        self._seen_step, self._seen_at = -1, 0.0

    def is_mustered(self) -> bool:
        if time.monotonic() > self._return_by:
            self._return_by = math.inf
            self._evicted += sorted(self._members.absent)
            self._members.absent.clear()
            self._members.pass_points()
        return self._members.all_ready()

    def command(self, command: Command, sender: str, answer: Callable[[Acknowledge], None]) -> None:
        """Those that concern time are obeyed here, and the rest are passed on."""
        if self.ended:
            answer(Acknowledge(request=command.request, done=False, reason="the exercise has ended"))
        elif isinstance(command, messages.Status):
            answer(Acknowledge(request=command.request, done=True, health=self._health()))
        elif isinstance(command, messages.Reset) and self.began is None:
            answer(Acknowledge(request=command.request, done=False, reason="the exercise has not begun"))
        elif isinstance(command, messages.Start | messages.Freeze | messages.Reset | messages.Stop):
            answer(Acknowledge(request=command.request, done=True, step=min(self._set_clock(command), ENDLESS)))
        else:
            self.commands.accept(command, sender, answer)

    def watch_for_stall(self, now: float) -> None:
        if self.clock.step != self._seen_step:
            self._seen_step, self._seen_at = self.clock.step, now
        elif now - self._seen_at > STALL_S and (behind := self.clock.behind()):
            self._seen_at = now
            names = ", ".join(seat.member.name for seat in behind)
            self._faults.note("stalls", f"step {self.clock.step} is still waiting for {names}")

    def _set_clock(self, command: Command) -> int:
        """The step in which it takes effect."""
        if isinstance(command, messages.Start):
            return self.clock.resume()
        if isinstance(command, messages.Freeze):
            return self.clock.freeze(command.step)
        self.again = isinstance(command, messages.Reset)
        return self.clock.stop(command.step)

    def _health(self) -> messages.Health:
        present = {seat.member.name for seat in self._members}
        return messages.Health(
            run=self.number,
            step=max(self.clock.step, 0),
            last_step=self.clock.last_step,
            began=self.began is not None,
            frozen=self.clock.is_frozen,
            federates=tuple(seat.vitals(self.clock.step) for seat in self._members),
            evicted=tuple(dict.fromkeys(name for name in self._evicted if name not in present))[-MEMBER_LIMIT:],
        )
