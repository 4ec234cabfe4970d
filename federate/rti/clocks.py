"""The two kinds of time. Each runs up to a horizon, which freezing and stopping bring nearer."""

import math
import time
from abc import ABC, abstractmethod

from ...protocol.messages import ENDLESS, Grant, Malformed, Pace
from ...protocol.observation import STEP_S
from .commands import Commands
from .members import Members, Seat

GRACE_S = 1.0  # how long the end of an exercise waits for a federate that is behind
STRETCH_S = 0.01  # what a stretch of lockstep should take; commands and latecomers wait for its end
STRETCH_MEMBERS = 5  # within one, each tells every other of each step, which for more costs more than grants do


class Clock(ABC):
    def __init__(self, members: Members, last_step: int, commands: Commands) -> None:
        self._members, self._commands = members, commands
        self._frozen_at = ENDLESS
        self._give_up_at = math.inf
        self.last_step = last_step
        self.step = -1  # the latest that is known to have begun

    @abstractmethod
    def admit(self, seat: Seat) -> None:
        """Let a federate that has become ready take part in time."""

    @abstractmethod
    def run(self) -> None:
        """Move time on as far as it may go now."""

    @abstractmethod
    def finish(self, seat: Seat, step: int) -> None:
        """Note that a federate has finished a step, and waits."""

    @abstractmethod
    def _set_horizon(self, frozen_at: int, last_step: int) -> None: ...

    @abstractmethod
    def _soonest_halt(self) -> int: ...

    @property
    def horizon(self) -> int:
        return min(self._frozen_at, self.last_step)

    @property
    def is_frozen(self) -> bool:
        return self.step >= self._frozen_at

    def running_time(self) -> float | None:
        """Real time: what the exercise's clock reads, unless it is standing."""
        return None

    def resume(self) -> int:
        self._set_horizon(ENDLESS, self.last_step)
        return self.step + 1

    def freeze(self, step: int) -> int:
        self._set_horizon(max(step, self._soonest_halt()), self.last_step)
        return self.horizon

    def stop(self, step: int) -> int:
        """Make this the last step, or the soonest possible if it has passed."""
        self._set_horizon(self._frozen_at, min(self.last_step, max(step, self._soonest_halt())))
        if self._reach() == self.last_step:
            self._start_grace()
        return self.last_step

    def behind(self) -> list[Seat]:
        """Those who have not finished the present step."""
        stepping = (seat for seat in self._members if seat.first_step is not None and seat.first_step <= self.step)
        return [seat for seat in stepping if seat.finished < self.step]

    def is_over(self) -> bool:
        return (self.step == self.last_step and not self.behind()) or time.monotonic() > self._give_up_at

    def _reach(self) -> int:
        """The latest step that may have begun."""
        return self.step

    def _start_grace(self) -> None:
        self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE_S)


class Lockstep(Clock):
    """A step is granted when everyone has finished the one before. Quick, uneventful steps are granted in stretches."""

    _granted, _granted_at = range(0), -math.inf  # the steps of the latest grant, and when it was given
    _through = -1  # the last of them that may still be run
    _last_cut = 0  # the step

    def admit(self, seat: Seat) -> None:
        # A latecomer listens through one whole step first, so that it begins with everybody's state.
        seat.first_step = self._through + 2 if self.step >= 0 else 0

    def run(self) -> None:
        while not any(seat.has_grant for seat in self._members) and any(seat.member.ready for seat in self._members):
            self._through = self.step
            if late := self.behind():  # they left a stretch for want of a word that others did get
                return self._grant(late, late=True)
            if self.step >= self.horizon:
                return
            self._commands.release(self.step + 1)
            self.step += 1
            self._through = self._end_of_stretch()
            self._granted, self._granted_at = range(self.step, self._through + 1), time.monotonic()
            self._grant(self.behind())

    def finish(self, seat: Seat, step: int) -> None:
        self._note_running(seat, step)
        seat.finished, seat.has_grant = step, False
        self._through = min(self._through, step + 1)  # nobody gets further without it

    def cut(self, seat: Seat, step: int) -> None:
        self._note_running(seat, step)
        self._through = self._last_cut = self.step

    def _note_running(self, seat: Seat, step: int) -> None:
        if not seat.has_grant or step not in self._granted or step <= seat.finished:
            raise Malformed(f"{seat.member.name} named step {step} out of turn")
        self.step, self._through = max(self.step, step), max(self._through, step)

    def _end_of_stretch(self) -> int:
        """Stretches grow for as long as none is cut, up to as many steps as fit at the pace of the last."""
        ready = [seat for seat in self._members if seat.first_step is not None]
        if len(ready) > STRETCH_MEMBERS or len(self.behind()) < len(ready):
            return self.step
        if not all(seat.member.stretches for seat in ready):
            return self.step
        fitting = STRETCH_S * (self.step - self._granted.start) / max(time.monotonic() - self._granted_at, 1e-4)
        more = int(min(fitting, (self.step - self._last_cut) / 4))
        return max(min(self.step + more, self.horizon, self._commands.next_due() - 1), self.step)

    def _grant(self, seats: list[Seat], late: bool = False) -> None:
        for seat in seats:
            seat.has_grant = True
            grant = Grant(step=self.step, expect=seat.take_expect(), through=self._through, late=late)
            self._members.send(seat.route, grant)

    def _reach(self) -> int:
        return self._through

    def _soonest_halt(self) -> int:
        return self._through

    def _set_horizon(self, frozen_at: int, last_step: int) -> None:
        self._frozen_at, self.last_step = frozen_at, last_step


class RealTime(Clock):
    """Federates step by their own clocks. They are told the exercise's time only when they join or it changes pace."""

    _origin: float | None = None  # when the exercise's clock read 0, had it never been frozen

    def admit(self, seat: Seat) -> None:
        seat.first_step = self.step + 1
        if self._origin is not None:
            self._pace(seat)

    def run(self) -> None:
        if self._origin is None:
            self._commands.release(0)
            self._set_origin(0.0)
        self.step = self._step_due()
        self._commands.release(min(self.step + 2, self.horizon + 1))  # early, so that they arrive before their step
        if self.step == self.last_step:
            self._start_grace()

    def finish(self, seat: Seat, step: int) -> None:
        seat.finished = step

    def running_time(self) -> float | None:
        now = self._time()
        return now if 0.0 < now < self.horizon * STEP_S else None

    def _set_horizon(self, frozen_at: int, last_step: int) -> None:
        now = self._time()
        self._frozen_at, self.last_step = frozen_at, last_step
        if self._origin is not None:
            self._set_origin(now)

    def _soonest_halt(self) -> int:
        """One step ahead, so that everyone hears of it in time and halts at the same step."""
        return self.step if self._origin is None else min(self._step_due() + 1, self.horizon)

    def _step_due(self) -> int:
        return min(int(self._time() / STEP_S + 1e-6), self.horizon)

    def _time(self) -> float:
        return 0.0 if self._origin is None else min(time.monotonic() - self._origin, self.horizon * STEP_S)

    def _set_origin(self, now: float) -> None:
        self._origin = time.monotonic() - now
        for seat in self._members:
            self._pace(seat)

    def _pace(self, seat: Seat) -> None:
        if seat.first_step is not None:
            self._members.send(seat.route, Pace(step=seat.first_step, time=self._time(), last_step=self.horizon))
