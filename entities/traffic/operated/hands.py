"""A person's controls as they change between steps, and whether the person is there at all."""

import threading
from collections import deque
from typing import NamedTuple

from .seat import Controls

SILENCE_S = 0.5  # with no word for this long, nobody is at the controls
STOPPING = Controls(brake=0.4)  # what the vehicle does then
PRESSED_PEDAL = 0.05  # of its travel
REMEMBERED = 4000  # changes; a step that is later than these reach counts as unattended


class Grip(NamedTuple):
    controls: Controls
    attended: bool  # the person had the controls throughout


class Hands:
    """One thread puts controls in while another reads them. Times are the exercise's, and never go back."""

    def __init__(self) -> None:
        self._changes: deque[tuple[float, Controls | None]] = deque([(-SILENCE_S, None)], REMEMBERED)
        self._lock = threading.Lock()

    @property
    def heard_at(self) -> float:
        return self._changes[-1][0]

    def put(self, time: float, controls: Controls | None) -> None:
        """None lets go. After that, or after a silence, controls count again once a pedal is pressed."""
        with self._lock:
            before, held = self._changes[-1]
            if held is not None and time > before + SILENCE_S:
                self._changes.append((before + SILENCE_S, held := None))
            elif time <= before:  # the clock stands still while the exercise is frozen
                time = self._changes.pop()[0]
            self._changes.append((time, controls if held is not None or _is_deliberate(controls) else None))

    def at(self, time: float) -> Grip:
        return self.over(time, time + 1e-6)

    def over(self, start: float, end: float) -> Grip:
        """The mean of the controls from start to end, which moves a vehicle as they did one after another."""
        throttle = brake = steering = attended = 0.0
        until = end
        with self._lock:
            for since, held in reversed(self._changes):
                seconds = min(until, since + SILENCE_S) - max(since, start)
                if held is not None and seconds > 0.0:
                    share = seconds / (end - start)
                    throttle += share * held.throttle
                    brake += share * held.brake
                    steering += share * held.steering
                    attended += share
                if since <= start:
                    break
                until = min(since, end)
        if attended > 1.0 - 1e-6:
            return Grip(Controls(throttle, brake, steering), True)
        return Grip(Controls(throttle, brake + (1.0 - attended) * STOPPING.brake, steering), False)


def _is_deliberate(controls: Controls | None) -> bool:
    """Steering is no sign of anyone: a wheel may stay where it was left."""
    return controls is not None and max(controls.throttle, controls.brake) > PRESSED_PEDAL
