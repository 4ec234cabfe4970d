"""The closed-loop kernel beside Operon in its easiest case, batched and open loop, on one core.

The programs are those that real `learn` runs evaluate: in each stage, every island's best rule, inside the agent as
that stage has it. Only the nodes of evolved rules count, once they are simplified, and only if the acceleration
depends on them. Sensors, doctrine, switching contexts, dynamics and scoring all cost safsim time and count for nothing.
Operon gets the same rules with their inputs ready, at whichever batch size suits it best.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from harness import Row, best_seconds, peer
from inputs.drivers import city_log, following_log
from safsim.entities.cxbr.contexts import RULE_KINDS, walk
from safsim.entities.programs.assembler import HOLE
from safsim.entities.programs.expression import Expression, names_in, size_of
from safsim.entities.programs.interpreter import assembly
from safsim.entities.programs.rows import LANES, new_rows
from safsim.learner.closed_loop.episodes import COMPARE_EVERY, Lanes
from safsim.learner.closed_loop.rollout import Code, code_of, lanes_for, new_machine, residual_rows, rollout
from safsim.learner.gencl.draft import Draft
from safsim.learner.gencl.rule_search import RuleSearch
from safsim.learner.gencl.simplify import simplified
from safsim.learner.learning import Learner, Material, Observer, Settings
from safsim.learner.logs.read import only_driver, tracks_by_driver
from safsim.learner.workers import CORES, Threads

ROLLOUTS = 10
OPERON_BATCHES = (16_384, 65_536, 262_144)  # rows
OPERON_TREES = 300  # at least, in one call, since each call starts a thread
# pyoperon 0.6 has the names of min and max the wrong way round, which makes no difference to their cost.
OPERON_NAMES = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "min": "Fmax", "max": "Fmin"}
OPERON_NAMES |= {"square": "Square", "sqrt": "Sqrt", "less": "Sub"}


class Sample(NamedTuple):
    draft: Draft
    lanes: Lanes
    rules: list[Expression]  # the live, evolved ones


class Sampler(Threads):
    """Keeps the best rule of each island that a learner runs."""

    def __init__(self) -> None:
        super().__init__(CORES)
        self.samples: list[Sample] = []

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
        results = super().map(function, jobs)
        if isinstance(search := getattr(function, "__self__", None), RuleSearch):
            draft, context, kind, _, _, lanes = search.given
            for best, *_ in results:
                whole = draft.changed(context, **{kind: simplified(best.rule)})
                if rules := live_rules(whole):
                    self.samples.append(Sample(whole, lanes_for(whole.program(), lanes), rules))
        return results


def live_rules(draft: Draft) -> list[Expression]:
    return [
        simplified(rule)
        for context in walk(draft.base.contexts)
        for kind in RULE_KINDS
        if context.source == "evolved" and isinstance(rule := getattr(context, kind), tuple)
        if draft.changed(context.name, **{kind: (HOLE,)}).program().hole_at >= 0
    ]


def samples_from(log: Path) -> list[Sample]:
    with Sampler() as sampler:
        material = Material.of(only_driver(tracks_by_driver([log]), [log]), [log])
        Learner(Settings(), None, sampler, Observer()).learn(material)
    return sampler.samples


@numba.njit
def roll_out(code: Code, lanes: Lanes) -> None:
    machine, residuals = new_machine(code, 0, lanes.lights.shape[1]), new_rows(residual_rows(lanes))
    for _ in range(ROLLOUTS):
        rollout(machine, code.instructions, lanes, residuals, np.inf)


def our_seconds_a_row(sample: Sample) -> float:
    code, (blocks, comparisons) = code_of(sample.draft.program()), sample.lanes.targets.shape[:2]
    (seconds,) = best_seconds(lambda: roll_out(code, sample.lanes))
    return seconds / (ROLLOUTS * blocks * LANES * comparisons * COMPARE_EVERY)


def operon_seconds_a_row(rules: list[Expression]) -> float:
    """For all the rules together, in one call that writes into an array which is ready."""
    import pyoperon

    def postfix(node: Expression) -> list[Any]:
        if isinstance(node, tuple):
            operands = [each for operand in node[:0:-1] for each in postfix(operand)]
            return [*operands, pyoperon.Node(getattr(pyoperon.NodeType, OPERON_NAMES[node[0]]))]
        if isinstance(node, str):
            variable = pyoperon.Node.Variable(1.0)
            variable.HashValue = next(each.Hash for each in dataset.Variables if each.Index == inputs.index(node))
            return [variable]
        return [pyoperon.Node.Constant(node)]

    inputs = sorted({name for rule in rules for name in names_in(rule)})
    columns = np.asfortranarray(np.random.default_rng(0).random((max(OPERON_BATCHES), len(inputs)), np.float32) + 1)
    dataset = pyoperon.Dataset(columns)
    trees = [pyoperon.Tree(postfix(rule)).UpdateNodes() for rule in rules]
    repeats = -(-OPERON_TREES // len(trees))
    results = np.ones(repeats * len(trees) * max(OPERON_BATCHES), np.float32)

    def evaluate(rows: int) -> None:
        pyoperon.EvaluateTrees(trees * repeats, dataset, pyoperon.Range(0, rows), results, 1)

    seconds = best_seconds(*(partial(evaluate, rows) for rows in OPERON_BATCHES))
    return min(np.array(seconds) / OPERON_BATCHES) / repeats


def beside_operon(samples: list[Sample], input: str) -> Row:
    rules = [rule for sample in samples for rule in sample.rules]
    nodes = sum(map(size_of, rules))
    ours = nodes / sum(map(our_seconds_a_row, samples))
    theirs = peer(lambda: nodes / operon_seconds_a_row(rules))
    instructions = np.mean([len(sample.draft.program().code) for sample in samples])
    note = f"{len(samples)} programs of {nodes / len(samples):.0f} counted nodes and {instructions:.0f} instructions"
    beside = "Operon, batched, open loop"
    return Row("evolution kernel", "Python", input, ours, "nodes/s", beside, theirs, least_ratio=2, note=note)


def on_learned_programs() -> Iterator[Row]:
    yield beside_operon(samples_from(city_log("city.csv", seed=11)), "from a 15 km city log")
    yield beside_operon(samples_from(following_log("following.csv", seed=11)), "from a following log")


def vector_width() -> Iterator[Row]:
    registers = re.findall(r"\bv?(?:add|sub|mul|div|min|max|sqrt)ps\b.*%([xyz])mm", assembly())
    bits = [{"x": 128, "y": 256, "z": 512}[register] for register in registers]
    yield Row("the interpreter's packed arithmetic", "Python", f"{len(bits)} instructions", min(bits), "bits at least")


CASES = (on_learned_programs, vector_width)
