"""The two kinds of time. Each runs up to a horizon, which freezing and stopping bring nearer."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from ...protocol.messages import ENDLESS, Grant, Pace
from ...protocol.observation import STEP_S
from .members import Members, Seat

GRACE_S = 1.0  # how long the end of an exercise waits for a federate that is behind


class Clock(ABC):
    def __init__(self, members: Members, last_step: int, release_commands: Callable[[int], None]) -> None:
        self._members = members
        self._release_commands = release_commands  # those that are due by the given step
        self._frozen_at = ENDLESS
        self._give_up_at = math.inf
        self.last_step = last_step
        self.step = -1  # the latest that has begun

    @abstractmethod
    def admit(self, seat: Seat) -> None:
        """Let a federate that has become ready take part in time."""

    @abstractmethod
    def run(self) -> None:
        """Move time on as far as it may go now."""

    @abstractmethod
    def _set_horizon(self, frozen_at: int, last_step: int) -> None: ...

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
        if self.step == self.last_step:
            self._start_grace()
        return self.last_step

    def behind(self) -> list[Seat]:
        """Those who have not finished the present step."""
        stepping = (seat for seat in self._members if seat.first_step is not None and seat.first_step <= self.step)
        return [seat for seat in stepping if seat.finished < self.step]

    def is_over(self) -> bool:
        return self.step == self.last_step and (not self.behind() or time.monotonic() > self._give_up_at)

    def _soonest_halt(self) -> int:
        return self.step

    def _start_grace(self) -> None:
        self._give_up_at = min(self._give_up_at, time.monotonic() + GRACE_S)


class Lockstep(Clock):
    """A step is granted when everyone has finished the one before."""

    def admit(self, seat: Seat) -> None:
        # A latecomer listens through one whole step first, so that it begins with everybody's state.
        seat.first_step = self.step + 2 if self.step >= 0 else 0

    def run(self) -> None:
        while self.step < self.horizon and not self.behind() and any(seat.member.ready for seat in self._members):
            self._release_commands(self.step + 1)
            self.step += 1
            for seat in self._members:
                if seat.first_step is not None and seat.first_step <= self.step:
                    self._members.send(seat.route, Grant(step=self.step, expect=seat.take_expect()))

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
            self._release_commands(0)
            self._set_origin(0.0)
        self.step = self._step_due()
        self._release_commands(min(self.step + 2, self.horizon + 1))  # early, so that they arrive before their step
        if self.step == self.last_step:
            self._start_grace()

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
