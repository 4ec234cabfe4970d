"""What a log lacks or confounds, said before learning starts, and what a drive has covered while it goes on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..protocol.observation import GREEN, RED, STEP_S, YELLOW
from .closed_loop.course import LINE_M, SAME_PLACE_M, TRIGGER_M, Drive
from .closed_loop.episodes import FOLLOWING_GAP_M, FOLLOWING_GAP_S, following
from .fidelity import KMH, STANDING, STOP_ZONE_M, compared_by_time, stopped_for, yellow_lights

SHORT_LOG_S = 180
FEW_CHOICES = 6
TURN_AT_LIGHT_M = 50.0  # a turn this near after a stop line is at that light


def coverage_notes(drives: Sequence[Drive]) -> list[str]:
    return [*_amount(drives), *_limits(drives), *_lights(drives), *_leaders(drives)]


def _amount(drives: Sequence[Drive]) -> Iterator[str]:
    seconds = sum((drive.track["speed"] > STANDING).sum() for drive in drives) * STEP_S
    if seconds < SHORT_LOG_S:
        yield f"The log has only {seconds:.0f} s of driving, so the agent may take chance for habit."


def _limits(drives: Sequence[Drive]) -> Iterator[str]:
    limits = np.concatenate([drive.course.limits[:, 1] for drive in drives])
    known = np.unique(limits[limits > 0].round(1))
    if len(known) == 1:
        yield f"The log has one speed limit, {known[0] * KMH:.0f} km/h; under others the agent's speed is a guess."
    elif not len(known) and not compared_by_time(drives):
        yield "The log has no speed limit, so the agent learns one cruising speed and scales it with any limit."


def _lights(drives: Sequence[Drive]) -> Iterator[str]:
    if not any(len(drive.course.lights) for drive in drives):
        return
    stopped, turned, triggers = np.hstack([_at_yellow(drive) for drive in drives])
    stopped, turned = stopped > 0, turned > 0
    if len(stopped) < FEW_CHOICES:
        yield f"Too few lights turned yellow in front of the driver ({len(stopped)}) to learn when they stop."
    elif stopped.all() or not stopped.any():
        choice = "stopped at" if stopped.all() else "ran"
        yield f"The driver {choice} every yellow light, so the log does not show where they would choose otherwise."
    elif np.ptp(triggers) < 5:
        yield f"Every light turned yellow about {np.median(triggers):.0f} m ahead; other distances are a guess."
    if stopped.sum() >= 2 and not stopped.all():
        for confounded, when, other in ((turned, "turning", "going straight"), (~turned, "going straight", "turning")):
            if confounded[stopped].all() and not confounded.all():
                yield (
                    f"The driver stopped at yellow lights only when {when}, so the log confounds stopping with "
                    f"turning. Record stops while {other}."
                )


def _at_yellow(drive: Drive) -> np.ndarray:
    """For each light that turned yellow [3, n]: whether the driver stopped, whether they turned, and its distance."""
    lights, turns = yellow_lights(drive), drive.course.turns[:, 0]
    lines = lights[:, LINE_M]
    turned = np.searchsorted(turns, lines + TURN_AT_LIGHT_M) > np.searchsorted(turns, lines - 5)
    return np.array([stopped_for(lines, drive.position, drive.track["speed"]), turned, lights[:, TRIGGER_M]])


def _leaders(drives: Sequence[Drive]) -> Iterator[str]:
    speeds = np.concatenate([drive.track["speed"][following(drive)] for drive in drives])
    if len(speeds) and speeds.min() > STANDING:
        yield "The driver never stopped behind a leader, so the gap that the agent keeps at rest is a guess."


class Goal(NamedTuple):
    label: str
    wanted: float
    unit: str = ""


# More than the least from which each context is learned at all, so that chance is not taken for habit.
GOALS = {
    "open_road": Goal("Open road", 60, "s"),
    "limits": Goal("Speed limits", 2),
    "turns": Goal("Turns", 6),
    "green": Goal("Green lights", 3),
    "yellow": Goal("Yellow lights", FEW_CHOICES),
    "red": Goal("Stops at red", 3),
    "following": Goal("Following", 60, "s"),
    "queue": Goal("Stops behind a car", 2),
}


class Coverage:
    """How much of each of GOALS a drive has met so far."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(GOALS, 0.0)
        self._limits: set[float] = set()
        self._before: np.void | None = None
        self._driven_m = 0.0  # since the last stop that was counted

    def add(self, seen: np.void) -> None:
        """The next observation of the driver's own driving."""
        counts, before, self._before = self.counts, self._before, seen
        speed, light, to_light = seen["speed"], seen["light_state"], seen["light_distance"]
        follows = seen["lead_gap"] < max(FOLLOWING_GAP_M, FOLLOWING_GAP_S * speed)
        if speed > STANDING:
            self._driven_m += speed * STEP_S
            self._limits.add(round(float(seen["speed_limit"]), 1))
            counts["limits"] = len(self._limits)
            if follows:
                counts["following"] += STEP_S
            elif np.isnan(to_light) and np.isnan(seen["turn_distance"]):
                counts["open_road"] += STEP_S
        elif self._driven_m > STOP_ZONE_M and (follows or (light == RED and to_light < STOP_ZONE_M)):
            self._driven_m = 0.0  # creeping up to the same light, or in the same queue, is no new stop
            counts["queue" if follows and not to_light < seen["lead_gap"] else "red"] += 1
        if before is not None:
            counts["turns"] += _has_passed(before["turn_distance"], seen["turn_distance"])
            counts["green"] += _has_passed(before["light_distance"], to_light) and bool(before["light_state"] == GREEN)
            counts["yellow"] += bool(before["light_state"] == GREEN and light == YELLOW and speed > STANDING)


def _has_passed(distance_before: float, distance: float) -> bool:
    return bool(distance_before < SAME_PLACE_M and not distance < distance_before + SAME_PLACE_M)
