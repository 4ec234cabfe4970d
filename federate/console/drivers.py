"""Who drives what. A state carries only a marking and a context's number, so the SAFs are asked for the rest."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...entities.agent_file import AgentFile, IdmSpeed
from ...entities.cxbr.contexts import walk
from ...entities.programs.expression import text_of
from ...protocol.dis.ids import is_outside
from ...protocol.documents import from_json
from ...protocol.errors import InputError
from ...protocol.messages import Acknowledge, Describe
from ...protocol.records import BY_OPERATOR, SIMULATED_HERE
from ...scenarios.scenario import DOCTRINE, Scenario
from ..base import Federate
from .playing import Playing

OUTSIDE, OPERATORS, OTHERS = range(3)  # the drivers that come before the agents
AGENT_LIMIT = 500  # further ones are shown together, as others
ATTEMPT_LIMIT = 3  # for each marking, since the entity that was asked about may just have left


class Drivers:
    """Numbers the drivers in the order in which they are first seen."""

    def __init__(self, federate: Federate, scenario: Scenario) -> None:
        self._federate, self._scenario = federate, scenario
        self.entries = [{"name": name, "contexts": []} for name in ("Outside entities", "Operators", "Others")]
        self.changed = True
        self._numbers: dict[bytes, int] = {}  # by marking
        self._attempts: Counter[int] = Counter()
        self._asked: dict[int, int] = {}  # drivers' numbers, by request

    def numbers(self, states: np.ndarray, playing: Playing) -> np.ndarray:
        """The number of each entity's driver."""
        is_ours = (states["flags"] & SIMULATED_HERE != 0) | (playing.is_replayed(states) & ~is_outside(states["id"]))
        seated = [operator.entity for member in self._federate.members for operator in member.operators]
        is_operated = (states["decided_by"] == BY_OPERATOR) | np.isin(states["id"], np.array(seated, np.uint64))
        by_agent = is_ours & ~is_operated
        markings, which = np.unique(states["marking"][by_agent], return_inverse=True)
        numbers = np.where(is_ours, OPERATORS, OUTSIDE).astype(np.uint16)
        numbers[by_agent] = np.array([self._number(marking) for marking in markings.tolist()], np.uint16)[which]
        return numbers

    def inquire(self, ids: np.ndarray, numbers: np.ndarray) -> bool:
        """Ask about one entity of each agent that is known only by its marking. False if no answer is awaited."""
        if self._asked:
            return True
        for number in self._numbers.values():
            if self.entries[number]["contexts"] or self._attempts[number] >= ATTEMPT_LIMIT:
                continue
            if len(driven := ids[numbers == number]):
                entity = int(driven[self._attempts[number] % len(driven)])
                self._asked[self._federate.send(Describe(entity=entity))] = number
                self._attempts[number] += 1
        return bool(self._asked)

    def acknowledged(self, answer: Acknowledge) -> bool:
        """False if it does not answer a question of this object's."""
        if (number := self._asked.pop(answer.request, None)) is None:
            return False
        try:
            if answer.done:
                files = [from_json(AgentFile, answer.text, "a SAF's agent")]
            else:  # no SAF drives what is replayed
                marking = self.entries[number]["name"]
                files = [file for file in self._scenarios_agents() if file.name.startswith(marking)]
        except InputError as error:  # such as one that needs a plugin which this process lacks
            self._federate.faults.note("unreadable agents", f"cannot show the rules of an agent: {error}")
            files = []
        if len(files) == 1:
            self.entries[number], self.changed = entry_for(files[0]), True
        return True

    def forget_questions(self) -> None:
        self._asked.clear()

    def _number(self, marking: bytes) -> int:
        if marking not in self._numbers and len(self._numbers) < AGENT_LIMIT:
            self._numbers[marking], self.changed = len(self.entries), True
            self.entries.append({"name": marking.decode(errors="replace"), "contexts": []})
        return self._numbers.get(marking, OTHERS)

    def _scenarios_agents(self) -> Iterator[AgentFile]:
        yield AgentFile(name=DOCTRINE, speed=IdmSpeed())
        yield from (from_json(AgentFile, text, name) for name, text in self._scenario.agent_files.items())


def entry_for(file: AgentFile) -> dict[str, Any]:
    """An agent's name, and its rules in the order in which states number its contexts."""
    contexts = [
        {
            "name": context.name,
            "learned": context.source == "evolved",
            "while": None if context.needs == 1 else text_of(context.needs),
            "from": None if context.enter == 1 else text_of(context.enter),
            "until": None if context.leave == 0 else text_of(context.leave),
            "acceleration": text_of(context.action),
        }
        for context in walk(file.speed.context_base().contexts)
    ]
    return {"name": file.name, "contexts": contexts}
