"""An agent's own drive along a logged course: one unbroken closed-loop run, in the kernel that trained it."""

from dataclasses import dataclass

import numpy as np

from ...entities.agent import CONTEXT, EVOLVED
from ...entities.motion import THROTTLE_LIMIT
from ...entities.programs.assembler import FIRST_ACTION_ROW, FIRST_MEMORY_ROW, Program
from ...entities.programs.rows import LANES
from ...protocol.observation import COLUMNS, LEAD_SPEED, SPEED, STEP_S
from ..logs.track import Track, spells
from .course import NEVER, Course, Drive
from .episodes import TARGET_COLUMNS, Episode, near_events, pack
from .rollout import POSITION, code_of, new_machine, record

STRETCH_STEPS = 200  # the course is packed anew this often, so that a step costs the same however long the log
PATIENCE = 3  # an agent is given up after this many times its driver's time, and PATIENCE_S more
PATIENCE_S = 120
END_MARGIN_M = 30  # a log may end at a standstill, which an agent need not reach exactly
AT_M, LOGGED_STEP = FIRST_MEMORY_ROW, FIRST_MEMORY_ROW + 1  # a step's columns after the agent's inputs and actions


@dataclass(frozen=True)
class OwnDrive:
    track: Track
    position: np.ndarray  # m, by step
    context: np.ndarray  # an index into the agent's context names
    evolved: np.ndarray  # whether evolved code decided
    logged_step: np.ndarray  # the step of the log whose leader it saw, or -1
    finished: bool


def own_drive(program: Program, drive: Drive, name: str) -> OwnDrive:
    """A leader replays by time, from when the agent gets to where the driver first saw it."""
    run = _Run(program, drive)
    steps_left = int(PATIENCE * len(drive.track) + PATIENCE_S / STEP_S)
    leaders = spells(np.isfinite(drive.track["lead_gap"]))
    finished = True
    for start, stop in leaders:
        first_seen_m = float(drive.position[max(start - 1, 0) : start + 1].mean())
        finished = finished and run.free(first_seen_m, steps_left - run.steps)
        if finished:
            run.behind_leader(start, stop)
    if finished and not (len(leaders) and leaders[-1, 1] == len(drive.track)):
        run.free(drive.position[-1], steps_left - run.steps, stop_when_parked=drive.track["speed"][-1] < 1)
        finished = run.position >= drive.position[-1] - END_MARGIN_M
    return run.result(name, bool(finished))


class _Run:
    def __init__(self, program: Program, drive: Drive) -> None:
        self._program, self._drive = program, drive
        self._machine = new_machine(code_of(program), 0, 0)
        self._clocks = np.full(len(drive.course.lights), -1.0)
        self._speed = float(drive.track["speed"][0])
        self._stretches: list[np.ndarray] = []
        self.position, self.steps = 0.0, 0
        course = drive.course
        self._empty_road = Course(course.limits, course.turns, course.lights)

    def free(self, until_m: float, steps: int, stop_when_parked: bool = False) -> bool:
        """Drive with no leader to a position; False if the steps ran out first."""
        last = self.steps + steps
        while self.position < until_m and self.steps < last:
            self._stretch(self._empty_road, -1, min(STRETCH_STEPS, last - self.steps), until_m)
            if stop_when_parked and self._speed == 0 and self.position >= until_m - END_MARGIN_M:
                break
        return self.position >= until_m

    def behind_leader(self, start: int, stop: int) -> None:
        for step in range(start, stop, STRETCH_STEPS):
            self._stretch(self._drive.course, step, min(STRETCH_STEPS, stop - step), NEVER)

    def _stretch(self, course: Course, logged_step: int, steps: int, until_m: float) -> None:
        seconds = steps * STEP_S
        reach_m = self._speed * seconds + THROTTLE_LIMIT * seconds**2 / 2
        no_targets = np.zeros((0, TARGET_COLUMNS)), np.zeros(2)
        episode = Episode(course, max(logged_step, 0), self.position, self._speed, self._clocks, reach_m, *no_targets)
        lanes = pack([episode], steps)
        machine = self._machine._replace(clocks=np.zeros((lanes.lights.shape[1], LANES), np.float32))
        rows = np.zeros((steps, LOGGED_STEP + 1))
        rows = rows[: record(machine, self._program.code, lanes, until_m - self.position, rows)]
        rows[:, AT_M] += self.position
        rows[:, LOGGED_STEP] = logged_step + np.arange(len(rows)) if logged_step >= 0 else -1
        self._stretches.append(rows)
        self._clocks[near_events(episode, course.lights)] = machine.clocks[:, 0]
        self._speed = float(machine.rows[SPEED, 0])
        self.position += float(machine.world[POSITION, 0])
        self.steps += len(rows)

    def result(self, name: str, finished: bool) -> OwnDrive:
        if not self._stretches:  # the driver never moved
            self._stretch(self._empty_road, -1, 1, NEVER)
        rows, logged = np.concatenate(self._stretches).T, self._drive.track
        position = rows[AT_M]
        columns = {"t": logged["t"][0] + np.arange(len(position)) * STEP_S}
        columns |= dict(zip(COLUMNS[: LEAD_SPEED + 1], rows, strict=False))
        placed = np.isfinite(logged["x"]) & np.isfinite(logged["y"])
        for axis in ("x", "y") if placed.any() else ():
            columns[axis] = np.interp(position, self._drive.position[placed], logged[axis][placed])
        context, evolved = rows[FIRST_ACTION_ROW + CONTEXT].astype(int), rows[FIRST_ACTION_ROW + EVOLVED] > 0
        track = Track(name, logged.run, columns)
        return OwnDrive(track, position, context, evolved, rows[LOGGED_STEP].astype(int), finished)
