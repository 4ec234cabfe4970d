"""Situations outside the log that a rule must handle, since it is extrapolation that stalls or crashes an agent.

Each is an episode with wide bounds around what this driver does in the log. They share the kernel's lanes with the
log's episodes, so tuning and selection see them throughout.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...protocol.observation import LEAD_GAP, SPEED, STEP_S
from ..closed_loop import episodes as target
from ..closed_loop.course import NEVER, Course
from ..closed_loop.episodes import COMPARE_EVERY, Episode, following, pack
from ..closed_loop.rollout import score
from ..fidelity import KMH
from .draft import Draft
from .segmentation import EPISODE_STEPS, Segments

WALL_MARGIN_M = 0.5  # short of a stop line or a leader
FAILING_RESIDUAL = 1.5  # m/s outside the bounds, or the whole of that margin
POSITION_WEIGHT = 0.5  # 1/s
FIRM_BRAKING = 4.0  # m/s^2: more than anyone plans on before a turn, and less than in an emergency
LEAST_ACCELERATION = 0.3  # m/s^2 that any vehicle manages


@dataclass(frozen=True)
class Manner:
    """The little that the checks need to know of a driver."""

    limit_share: float  # cruising speed over the limit
    turn_speed: float  # m/s: the most in the middle of a sharp turn
    rest_gap: float  # m behind a standing leader
    time_gap: float  # s that is added when moving

    def top_speed(self, limit: float) -> float:
        return 1.2 * self.limit_share * limit + 0.5


def manner_in(segments: Segments) -> Manner:
    def typical(values: np.ndarray, where: np.ndarray, quantile: float, default: float) -> float:
        return float(np.quantile(values[where], quantile)) if where.any() else default

    speed, gap = segments.observations[SPEED], segments.observations[LEAD_GAP]
    close = np.hstack([following(drive) for drive in segments.drives])
    cruising = (np.abs(segments.sensor("acceleration")) < 0.3) & (speed > 1) & ~close
    turning = (segments.sensor("turn_remoteness") < 2) & (segments.sensor("turn_size") > 1)
    rest_gap = max(typical(gap, close & (speed < 1), 0.5, 2.0), 1.0)
    return Manner(
        limit_share=typical(segments.sensor("limit_share"), cruising, 0.6, 1.0),
        turn_speed=typical(speed, turning, 0.95, 8.0),
        rest_gap=rest_gap,
        time_gap=max(typical((gap - rest_gap) / np.maximum(speed, 1), close & (speed > 3), 0.5, 1.5), 0.5),
    )


def checks_for(doctrine: str | None, manner: Manner, committed: bool = False) -> list[Episode]:
    """The checks for a context, by the doctrine that would stand in for it.

    With `committed`, the context is taken to be engaged, and so must also cope where it might have chosen not to be.
    """
    situations = {"cruise": _cruising, "turn": _turning, "stop": _stopping, "follow": _following}
    times = np.arange(COMPARE_EVERY, EPISODE_STEPS[doctrine] + 1, COMPARE_EVERY) * STEP_S
    checks = list(situations[doctrine](manner, times)) if doctrine else []
    if committed and doctrine == "stop":
        late = ((8.3, 11), (13.9, 22), (16.7, 34))  # m/s, m
        checks += [_red_light(manner, times, speed / min(manner.limit_share, 1), 1, line) for speed, line in late]
        checks += [_too_late(times, speed, line) for speed, line in ((9.0, 6), (13.9, 15), (16.7, 10))]
    return checks


class Checks:
    """Some checks, packed once for all the drafts that take them."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self.episodes = episodes
        self._lanes = pack(episodes) if episodes else None

    def failed_by(self, draft: Draft) -> list[str]:
        """What each check that the draft fails was meant to show."""
        worst = np.abs(score(draft.program(), self._lanes)[1]).max(axis=1) if self._lanes else ()
        return [check.check for check, most in zip(self.episodes, worst, strict=False) if most > FAILING_RESIDUAL]


def stressed(check: Episode, factor: float) -> Episode:
    """The check, counting `factor` times as much where it is a matter of speed or progress."""
    targets = check.targets.copy()
    targets[:, [target.SPEED_WEIGHT, target.POSITION_WEIGHT]] *= factor
    targets[:, target.WALL] -= WALL_MARGIN_M * (1 - 1 / factor)
    return replace(check, targets=targets)


def _check(
    name: str,
    times: np.ndarray,
    course: Course,
    speed: float,
    fastest: float | np.ndarray,
    slowest: float | np.ndarray = 0.0,
    at_least_m: float | np.ndarray = 0.0,
    wall: float | np.ndarray = NEVER,
) -> Episode:
    """`fastest` is by time, or by metre if it is longer than `times`."""
    by_position = np.size(fastest) > len(times)
    targets = np.zeros((len(times), target.TARGET_COLUMNS))
    targets[:, target.SPEED_LOW], targets[:, target.SPEED_HIGH] = slowest, 1 if by_position else fastest
    targets[:, target.SPEED_WEIGHT], targets[:, target.BY_POSITION] = 1, by_position
    targets[:, target.POSITION_LOW], targets[:, target.POSITION_HIGH] = at_least_m, NEVER
    targets[:, target.POSITION_WEIGHT], targets[:, target.WALL] = POSITION_WEIGHT, wall - WALL_MARGIN_M
    profile = np.asarray(fastest) if by_position else np.zeros(2)
    return Episode(course, 0, 0.0, speed, np.full(len(course.lights), -1.0), 1000.0, targets, profile, name)


def _road(limit: float) -> Course:
    return Course(np.array([[-NEVER, limit]]))


def _kmh(speed: float) -> str:
    return f"{speed * KMH:.0f} km/h"


def _cruising(manner: Manner, times: np.ndarray) -> Iterator[Episode]:
    for limit, start_share in ((3, 0), (8.3, 0), (22.2, 0), (33.3, 0), (5.6, 2.5), (13.9, 1.8), (25, 1), (36, 1)):
        cruise, speed = manner.limit_share * limit, manner.limit_share * limit * start_share
        fastest = np.maximum(manner.top_speed(limit), speed + 1 - 0.5 * times)
        slowest = np.minimum(0.8 * cruise, speed + LEAST_ACCELERATION * (times - 2))
        name = f"reaches a limit of {_kmh(limit)} from {_kmh(speed)}"
        yield _check(name, times, _road(limit), speed, fastest, slowest)


def _turning(manner: Manner, times: np.ndarray) -> Iterator[Episode]:
    for limit, distance, angle in ((4, 25, 1.6), (8.3, 70, 0.4), (13.9, 99, 2.4), (19.4, 99, 1.6)):
        course = replace(_road(limit), turns=np.array([[distance, angle]]))
        fastest = np.full(200, manner.top_speed(limit))
        if angle > 1:
            to_brake_in = np.maximum(np.abs(np.arange(200) - distance) - 5, 0)
            fastest = np.minimum(fastest, np.sqrt(manner.turn_speed**2 + 2 * FIRM_BRAKING * to_brake_in))
        name = f"takes a turn of {np.degrees(angle):.0f} degrees under a limit of {_kmh(limit)}"
        yield _check(
            name, times, course, manner.limit_share * limit, fastest, at_least_m=_by(times, times[-1], distance + 5)
        )
    for distance, angle in ((2, 1.6), (12, 3.0), (30, 0.4)):
        course = replace(_road(13.9), turns=np.array([[distance, angle]]))
        name = f"starts from rest {distance} m before a turn"
        yield _check(name, times, course, 0, manner.top_speed(13.9), at_least_m=_by(times, times[-1], distance + 18))


def _stopping(manner: Manner, times: np.ndarray) -> Iterator[Episode]:
    for limit, line in ((5.6, 60), (8.3, 99), (16.7, 99), (19.4, 99)):
        yield _red_light(manner, times, limit, 1, line)
    for line in (50, 8, 1):
        yield _red_light(manner, times, 13.9, 0, line)


def _red_light(manner: Manner, times: np.ndarray, limit: float, start_share: float, line: float) -> Episode:
    green_s = 17
    course = replace(_road(limit), lights=np.array([[line, line + 1, -NEVER, -NEVER, green_s / STEP_S]]))
    speed = min(manner.limit_share, 1.0) * limit * start_share
    wall = np.where(times <= green_s, line, NEVER)
    near, away = _by(times, green_s, line - 35), _by(times, times[-1], min(3.0, limit / 2))
    name = f"waits at a red light {line} m ahead from {_kmh(speed)}, and leaves on green"
    return _check(name, times, course, speed, manner.top_speed(limit), slowest=away, at_least_m=near, wall=wall)


def _too_late(times: np.ndarray, speed: float, line: float) -> Episode:
    """Whether to stop is for the transition to choose, and for people to read there; the action may not hide it."""
    metres = np.arange(100)
    fastest = np.where(metres <= line, np.sqrt(np.maximum(speed**2 - 2 * FIRM_BRAKING * metres, 0)), 2 * speed)
    course = replace(_road(speed), lights=np.array([[line, line + 1, -NEVER, -NEVER, NEVER]]))
    return _check(f"brakes for a red light {line} m ahead from {_kmh(speed)}", times, course, speed, fastest)


def _following(manner: Manner, times: np.ndarray) -> Iterator[Episode]:
    steps = np.arange(EPISODE_STEPS["follow"] + 1) * STEP_S

    def behind(name: str, speed: float, gap: float, leader_speed: np.ndarray, limit: float) -> Episode:
        rear = gap + np.r_[0, np.cumsum(leader_speed[1:] + leader_speed[:-1]) * STEP_S / 2]
        course = replace(_road(limit), leader=np.c_[rear, leader_speed])
        wall = rear[COMPARE_EVERY::COMPARE_EVERY]
        keeps_up = wall[-1] - (manner.rest_gap + 12 + (2 + manner.time_gap) * leader_speed[-1])
        return _check(name, times, course, speed, NEVER, at_least_m=_by(times, times[-1], keeps_up), wall=wall)

    for speed, braking in ((8, 5), (15, 5), (27, 4)):
        leader_speed = np.clip(speed - braking * (steps - 6), 0, speed)
        gap = manner.rest_gap + manner.time_gap * speed
        yield behind(f"stops behind a leader braking hard from {_kmh(speed)}", speed, gap, leader_speed, 1.3 * speed)
    for speed, gap in ((0, 60), (0, 1), (12, 99), (20, 99), (10, 25)):
        name = f"comes up to a standing vehicle {gap} m ahead from {_kmh(speed)}"
        yield behind(name, speed, gap, np.zeros_like(steps), max(speed, 14))
    for cruise in (6, 25):
        leader_speed = np.clip(1.2 * (steps - 3), 0, cruise)
        yield behind(f"follows a leader from rest to {_kmh(cruise)}", 0, manner.rest_gap, leader_speed, 1.3 * cruise)


def _by(times: np.ndarray, deadline_s: float, least: float) -> np.ndarray:
    return np.where(times >= deadline_s, least, 0.0)
