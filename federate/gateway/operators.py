"""Outside entities that are named as operators, whose driving is recorded and learned from."""

from collections import Counter

import numpy as np

from ...entities.traffic.operated.shadows import Shadows
from ...protocol.dis.ids import id_text, parse_pattern
from ...protocol.messages import Operator
from ...protocol.records import PARKED
from ...scenarios import Scenario


class OutsideOperators:
    def __init__(self, scenario: Scenario, named: dict[str, str]) -> None:
        """`named` gives DIS numbers or a marking for each driver."""
        self._named = named
        self._shadows = Shadows(scenario, len(named))
        self._entities = {name: parse_pattern(text)[0] for name, text in named.items() if text.count(":") == 2}
        self._marked = {name: text.encode().lower() for name, text in named.items() if name not in self._entities}
        self._sequences: Counter[int] = Counter()

    @property
    def operators(self) -> tuple[Operator, ...]:
        return tuple(Operator(name=name, entity=entity, scripted=False) for name, entity in self._entities.items())

    def observe(self, outside: np.ndarray, frozen: np.ndarray, others: np.ndarray, step: int) -> np.ndarray:
        """Observations for the operators that are present and can drive. `frozen` holds ids."""
        for name, marking in self._marked.items():
            if self._entities.get(name, 0) not in outside["id"]:  # some simulators renumber entities for each run
                matches = outside["id"][np.strings.lower(np.strings.strip(outside["marking"])) == marking]
                if len(matches):
                    self._entities[name] = int(matches[0])
        drives = np.isin(outside["id"], list(self._entities.values()))
        drives &= (outside["flags"] & PARKED == 0) & ~np.isin(outside["id"], frozen)
        observations = self._shadows.observe(outside[drives], np.concatenate([others, outside[~drives]]), step)
        entities = observations["id"].tolist()
        observations["sequence"] = [self._sequences[entity] for entity in entities]
        self._sequences.update(entities)
        return observations

    def notes(self) -> list[str]:
        return [
            f"operator {name} is {id_text(self._entities[name])}, with {count:,} observations"
            if (count := self._sequences[self._entities.get(name, 0)])
            else f"operator {name} has not driven yet: waiting for {text!r}"
            for name, text in self._named.items()
        ]
