"""The agents behind a fleet's slots, with what each vehicle's copy remembers."""

import itertools
from dataclasses import dataclass

import numpy as np

from ....protocol.errors import InputError
from ....protocol.observation import COLUMNS
from ....protocol.records import ENTITY_STATE
from ....scenarios.scenario import DOCTRINE, Scenario
from ...agent import ACTION_ROWS, Agent, doctrine_agent
from ..world.arrays import GUARDED, SEES_ROUTE, STEERED

MARKING_LENGTH = ENTITY_STATE["marking"].itemsize


@dataclass
class _Batch:
    """Neighbouring slots that one agent drives."""

    agent: Agent
    start: int
    stop: int


class Drivers:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._agents = {name: Agent.from_json(text, name) for name, text in scenario.agent_files.items()}
        for name, parameters in ({DOCTRINE: {}} | scenario.doctrines).items():
            try:
                self._agents[name] = doctrine_agent(**parameters)
            except InputError as error:
                raise InputError(scenario.source, str(error).removeprefix("doctrine: "), f"doctrines.{name}") from None
        self._markings: dict[str, str] = {}
        self._batches: list[_Batch] = []
        self._memory = np.zeros((self._agents[DOCTRINE].memory_rows, 0), np.float32)
        self.draws = np.zeros(0, np.float32)  # one for each slot, unless variability is off
        no_lanes = np.zeros((len(COLUMNS), 0), np.float32), self._memory, np.zeros((ACTION_ROWS, 0), np.float32)
        self._agents[DOCTRINE].decide(*no_lanes, 0, 0)  # loads the kernel, so that no step waits for the compiler

    def agent(self, name_or_text: str) -> Agent:
        """One that the scenario names, or else the text of an agent file."""
        if name_or_text not in self._agents:
            self._agents[name_or_text] = Agent.from_json(name_or_text, "the injected agent")
        return self._agents[name_or_text]

    def marking(self, name_or_text: str) -> str:
        """What the agent's vehicles are marked with: its name, cut to fit, and numbered if another has that."""
        if name_or_text not in self._markings:
            name = name_or_text if name_or_text in self._scenario.doctrines else self.agent(name_or_text).name
            name = name.encode("ascii", "replace").decode()
            numbered = (f"{name[: MARKING_LENGTH - 1 - len(str(n))]}~{n}" for n in itertools.count(2))
            choices = itertools.chain([name[:MARKING_LENGTH]], numbered)
            self._markings[name_or_text] = next(each for each in choices if each not in self._markings.values())
        return self._markings[name_or_text]

    def mode(self, agent: Agent) -> int:
        """An imported map does not say how much room there is beside a lane, so guarded traffic keeps to its centre."""
        scenario = self._scenario
        may_take_own_line = not (scenario.map.plan and scenario.safety_layer)
        steers = scenario.steering == "agent" or (agent.steering == "neural" and may_take_own_line)
        sees_route = steers or agent.file.speed.kind == "neural"
        return GUARDED * scenario.safety_layer | STEERED * steers | SEES_ROUTE * sees_route

    def add(self, agent: Agent, count: int) -> None:
        """For the next `count` slots."""
        first = self._memory.shape[1]
        if self._batches and self._batches[-1].agent is agent:
            self._batches[-1].stop += count
        else:
            self._batches.append(_Batch(agent, first, first + count))
        self._memory = np.pad(self._memory, ((0, max(agent.memory_rows - len(self._memory), 0)), (0, count)))
        if self._scenario.variability:
            self.draws = np.pad(self.draws, (0, count))

    def forget(self, slots: np.ndarray) -> None:
        self._memory[:, slots] = 0.0

    def recall(self, slots: np.ndarray) -> np.ndarray:
        """A row for each slot."""
        return self._memory[:, slots].T

    def remember(self, slots: np.ndarray, memory: np.ndarray) -> None:
        """From another fleet, whose other agents may have needed more rows or fewer."""
        rows = min(len(self._memory), memory.shape[1])
        self._memory[:rows, slots] = memory[:, :rows].T

    def decide(self, observations: np.ndarray, actions: np.ndarray, start: int, stop: int) -> None:
        draws = self.draws if self._scenario.variability else None
        for batch in self._batches:
            first, last = max(batch.start, start), min(batch.stop, stop)
            if first < last:
                batch.agent.decide(observations, self._memory, actions, first, last, draws)
