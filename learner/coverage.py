"""What a log lacks or confounds, said before learning starts."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..protocol.observation import STEP_S
from .closed_loop.course import LINE_M, TRIGGER_M, Drive
from .closed_loop.episodes import following
from .fidelity import KMH, STANDING, compared_by_time, stopped_for, yellow_lights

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
