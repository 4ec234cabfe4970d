"""The live learner: holds what each operator has driven, and learns an agent from it when asked."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol import messages, progress
from ...protocol.classes import OBSERVATIONS, Batch, RecordClass
from ...protocol.errors import InputError, SafsimError
from ...protocol.files import read_text
from ...protocol.messages import Operator
from ...protocol.progress import LEARNERS
from ..base import Federate
from ..live_learning.driving import Driving, Seat
from ..live_learning.lesson import Lesson
from ..logs import log
from .tether import Tether

LEAST_MOVING_S = 10  # no context is learned from less
FETCH_LIMIT_BYTES = messages.MESSAGE_LIMIT_BYTES // 2
EFFORT_VARIABLE = "SAFSIM_LIVE_EFFORT"

Driver = tuple[str, bool]  # an operator's name, and whether it is a stand-in


@dataclass
class _Pupil:
    lesson: Lesson | None = None  # the latest
    agents: dict[int, Path] = field(default_factory=dict)  # by version


class LiveLearner(Federate):
    """Driving is pooled by its operator's name, over seats and resets. One agent is learned at a time."""

    subscribes = (OBSERVATIONS,)
    publishes = (LEARNERS,)
    obeys = (messages.Learn, messages.Fetch)
    skips_late_steps = True

    def __init__(self, address: str, folder: Path, effort: float | None = None) -> None:
        super().__init__(address, "learner")
        self._folder, self._effort = folder, effort
        self._driving = Driving()
        self._operators: dict[Seat, Operator] = {}  # the latest to sit down comes last
        self._pupils: defaultdict[Driver, _Pupil] = defaultdict(_Pupil)
        self._queue: list[_Pupil] = []

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        self._driving.add(batch.sender, self.run_number, batch.records)

    def step(self) -> None:
        self._follow_operators()
        self._follow_lessons()
        self.publish(LEARNERS, self._progress())

    def idle(self) -> None:
        if self.frozen and not self.lockstep and not self.ending:
            self.step()

    def obey(self, command: messages.Command) -> int | str:
        assert isinstance(command, messages.Learn | messages.Fetch)
        self._follow_operators()
        if (operator := self._by_entity().get(command.entity)) is None:
            raise SafsimError(f"no operator drives entity {command.entity}")
        if isinstance(command, messages.Fetch):
            return self._fetch(operator, command)
        self._learn(operator)
        return command.entity

    def finish(self) -> None:
        if self._queue and (lesson := self._queue[0].lesson) and lesson.state == progress.LEARNING:
            saved = f"; its log is in {self._folder}" if lesson.share else ""  # which comes before any progress
            log.warning(f"the exercise ended before the agent was learned{saved}")
        for pupil in self._pupils.values():
            if pupil.lesson:
                pupil.lesson.abandon()

    def _learn(self, operator: Operator) -> None:
        pupil, seats = self._pupils[_driver(operator)], self._seats_of(operator)
        if any(pupil is each for each in self._queue):
            raise SafsimError(f"an agent is already being learned from {operator.name}")
        if (moving_s := self._driving.moving_s(seats)) < LEAST_MOVING_S:
            raise SafsimError(
                f"{operator.name} has driven for only {int(moving_s)} s. Learning needs at least {LEAST_MOVING_S} s "
                "on the move, and some minutes to be like the driver."
            )
        orders = {"operator": vars(operator), "drives": self._driving.drives(seats), "folder": str(self._folder)}
        pupil.lesson = Lesson(orders | {"effort": self._effort or _effort_from_environment()})
        self._queue.append(pupil)

    def _fetch(self, operator: Operator, command: messages.Fetch) -> str:
        agents = self._pupils[_driver(operator)].agents
        if (agent := agents.get(command.version_number or max(agents, default=0))) is None:
            which = f"version {command.version_number}" if command.version_number else "agent"
            raise SafsimError(f"no {which} has been learned from {operator.name}")
        return read_text(agent if command.part == "agent" else agent.with_suffix(".html"), FETCH_LIMIT_BYTES)

    def _follow_operators(self) -> None:
        """One who has left can still be learned from."""
        present = {(member.name, each.entity): each for member in self.members for each in member.operators}
        held = self._driving.seats
        gone = {seat: each for seat, each in self._operators.items() if seat in held and seat not in present}
        self._operators = gone | present

    def _follow_lessons(self) -> None:
        if not self._queue or not (lesson := self._queue[0].lesson):
            return
        if lesson.state == progress.QUEUED:
            lesson.start()
        elif lesson.state == progress.DONE:
            self._queue.pop(0).agents[lesson.version] = lesson.agent
            log.info(f"learned {lesson.agent}, with its report in {lesson.agent.with_suffix('.html')}")
        elif lesson.state == progress.FAILED:
            del self._queue[0]
            log.warning(lesson.text, federate=self.name)

    def _progress(self) -> np.ndarray:
        rows = []
        for entity, operator in self._by_entity().items():
            pupil = self._pupils.get(_driver(operator)) or _Pupil()
            state, share, text = progress.IDLE, 0.0, ""
            if lesson := pupil.lesson:
                state, share, text = lesson.state, lesson.share, lesson.text
                if state in (progress.DONE, progress.FAILED) and self._queue and self._queue[0] is pupil:
                    state = progress.LEARNING  # it has ended within this very step
            driven_s = int(self._driving.moving_s(self._seats_of(operator)))
            versions = min(pupil.agents, default=0), max(pupil.agents, default=0)
            rows.append((entity, driven_s, state, share, *versions, text.encode(errors="replace")))
        return np.array(rows, LEARNERS.dtype)

    def _by_entity(self) -> dict[int, Operator]:
        return {operator.entity: operator for operator in self._operators.values()}

    def _seats_of(self, operator: Operator) -> set[Seat]:
        return {seat for seat, each in self._operators.items() if _driver(each) == _driver(operator)}


def _driver(operator: Operator) -> Driver:
    return operator.name, operator.scripted


def _effort_from_environment() -> float:
    text = os.environ.get(EFFORT_VARIABLE, "1")
    try:
        if 0 < (effort := float(text)) <= 1000:
            return effort
    except ValueError:
        pass
    raise InputError(EFFORT_VARIABLE, f"must be a number above 0 and up to 1000, not {text!r}")


def play(tether: Tether, address: str, folder: str, effort: float | None = None) -> dict[str, Any]:
    learner = LiveLearner(address, Path(folder), effort)
    tether.run(learner)
    return {"faults": learner.faults}
