"""The closed loop in two dimensions: a program drives along a route, and is compared with a line at every metre.

All lanes drive one episode, each with slightly different constants, so that a pass gives errors and their slopes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...entities.agent import ACCELERATION, YAW_RATE, Agent
from ...entities.motion import advance
from ...entities.neural.networks import CRAWL
from ...entities.programs.assembler import FIRST_ACTION_ROW, FIRST_MEMORY_ROW
from ...entities.programs.interpreter import run
from ...entities.programs.rows import LANES, fill
from ...protocol import observation as seen
from ...protocol.angles import wrapped
from ...protocol.jit import kernel, scalar
from ...protocol.observation import COLUMNS, STEP_S
from ..closed_loop.rollout import Machine, code_of, new_machine
from ..logs.track import Track
from ..route import AFTER, BEFORE, WAYPOINT_X, WAYPOINT_Y, leg_at, sight, unit
from .episodes import Episode, whole_drive

TIGHTEST_RADIUS_M = 4.0  # what a car's steering allows
LOOK_AHEAD_M = 25
LOST_M = 50.0  # an episode ends this far from the line
PATIENCE = 3.0  # or after this many times the driver's steps

LATERAL, SPEED = range(2)  # what is measured at each station: m left of it, and m/s
# The rows of the vehicles' state, which starts with those two.
PROGRESS, X, Y, HEADING, TURNED, COVERED = range(2, 8)  # the last two are of one step
NO_TRACE = np.zeros((0, len(COLUMNS) + 2))


class Episodes(NamedTuple):
    """Episodes, end to end."""

    stations: np.ndarray
    routes: np.ndarray
    bounds: np.ndarray  # [n + 1, 2]: each one's first station and first leg
    starts: np.ndarray  # [n, 4]: x, y, heading, speed
    steering_lags: np.ndarray
    most_steps: np.ndarray


def packed(episodes: Sequence[Episode], own_speed: bool) -> Episodes:
    stations = np.concatenate([episode.stations for episode in episodes])
    stations["free"] *= own_speed
    bounds = np.cumsum([(0, 0), *((len(episode.stations), len(episode.route)) for episode in episodes)], axis=0)
    first, (offset, heading, speed) = stations[bounds[:-1, 0]], np.array([episode.start for episode in episodes]).T
    place = np.c_[first["x"], first["y"]] + offset[:, None] * unit(first["heading"] + np.pi / 2)
    steps = np.add.reduceat(1 / (STEP_S * np.maximum(stations["speed"], CRAWL)), bounds[:-1, 0])
    routes = np.concatenate([episode.route for episode in episodes])
    starts = np.column_stack([place, first["heading"] + heading, speed])
    lags = np.array([episode.steering_lag for episode in episodes])
    return Episodes(stations, routes, bounds, starts, lags, (PATIENCE * steps + 100).astype(np.int64))


@scalar
def _nearest(stations: np.ndarray, start: int, stop: int, x: float, y: float) -> int:
    """Looks some way ahead, to get past a place where the driver reversed or the tracker strayed."""
    nearest, least = start, np.inf
    for at in range(start, min(start + LOOK_AHEAD_M, stop)):
        squared = (x - stations[at].x) ** 2 + (y - stations[at].y) ** 2
        if squared < least:
            nearest, least = at, squared
    return nearest


@scalar
def _locate(state: np.ndarray, stations: np.ndarray, at: int) -> None:
    x, y, curvature = stations[at].x, stations[at].y, stations[at].curvature
    cosine, sine = np.cos(stations[at].heading), np.sin(stations[at].heading)
    for lane in range(LANES):
        east, north = state[X, lane] - x, state[Y, lane] - y
        ahead = east * cosine + north * sine
        state[LATERAL, lane] = north * cosine - east * sine - curvature * min(ahead * ahead, 1.0) / 2
        state[PROGRESS, lane] = at + ahead


@scalar
def _measure(state: np.ndarray, earlier: np.ndarray, at: int, measured: np.ndarray) -> None:
    """Between the last two steps, so that what is measured changes smoothly with the constants."""
    for lane in range(measured.shape[2]):
        share = (at - earlier[PROGRESS, lane]) / max(state[PROGRESS, lane] - earlier[PROGRESS, lane], 0.01)
        share = min(max(share, -1.0), 2.0)
        measured[LATERAL, at, lane] = earlier[LATERAL, lane] + (state[LATERAL, lane] - earlier[LATERAL, lane]) * share
        measured[SPEED, at, lane] = earlier[SPEED, lane] + (state[SPEED, lane] - earlier[SPEED, lane]) * share


@scalar
def _perceive(rows: np.ndarray, state: np.ndarray, stations: np.ndarray, at: int, route: np.ndarray, leg: int) -> None:
    station = stations[at]
    fill(rows, seen.SPEED_LIMIT, station.limit)
    fill(rows, seen.TURN_DISTANCE, station.turn_distance + min(at - state[PROGRESS, 0], 0.5))
    fill(rows, seen.TURN_ANGLE, station.turn_angle)
    fill(rows, seen.SEGMENT_HEADING, route[leg, BEFORE])
    fill(rows, seen.NEXT_HEADING, route[leg, AFTER])
    x, y = route[leg, WAYPOINT_X], route[leg, WAYPOINT_Y]
    cosine, sine = np.cos(route[leg, BEFORE]), np.sin(route[leg, BEFORE])
    for lane in range(LANES):
        distance, offset = sight(state[X, lane] - x, state[Y, lane] - y, cosine, sine)
        rows[seen.WAYPOINT_DISTANCE, lane], rows[seen.CENTRE_OFFSET, lane] = distance, offset
        rows[seen.SPEED, lane], rows[seen.HEADING, lane] = state[SPEED, lane], state[HEADING, lane]


@scalar
def _move(rows: np.ndarray, state: np.ndarray, free: float, steering_lag: float) -> None:
    kept = steering_lag / (steering_lag + STEP_S)
    for lane in range(LANES):
        speed, covered = advance(state[SPEED, lane], rows[FIRST_ACTION_ROW + ACCELERATION, lane] * free)
        turned = rows[FIRST_ACTION_ROW + YAW_RATE, lane] * STEP_S * (1 - kept) + state[TURNED, lane] * kept
        most = covered * (1 / TIGHTEST_RADIUS_M)
        state[SPEED, lane], state[COVERED, lane], state[TURNED, lane] = speed, covered, min(max(turned, -most), most)
    # The lanes point almost one way, so one sine and cosine serve them all.
    course = state[HEADING, 0] + state[TURNED, 0] / 2
    cosine, sine = np.cos(course), np.sin(course)
    for lane in range(LANES):
        covered, turned = state[COVERED, lane], state[TURNED, lane]
        aside = state[HEADING, lane] + turned / 2 - course
        state[X, lane] += covered * (cosine - sine * aside)
        state[Y, lane] += covered * (sine + cosine * aside)
        state[HEADING, lane] += turned


@kernel
def _drive(machine: Machine, code: np.ndarray, episodes: Episodes, measured: np.ndarray, trace: np.ndarray) -> None:
    rows, stations = machine.rows, episodes.stations
    state, earlier = np.zeros((COVERED + 1, LANES)), np.zeros((PROGRESS + 1, LANES))
    for episode in range(len(episodes.starts)):
        nearest = unmeasured = episodes.bounds[episode, 0]
        stop, leg = episodes.bounds[episode + 1, 0], episodes.bounds[episode, 1]
        route = episodes.routes[: episodes.bounds[episode + 1, 1]]
        for row in range(FIRST_MEMORY_ROW, machine.first_constant_row):
            fill(rows, row, 0)
        for row in range(X, HEADING + 1):
            fill(state, row, episodes.starts[episode, row - X])
        fill(state, SPEED, episodes.starts[episode, 3])
        fill(state, TURNED, 0)
        for step in range(episodes.most_steps[episode]):
            nearest = _nearest(stations, nearest, stop, state[X, 0], state[Y, 0])
            if not stations[nearest].free:
                fill(state, SPEED, max(stations[nearest].speed, CRAWL))
            _locate(state, stations, nearest)
            while unmeasured < stop and unmeasured <= state[PROGRESS, 0]:
                _measure(state, earlier if step else state, unmeasured, measured)
                unmeasured += 1
            leg = leg_at(route, leg, state[X, 0], state[Y, 0])
            _perceive(rows, state, stations, nearest, route, leg)
            if len(trace):
                trace[step, -2], trace[step, -1] = state[X, 0], state[Y, 0]
                for row in range(len(COLUMNS)):
                    trace[step, row] = rows[row, 0]
            if unmeasured == stop or abs(state[LATERAL, 0]) > LOST_M:
                break
            for row in range(len(earlier)):
                for lane in range(LANES):
                    earlier[row, lane] = state[row, lane]
            run(machine.address, code, rows)
            _move(rows, state, stations[nearest].free, episodes.steering_lags[episode])


def drive(
    machine: Machine, code: np.ndarray, episodes: Episodes, lanes: int, trace: np.ndarray = NO_TRACE
) -> np.ndarray:
    """What is measured [2, stations, lanes] of the first lanes; NaN where a vehicle never came.

    A trace [steps, len(COLUMNS) + 2] is filled with the first lane's observations, x and y.
    """
    measured = np.full((2, len(episodes.stations), lanes), np.nan, np.float32)
    machine.rows[: len(COLUMNS)] = np.nan
    _drive(machine, code, episodes, measured, trace)
    return measured


class RouteDrive(NamedTuple):
    track: Track  # the agent's own drive
    route: np.ndarray  # [n, 2]: the start of the centre line, then its waypoints
    lateral_rms: float  # m from the driver's line
    speed_rms: float  # m/s at equal position, where the speed was the agent's own; NaN if it never was
    finished: bool


def drive_route(agent: Agent, track: Track, own_speed: bool = True) -> RouteDrive | None:
    """The agent's drive from the start of a 10 Hz track along its route, or None if it has no route.

    It sees no lights and no leaders. Where one held the driver up, or everywhere without `own_speed`, it is given the
    driver's speed at that place. A place that it never reaches counts by its distance from the last one that it did.
    """
    episode = whole_drive(track)
    if episode is None:
        return None
    episodes, points = packed([episode], own_speed), episode.points
    trace = np.full((episodes.most_steps[0], NO_TRACE.shape[1]), np.nan)
    machine = new_machine(code_of(agent.program), 0, 0)
    lateral, speed = drive(machine, agent.program.code, episodes, 1, trace)[:, :, 0]
    reached, free = np.isfinite(lateral), episodes.stations["free"] > 0
    lateral = np.where(reached, lateral, np.hypot(*(points - points[max(reached.sum() - 1, 0)]).T))
    speed_errors = (np.nan_to_num(speed) - episode.stations["speed"])[free]
    columns = dict(zip((*COLUMNS, "x", "y"), trace[np.isfinite(trace[:, -1])].T, strict=True))
    columns |= {"t": track["t"][0] + STEP_S * np.arange(len(columns["x"])), "heading": wrapped(columns["heading"])}
    first_leg = episode.route[0]
    start = first_leg[:BEFORE] - unit(first_leg[BEFORE]) * np.hypot(*(first_leg[:BEFORE] - points[0]))
    return RouteDrive(
        Track(agent.name, track.run, columns),
        np.vstack([start, episode.route[:, :BEFORE]]),
        float(np.sqrt(np.mean(lateral**2))),
        float(np.sqrt(np.mean(speed_errors**2))) if free.any() else np.nan,
        bool(reached.all()),
    )
