"""The experiments that need no log: Fernlund's sweep of trigger distances, and his 40 minutes of driving."""

from dataclasses import dataclass

import numpy as np

from ...entities.agent import Agent
from ...entities.traffic import Exercise
from ...protocol.observation import GREEN, RED, STEP_S
from ...scenarios import load_scenario
from ..closed_loop.course import NEVER, Course, Drive
from ..closed_loop.own_drive import OwnDrive, own_drive
from ..fidelity import STANDING
from ..logs.track import Track, spells

TRIGGERS_M = (100, 50, 40, 30, 20, 10)
SWEEP_LINE_M = 400.0
SWEEP_LIMIT = 50 / 3.6  # m/s
STABILITY_S = 40 * 60
LEAVES_WITHIN_S = 10.0  # of the light turning green


def sweep(agent: Agent, turning: bool) -> dict[int, OwnDrive]:
    """The agent's approach to a light that turns yellow at each of several distances."""
    position = np.arange(0, SWEEP_LINE_M + 60, SWEEP_LIMIT * STEP_S)
    track = Track("", "", {"t": np.arange(len(position)) * STEP_S, "speed": np.full(len(position), SWEEP_LIMIT)})
    turns = np.array([[SWEEP_LINE_M + 14, np.pi / 2]])[: int(turning)]
    drives = {}
    for trigger in TRIGGERS_M:
        light = np.array([[SWEEP_LINE_M, trigger, 0, 3 / STEP_S, 23 / STEP_S]])
        course = Course(np.array([[-NEVER, SWEEP_LIMIT]]), turns, light)
        drives[trigger] = own_drive(agent.program, Drive(track, course, position, np.zeros(1)), agent.name)
    return drives


@dataclass(frozen=True)
class Stability:
    km: float
    lights: int
    turns: int
    stops_m: np.ndarray  # how far before the line it stood at each red light
    greens_left: int  # of those stops, how many it left once the light was green
    off_road: int
    finite: bool


def stability(agent: Agent, seed: int) -> Stability:
    """The agent alone in `city`, with its own steering, a grip limit, timed lights and no safety layer."""
    city = load_scenario("city", vehicles=1, duration=STABILITY_S, seed=seed)
    population = city.populations[0].model_copy(update={"drivers": {"agent": 1.0}, "observed": True})
    alone = {"safety_layer": False, "variability": False, "steering": "agent"}
    exercise = Exercise(
        city.model_copy(update={"populations": (population,), "agent_files": {"agent": agent.to_json()}, **alone})
    )
    steps = []
    while not exercise.finished:
        exercise.step()
        steps.append(exercise.fleets[0].observations.tobytes())
    seen = np.frombuffer(b"".join(steps), exercise.fleets[0].observations.dtype)
    speed, distance, state = seen["speed"], seen["light_distance"], seen["light_state"]
    waits = np.flatnonzero((state[:-1] == RED) & (state[1:] == GREEN) & (speed[:-1] < STANDING))
    window = round(LEAVES_WITHIN_S / STEP_S)
    waits = waits[waits < len(speed) - window]
    return Stability(
        km=float(speed.sum(dtype=float) * STEP_S / 1000),
        lights=len(spells(distance < 20)),
        turns=len(spells(seen["turn_distance"] < 5)),
        stops_m=distance[waits].astype(float),
        greens_left=sum(bool(speed[wait : wait + window].max() > 2 * STANDING) for wait in waits),
        off_road=exercise.counters.off_road,
        finite=bool(np.isfinite(speed + seen["x"] + seen["y"]).all()),
    )
