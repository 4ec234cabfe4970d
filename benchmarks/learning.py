"""`learn` beside what an engineer would do: fit IDM with scipy's differential evolution over a numba simulation.

That fit has nine parameters, with a rule for lights and a speed for turns, and scipy's default settings. It is timed
from its first call, with its simulation compiled and its log read. `learn` is timed whole.
scipy's default is one core, and `learn`'s is all of them.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
from harness import Row, command, isolated, two_cores
from inputs.drivers import city_log, following_log
from safsim.learner import learn
from safsim.learner.closed_loop.course import Drive, drives_from
from safsim.learner.idm import BOUNDS
from safsim.learner.logs.read import only_driver, tracks_by_driver
from safsim.protocol.observation import SIGHT_M, STEP_S
from scipy.optimize import differential_evolution

SEEDS = (0, 1, 2)


@numba.njit
def speed_rms(
    values: np.ndarray, limits: np.ndarray, turns: np.ndarray, lights: np.ndarray, profile: np.ndarray
) -> float:
    """One closed-loop drive along a course, against the driver's speed at each metre."""
    throttle, braking, headway_s, standing_gap, margin, limit_factor, yellow_braking, grip, turn_length = values
    position = speed = squared_error = 0.0
    limit = turn = light = metre = 0
    clock, stops = -1, False
    for _ in range(5 * len(profile)):
        while limit + 1 < len(limits) and limits[limit + 1, 0] <= position:
            limit += 1
        while turn < len(turns) and turns[turn, 0] + turn_length / 2 < position:
            turn += 1
        while light < len(lights) and lights[light, 0] < position:
            light, clock, stops = light + 1, -1, False
        wanted = limit_factor * limits[limit, 1]
        if turn < len(turns) and turns[turn, 0] - position < SIGHT_M:
            to_turn = max(turns[turn, 0] - turn_length / 2 - position, 0.0)
            wanted = min(wanted, np.sqrt(grip * turn_length / abs(turns[turn, 1]) + 2 * braking * to_turn))
        acceleration = throttle * (1 - (speed / wanted) ** 4)
        if light < len(lights):
            line, trigger_m, yellow_at, _, green_at = lights[light]
            clock += clock >= 0 or line - position <= trigger_m
            if yellow_at <= clock < green_at and line - position < SIGHT_M:
                stops = stops or speed**2 < 2 * yellow_braking * (line - position)
                wanted_gap = standing_gap + speed * headway_s + speed**2 / (2 * np.sqrt(throttle * braking))
                gap = max(line - position + standing_gap - margin, 0.1)
                acceleration -= throttle * (wanted_gap / gap) ** 2 * stops
        earlier, speed = speed, max(speed + max(acceleration, -9.0) * STEP_S, 0.0)
        position += (earlier + speed) / 2 * STEP_S
        while metre < min(position, len(profile)):
            squared_error, metre = squared_error + (speed - profile[metre]) ** 2, metre + 1
        if metre == len(profile):
            break
    return np.sqrt((squared_error + np.square(profile[metre:]).sum()) / len(profile))


def scipy_fit(drive: Drive, seed: int) -> tuple[float, float]:
    """Its seconds, and its speed RMS in km/h."""
    profile = np.interp(np.arange(drive.position[-1] - 1), drive.position, drive.track["speed"])
    course = drive.course.limits, drive.course.turns, drive.course.lights, profile
    speed_rms(np.ones(len(BOUNDS)), *course)
    began = time.perf_counter()
    found = differential_evolution(speed_rms, list(BOUNDS.values()), course, rng=seed)
    return time.perf_counter() - began, 3.6 * found.fun


def learning_seconds(log: Path) -> float:
    """In a process that has already learned once, as scipy's has already compiled."""
    learn(log, effort=0.01)
    began = time.perf_counter()
    learn(log)
    return time.perf_counter() - began


def beside_scipy() -> Iterator[Row]:
    logs = [city_log(f"city-{seed}.csv", seed=20 + seed) for seed in SEEDS]
    drives = [drives_from(only_driver(tracks_by_driver([log]), [log]))[0] for log in logs]
    theirs, their_rms = np.mean([scipy_fit(drive, 0) for drive in drives], axis=0)
    in_python = np.mean([isolated(learning_seconds, log) for log in logs])
    whole = np.mean([command("learn", log, "--out", log.with_suffix(".json")).seconds for log in logs])
    given, peer = f"15 km city log, mean of {len(SEEDS)} drivers", "scipy's fit of IDM, one core"
    note = f"IDM fits its log to {their_rms:.1f} km/h"
    yield Row("learn", "Python", given, in_python, "s", peer, theirs, least_ratio=0.5, note=note)
    yield Row("learn", "command", given, whole, "s", peer, theirs, most=10)


def other_logs() -> Iterator[Row]:
    logs = {
        "1.5 km city log": city_log("short.csv", 1.5, seed=23),
        "150 km city log": city_log("long.csv", 150, seed=23),
        "12 minutes of following": following_log("following.csv", seed=23),
    }
    for given, log in logs.items():
        usage = command("learn", log, "--out", log.with_suffix(".json"))
        yield Row("learn", "command", given, usage.seconds, "s", note=usage.memory)


def on_two_cores() -> Iterator[Row]:
    log = city_log("cores.csv", seed=24)
    yield two_cores("learn", "Python", "15 km city log", lambda: isolated(learning_seconds, log))
    yield two_cores(
        "learn", "command", "15 km city log", lambda: command("learn", log, "--out", "a.json", "--overwrite").seconds
    )


CASES = (beside_scipy, other_logs, on_two_cores)
