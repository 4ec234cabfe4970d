"""How like its driver an agent drives: the measures of Fernlund's Tables II and III, and those of car following."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..protocol.observation import STEP_S
from .closed_loop.course import LINE_M, NEVER, RED_AT, YELLOW_AT, Drive
from .closed_loop.episodes import following
from .closed_loop.own_drive import OwnDrive
from .logs.track import spells

KMH = 3.6  # in one m/s
GRID_M = 2.0  # speeds are compared this far apart
STANDING = 1.0  # m/s
STOP_ZONE_M = 60.0  # standing this near a line is stopping for its light

Figures = dict[str, Any]


@dataclass(frozen=True)
class Profiles:
    """Speed in m/s and time in s on first reaching each position."""

    position: np.ndarray
    driver_speed: np.ndarray
    driver_time: np.ndarray
    agent_speed: np.ndarray  # 0 where it never got
    agent_time: np.ndarray


@dataclass(frozen=True)
class Choice:
    """What the two did at a light that turned yellow in front of them."""

    run: str
    position_m: float
    driver_stopped: bool
    agent_stopped: bool


def profiles(drive: Drive, own: OwnDrive) -> Profiles:
    grid = np.arange(GRID_M, drive.position[-1] - 5, GRID_M)

    def at_grid(position: np.ndarray, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reached, first = np.unique(position, return_index=True)
        return np.interp(grid, reached, speed[first], right=0.0), np.interp(grid, reached, first * STEP_S)

    return Profiles(grid, *at_grid(drive.position, drive.track["speed"]), *at_grid(own.position, own.track["speed"]))


def yellow_lights(drive: Drive) -> np.ndarray:
    """The course's lights that turned from green to yellow while the driver watched."""
    lights = drive.course.lights
    return lights[(np.abs(lights[:, YELLOW_AT]) < NEVER) & (lights[:, RED_AT] > lights[:, YELLOW_AT])]


def stopped_for(lines: np.ndarray, position: np.ndarray, speed: np.ndarray) -> np.ndarray:
    standing = position[speed < STANDING]
    return np.searchsorted(standing, lines, side="right") > np.searchsorted(standing, lines - STOP_ZONE_M, side="right")


def choices(drive: Drive, own: OwnDrive) -> list[Choice]:
    lines = yellow_lights(drive)[:, LINE_M]
    driver = stopped_for(lines, drive.position, drive.track["speed"])
    agent = stopped_for(lines, own.position, own.track["speed"])
    return [Choice(drive.track.run, *row) for row in zip(lines.tolist(), driver.tolist(), agent.tolist(), strict=True)]


def compared_by_time(drives: Sequence[Drive]) -> bool:
    """Speed is compared at equal position, unless a leader is in sight for most of the driving."""
    return bool(np.concatenate([np.isfinite(drive.track["lead_gap"]) for drive in drives]).mean() > 0.5)


def figures(drives: Sequence[Drive], own_drives: Sequence[OwnDrive]) -> Figures:
    pairs = list(zip(drives, own_drives, strict=True))
    by_time = compared_by_time(drives)
    result: Figures = {"compared_by": "time" if by_time else "position"}
    if by_time:
        agent, driver = np.hstack([_behind_leader(drive, own, "speed") for drive, own in pairs])
    else:
        both = [profiles(drive, own) for drive, own in pairs]
        agent, driver = np.hstack([(each.agent_speed, each.driver_speed) for each in both])
        late = np.concatenate([each.agent_time - each.driver_time for each in both])
        result |= {"time_rms_s": rms(late), "time_sd_s": _deviation(late)}
    result |= {"speed_rms_kmh": rms(agent - driver) * KMH, "speed_sd_kmh": _deviation(agent - driver) * KMH}
    varies = len(agent) > 1 and agent.std() > 0 and driver.std() > 0
    result["correlation"] = float(np.corrcoef(agent, driver)[0, 1]) if varies else 0.0
    if any(following(drive).any() for drive in drives):
        result["gap_rms_m"] = rms(np.subtract(*np.hstack([_behind_leader(d, own, "lead_gap") for d, own in pairs])))
    if made := [choice for pair in pairs for choice in choices(*pair)]:
        result["same_choice_at_yellow"] = float(np.mean([one.driver_stopped == one.agent_stopped for one in made]))
    agent_jerk, driver_jerk = (_jerk([each.track["speed"] for each in side]) for side in (own_drives, drives))
    if driver_jerk > 0:
        result["jerk_to_driver"] = agent_jerk / driver_jerk
    result["collisions"] = sum(len(spells(own.track["lead_gap"] <= 0)) for own in own_drives)
    result["evolved_share"] = float(np.concatenate([own.evolved for own in own_drives]).mean())
    result["finished"] = all(own.finished for own in own_drives)
    return {name: round(value, 3) if isinstance(value, float) else value for name, value in result.items()}


def _behind_leader(drive: Drive, own: OwnDrive, column: str) -> np.ndarray:
    """The agent's and the driver's values [2, n] at the same moments of the leader's drive."""
    behind = own.logged_step >= 0
    return np.array([own.track[column][behind], drive.track[column][own.logged_step[behind]]])


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors)))) if len(errors) else 0.0


def pooled_rms(values: Sequence[float], samples: Sequence[int]) -> float:
    """One RMS from those of several drives, leaving out any that is unknown."""
    known = np.isfinite(values)
    weights = np.array(samples)[known]
    return round(float(np.sqrt((np.square(values)[known] * weights).sum() / max(weights.sum(), 1))), 3)


def _deviation(errors: np.ndarray) -> float:
    return float(errors.std()) if len(errors) else 0.0


def _jerk(speeds: list[np.ndarray]) -> float:
    return rms(np.concatenate([np.diff(speed, 2) for speed in speeds])) / STEP_S**2
