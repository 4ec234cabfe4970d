"""Episodes: stretches of a course with what should happen on them, packed into lanes for the kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...entities.programs.rows import LANES
from ...protocol.observation import SIGHT_M
from .course import LINE_M, NEVER, Course, Drive

COMPARE_EVERY = 5  # steps

# The columns of an episode's targets. Speed and position should each lie between two bounds, which for a log are both
# the driver's own value. Where BY_POSITION is set, the speed bounds are shares of the profile at the agent's position.
SPEED_LOW, SPEED_HIGH, SPEED_WEIGHT, BY_POSITION, POSITION_LOW, POSITION_HIGH, POSITION_WEIGHT, WALL = range(8)
TARGET_COLUMNS = 8
LIGHT_CLOCK = 5  # a packed light's column after the course's: steps since its trigger, or -1

FREE_POSITION_WEIGHT = 0.04  # 1/s: how much a metre ahead or behind counts beside 1 m/s, on a free road
FREE_POSITION_SLACK = 0.06  # of the distance driven: a drift in speed, which is counted already, explains this much
GAP_WEIGHT = 0.15  # 1/s: the same when following
FOLLOWING_GAP_S = 4.0  # a leader nearer than this time, or than FOLLOWING_GAP_M, is being followed
FOLLOWING_GAP_M = 30.0
OVERRUN = 1.3  # an agent may get this many times as far as the driver and still meet the course's events


@dataclass(frozen=True)
class Episode:
    course: Course
    start_step: int
    start_m: float
    start_speed: float  # m/s
    light_clocks: np.ndarray  # for each of the course's lights: steps since its trigger, or -1
    reach_m: float  # how far from its start an agent can be expected to get
    targets: np.ndarray  # [comparisons, TARGET_COLUMNS], positions counted from the episode's start
    profile: np.ndarray  # m/s at each metre from the episode's start
    check: str = ""  # what it tests, if it is a made-up situation and not part of a log


class Lanes(NamedTuple):
    """Episodes as float32 arrays: a block of LANES episodes first, the lane last, positions from each start."""

    start_speed: np.ndarray  # [blocks, LANES]
    limits: np.ndarray  # [blocks, slots, 2, LANES]
    turns: np.ndarray  # [blocks, slots, 2, LANES]
    lights: np.ndarray  # [blocks, slots, 6, LANES]
    leader: np.ndarray  # [blocks, steps or 0, 2, LANES]
    targets: np.ndarray  # [blocks, comparisons, TARGET_COLUMNS, LANES]
    profiles: np.ndarray  # [blocks, LANES, metres or 0]
    share: float  # of one comparison in the mean over all that come from logs
    discount: float = 0.0  # how much of each speed error by position is forgiven if the one before was the same


def following(drive: Drive, steps: slice | np.ndarray = slice(None), reach: float = 1) -> np.ndarray:
    gap, speed = drive.track["lead_gap"][steps], drive.track["speed"][steps]
    return gap < reach * np.maximum(FOLLOWING_GAP_M, FOLLOWING_GAP_S * speed)


def logged_episode(drive: Drive, start: int, stop: int) -> Episode:
    """The steps from start to stop: speed is compared at equal position, or with the gap at equal time if following."""
    speed, origin = drive.track["speed"], drive.position[start]
    compared = np.arange(start + COMPARE_EVERY, stop, COMPARE_EVERY)
    position = drive.position[compared] - origin
    follows = following(drive, compared)
    gap = drive.track["lead_gap"][compared]
    targets = np.zeros((len(compared), TARGET_COLUMNS))
    targets[:, SPEED_LOW] = targets[:, SPEED_HIGH] = np.where(follows, speed[compared], 1)
    targets[:, SPEED_WEIGHT], targets[:, BY_POSITION] = 1, ~follows
    slack = np.where(follows, 0, FREE_POSITION_SLACK * position)
    targets[:, POSITION_LOW], targets[:, POSITION_HIGH] = position - slack, position + slack
    targets[:, POSITION_WEIGHT] = np.where(follows, GAP_WEIGHT, FREE_POSITION_WEIGHT)
    targets[:, WALL] = np.where(follows, position + np.maximum(gap - 1, gap / 2), NEVER)

    reach_m = OVERRUN * (drive.position[stop - 1] - origin) + 20
    near = slice(start, int(np.searchsorted(drive.position, origin + reach_m)) + 1)
    profile = np.interp(np.arange(reach_m + 2), drive.position[near] - origin, speed[near])
    clocks = np.maximum(start - 1 - drive.light_triggered_at, -1)
    return Episode(drive.course, start, origin, speed[start], clocks, reach_m, targets, profile)


def pack(episodes: Sequence[Episode], steps: int = 0) -> Lanes:
    """Spare lanes stand still and count for nothing. Episodes run for `steps`, or until the last comparison."""
    steps = steps or COMPARE_EVERY * max(len(episode.targets) for episode in episodes)
    unused_target = np.where(np.arange(TARGET_COLUMNS) == WALL, NEVER, 0)
    metres = max(len(episode.profile) for episode in episodes)
    metres *= any(episode.targets[:, BY_POSITION].any() for episode in episodes)
    profiles = [episode.profile.take(np.arange(metres), mode="clip")[:, None] for episode in episodes]
    leaders = [episode.course.leader[episode.start_step :][:steps] - (episode.start_m, 0) for episode in episodes]
    any_leader = any(np.isfinite(leader[:, 0]).any() for leader in leaders)
    return Lanes(
        start_speed=_stack([np.array([[episode.start_speed]]) for episode in episodes], (0,))[:, 0, 0].copy(),
        limits=_stack([_limits_on(episode) for episode in episodes], (NEVER, 0)),
        turns=_stack([_ahead(episode, episode.course.turns)[0] for episode in episodes], (NEVER, 0)),
        lights=_stack([_lights_on(episode) for episode in episodes], (NEVER, 0, NEVER, NEVER, NEVER, -1)),
        leader=_stack([leader[: steps * any_leader] for leader in leaders], (np.nan, np.nan), steps * any_leader),
        targets=_stack([episode.targets for episode in episodes], unused_target),
        profiles=_stack(profiles, (0,))[:, :, 0].transpose(0, 2, 1).copy(),
        share=1 / max(sum(len(episode.targets) for episode in episodes if not episode.check), 1),
    )


def near_events(episode: Episode, events: np.ndarray) -> slice:
    """Which of a course's turns or lights an agent may see in this episode."""
    first, last = np.searchsorted(events[:, 0], (episode.start_m, episode.start_m + episode.reach_m + SIGHT_M))
    return slice(int(first), int(last))


def _ahead(episode: Episode, events: np.ndarray) -> tuple[np.ndarray, slice]:
    near = near_events(episode, events)
    ahead = events[near].copy()
    ahead[:, LINE_M] -= episode.start_m
    return ahead, near


def _lights_on(episode: Episode) -> np.ndarray:
    lights, near = _ahead(episode, episode.course.lights)
    return np.c_[lights, episode.light_clocks[near]]


def _limits_on(episode: Episode) -> np.ndarray:
    limits = episode.course.limits
    first, last = np.searchsorted(limits[:, 0], (episode.start_m, episode.start_m + episode.reach_m), side="right")
    return limits[first - 1 : last] - (episode.start_m, 0)


def _stack(tables: Sequence[np.ndarray], filler: Sequence[float] | np.ndarray, rows: int = 0) -> np.ndarray:
    """Tables [rows, columns] of different lengths as one array [blocks, rows, columns, LANES]."""
    blocks = -(-len(tables) // LANES)
    packed = np.empty((blocks, max(rows, *map(len, tables)), len(filler), LANES), np.float32)
    packed[:] = np.array(filler)[:, None]
    for number, table in enumerate(tables):
        packed[number // LANES, : len(table), :, number % LANES] = table
    return packed
