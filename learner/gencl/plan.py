"""GenCL's order of work: actions layer by layer, then transitions, then each again among all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...entities.cxbr.contexts import RuleKind
from ...entities.cxbr.hierarchy import EmptyContext, Hierarchy
from ...protocol.observation import LIGHT_DISTANCE, LIGHT_STATE, RED, SPEED
from .island import Search
from .segmentation import Segments

LEAST_STEPS = 100  # a context that applies for less of the logs than this is not learned

# Each island's rollouts for a layer, by the context's doctrine: a rule that reads more has more to search through.
LAYER_ROLLOUTS = {"cruise": 4000, "turn": 12000, "stop": 12000, "follow": 22000, None: 6000}
SWITCH_ROLLOUTS = 1200
TUNING_ITERATIONS = 4

# The share by which each node raises the loss. A 15 km log holds about a hundred independent situations, so a term of
# four nodes has to explain about 4% more; it holds fewer choices still, and one more node can explain any of them away.
ACTION_PARSIMONY = 0.01
SWITCH_PARSIMONY = 0.02


@dataclass(frozen=True)
class Stage:
    work: Literal["layer", "switch", "refine", "tune", "polish"]
    context: str = ""
    rule: RuleKind = "action"
    search: Search = Search(500, 0, 0, 0, 0.0)  # noqa: RUF009  (the last two kinds of work only need a weight)

    def __str__(self) -> str:
        doing = {"layer": "evolving", "switch": "evolving transitions of", "refine": "refining", "tune": "tuning"}
        return f"{doing.get(self.work, 'pruning')} {self.context or 'the whole agent'}"


class Plan:
    """Which contexts the logs exercise, and the stages that learn them."""

    def __init__(self, hierarchy: Hierarchy, segments: Segments, effort: float) -> None:
        self._segments = segments
        evolving = [context for context in _bottom_up(hierarchy.contexts) if context.evolve]
        # Layers are learned from nothing. The others are parents or sub-contexts, which start by changing nothing.
        layers = [each for each in evolving if each.doctrine or (each in hierarchy.contexts and not each.contexts)]
        self.layers = [each for at, each in enumerate(layers) if self._is_exercised(each, layers[at + 1 :])]
        extras = [each for each in evolving if each not in layers and segments.applies[each.name].sum() >= LEAST_STEPS]
        self.learned = [context for context in evolving if context in (*self.layers, *extras)]

        def search(rollouts: float, random_share: float, patience_share: float, switch: bool = False) -> Search:
            whole, random, patience = (
                max(round(rollouts * effort * part), 1) for part in (1, random_share, patience_share)
            )
            iterations, parsimony = (0, SWITCH_PARSIMONY) if switch else (TUNING_ITERATIONS, ACTION_PARSIMONY)
            return Search(whole, random, patience, iterations, parsimony)

        def action_stage(work: Literal["layer", "refine"], context: EmptyContext) -> Stage:
            rollouts = LAYER_ROLLOUTS[context.doctrine]
            if work == "layer":
                return Stage(work, context.name, search=search(rollouts, 1 / 8, 1 / 3))
            shares = (0, 1 / 2) if context in self.layers else (1 / 16, 1 / 8)
            return Stage(work, context.name, search=search(rollouts / 2, *shares))

        switching = search(SWITCH_ROLLOUTS, 1 / 3, 1 / 4, switch=True)
        switches = [
            Stage("switch", each.name, kind, switching)
            for each in self.learned
            for kind in each.evolve
            if kind != "action"
        ]
        self.stages = [
            *(action_stage("layer", context) for context in self.layers if "action" in context.evolve),
            *switches,
            Stage("tune"),
            *(action_stage("refine", context) for context in self.learned if "action" in context.evolve),
            *switches,
            Stage("polish"),
        ][: None if self.learned else 0]

    def later_layers(self, name: str) -> list[str]:
        names = [context.name for context in self.layers]
        return names[names.index(name) + 1 :] if name in names else []

    def share_done(self, stages: int) -> float:
        rollouts = [stage.search.rollouts for stage in self.stages]
        return sum(rollouts[:stages]) / sum(rollouts)

    def _is_exercised(self, context: EmptyContext, later: list[EmptyContext]) -> bool:
        where = self._segments.applies[context.name] & self._segments.clear_of([each.name for each in later])
        seen = self._segments.observations[:, where]
        if context.doctrine == "stop":  # running every yellow light says nothing of how the driver stops
            return bool(((seen[SPEED] < 1) & (seen[LIGHT_STATE] == RED) & (seen[LIGHT_DISTANCE] < 60)).any())
        return (seen[SPEED] > 0.5).sum() >= LEAST_STEPS


def _bottom_up(contexts: tuple[EmptyContext, ...]) -> Iterator[EmptyContext]:
    """Each context after those that it may call: its sub-contexts, and the siblings that it interrupts."""
    for context in sorted(contexts, key=lambda sibling: sibling.beside):
        yield from _bottom_up(context.contexts)
        yield context
