"""Evolves one rule of one context on several islands, with the rest of the agent held as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...entities.cxbr.contexts import CONTEXT_CALLS, RuleKind
from ...entities.programs.assembler import HOLE
from ...entities.programs.expression import Expression, nodes
from ...entities.programs.registry import OPERATIONS, opcode
from ..closed_loop.episodes import Lanes
from ..closed_loop.rollout import code_of, lanes_for
from .draft import Draft
from .island import MEMBERS, Population, Search, evolve, new_population, new_rules, new_trials
from .simplify import simplified
from .trees import CONSTANT, MAX_NODES, Grammar

JOINS = {"min": 2, "max": 2, "add": 2, "subtract": 1}


@dataclass(frozen=True)
class Candidate:
    rule: Expression
    fitness: float


class Island(NamedTuple):
    search: Search
    founders: Sequence[Expression]
    seed: int


class RuleSearch:
    def __init__(
        self,
        draft: Draft,
        context: str,
        kind: RuleKind,
        functions: Sequence[str],
        scales: dict[str, float],
        lanes: Lanes,
    ) -> None:
        """`scales` holds the terminals, each with its typical size."""
        self.given = draft, context, kind, functions, scales, lanes
        scales = dict(sorted(scales.items(), key=lambda terminal: terminal[0] in CONTEXT_CALLS))
        program = draft.changed(context, **{kind: (HOLE, *scales)}).program()
        functions = list(dict.fromkeys(("add", "multiply", *functions)))
        self.has_effect = program.hole_at >= 0
        self._names = ["", *functions, *scales]
        self.code, self.lanes = code_of(program), lanes_for(program, lanes)
        result_row, *terminal_rows = program.hole_rows or (0,)
        self.grammar = Grammar(
            arity=np.array([0, *(len(OPERATIONS[name].operands) for name in functions), *(0 for _ in scales)]),
            word=np.array([0, *map(opcode, functions), *terminal_rows]),
            scale=np.array([*np.ones(1 + len(functions)), *scales.values()]),
            first_terminal=1 + len(functions),
            first_call=sum(name not in CONTEXT_CALLS for name in self._names),
            joins=np.array([JOINS.get(name, 0) for name in self._names]),
            copy_opcode=opcode("copy"),
            hole_at=program.hole_at,
            result_row=result_row,
            needed_for=program.needed_for,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Opcodes and the interpreter's address are this process's own, so another assembles the program anew.
        return type(self), self.given

    def survivors(self, island: Island) -> list[Candidate]:
        """Evolve one island, on any thread or process. The best comes first."""
        population, size = self.founded(island), island.search.brood
        brood, trials = new_rules(size), new_trials(size, self.code)
        evolve(self.code, self.grammar, self.lanes, island.search, population, brood, trials)
        return self.ranked(population)

    def rescored(self, island: Island, rules: Sequence[Expression]) -> list[Candidate]:
        """Some rules as they are, ranked as an island would."""
        return self.survivors(Island(Search(0, 0, 0, 0, island.search.parsimony), rules, island.seed))

    def founded(self, island: Island) -> Population:
        # Simplifying may bring in `subtract` or `square`, which a user's hierarchy need not have.
        forms = [short if self._can_hold(short := simplified(rule)) else rule for rule in island.founders]
        rules = [rule for rule in forms if self._can_hold(rule)][:MEMBERS]
        founders = new_rules(len(rules))
        for number, rule in enumerate(rules):
            tree = [self._node(node) for node in nodes(rule)]
            founders.trees[number, : len(tree)], founders.sizes[number] = tree, len(tree)
        return new_population(founders, island.seed)

    def ranked(self, population: Population) -> list[Candidate]:
        trees, sizes, _ = population.members
        return [
            Candidate(self.expression(trees[member, : sizes[member]]), float(population.fitnesses[member]))
            for member in np.argsort(population.fitnesses, kind="stable")
            if sizes[member]
        ]

    def expression(self, tree: np.ndarray) -> Expression:
        return self._expression(iter(tree.tolist()))

    def _can_hold(self, rule: Expression) -> bool:
        names = [node[0] if isinstance(node, tuple) else node for node in nodes(rule)]
        return len(names) <= MAX_NODES and all(name in self._names for name in names if isinstance(name, str))

    def _node(self, node: Expression) -> tuple[int, float]:
        if isinstance(node, tuple | str):
            return self._names.index(node if isinstance(node, str) else node[0]), 0.0
        return CONSTANT, node

    def _expression(self, prefix: Iterator[tuple[int, float]]) -> Expression:
        code, value = next(prefix)
        if code == CONSTANT:
            return value
        operands = [self._expression(prefix) for _ in range(self.grammar.arity[code])]
        return (self._names[code], *operands) if operands else self._names[code]
