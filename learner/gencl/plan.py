"""GenCL's order of work: actions layer by layer, then transitions, then each again among all the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ...entities.cxbr.contexts import RuleKind
from ...entities.cxbr.hierarchy import EmptyContext, Hierarchy
from ...protocol.observation import LIGHT_DISTANCE, LIGHT_STATE, RED, SPEED
from ..road.stops import ROLLING
from .island import MEMBERS, Search
from .segmentation import Segments

LEAST_STEPS = 100  # a context that applies for less of the logs than this is not learned
TUNING_ITERATIONS = 4
SKETCH_SHORTENING = 3

Work = Literal["sketch", "layer", "switch", "tune", "refine", "polish"]


class _Budget(NamedTuple):
    rollouts: float  # of each island
    parsimony: float  # the share by which each node raises the loss


# By a context's doctrine. A 15 km log holds about a hundred independent situations, so a term of four nodes has to
# explain about 5% more. Of choices it holds far fewer, and one more node can explain any of them away.
_ACTIONS = {
    "cruise": _Budget(900, 0.012),
    "turn": _Budget(3150, 0.012),
    "stop": _Budget(3150, 0.012),
    "follow": _Budget(6000, 0.018),
    None: _Budget(1350, 0.012),
}
_SWITCH = _Budget(540, 0.08)


@dataclass(frozen=True)
class Stage:
    work: Work
    context: str = ""
    rule: RuleKind = "action"
    search: Search = Search(0, 0, 0, 0, 0.0)  # noqa: RUF009  (it is a tuple)
    shortening: int = 1  # its episodes are this many times shorter than the context's, too short for the checks

    def __str__(self) -> str:
        doing = {"sketch": "sketching", "layer": "evolving", "switch": "evolving transitions of", "refine": "refining"}
        return f"{doing[self.work]} {self.context}" if self.context else "tuning the whole agent"

    @property
    def cost(self) -> float:
        """In rollouts of whole episodes."""
        return self.search.rollouts / self.shortening


class Plan:
    """Which contexts the logs exercise, and the stages that learn them."""

    def __init__(self, hierarchy: Hierarchy, segments: Segments, effort: float, brood: int) -> None:
        # A brood that outnumbers its parents needs more work for enough generations.
        self._segments, self._effort, self._brood = segments, effort * max(brood / MEMBERS, 1), brood
        evolving = [context for context in _bottom_up(hierarchy.contexts) if context.evolve]
        # Layers are learned from nothing. The others are parents or sub-contexts, which start by changing nothing.
        layers = [each for each in evolving if each.doctrine or (each in hierarchy.contexts and not each.contexts)]
        self.layers = [each for at, each in enumerate(layers) if self._is_exercised(each, layers[at + 1 :])]
        # A user's own layer may rightly break what the checks expect, so the others are checked without it.
        self.unchecked = [context.name for context in self.layers if not context.doctrine]
        extras = [each for each in evolving if each not in layers and segments.applies[each.name].sum() >= LEAST_STEPS]
        self.learned = [context for context in evolving if context in (*self.layers, *extras)]

        switching = self._search(_SWITCH, random_share=1 / 3, patience_share=1 / 4)._replace(tuning_iterations=0)
        switches = [
            Stage("switch", context.name, kind, switching)
            for context in self.learned
            for kind in context.evolve
            if kind != "action"
        ]
        self.stages = [
            *(stage for context in self.layers if "action" in context.evolve for stage in self._layer(context)),
            *switches,
            Stage("tune"),
            *(self._refinement(context) for context in self.learned if "action" in context.evolve),
            *switches,
            Stage("polish"),
        ]

    def later_layers(self, name: str) -> list[str]:
        names = [context.name for context in self.layers]
        return names[names.index(name) + 1 :] if name in names else []

    def share_done(self, stages: int) -> float:
        costs = [stage.cost for stage in self.stages]
        return 0.95 * sum(costs[:stages]) / max(sum(costs), 1)

    def _search(self, budget: _Budget, random_share: float, patience_share: float) -> Search:
        shares = 1, random_share, patience_share
        whole, random, patience = (max(round(budget.rollouts * self._effort * share), 1) for share in shares)
        return Search(whole, random, patience, TUNING_ITERATIONS, budget.parsimony, self._brood)

    def _layer(self, context: EmptyContext) -> tuple[Stage, Stage]:
        """A sketch tries many small rules on short episodes, so that the large ones grow from a sound core."""
        budget = _ACTIONS[context.doctrine]
        shortening = 1 if context.doctrine == "follow" else SKETCH_SHORTENING  # a few seconds say little of a gap
        sketch = self._search(_Budget(shortening * budget.rollouts, 2.5 * budget.parsimony), 1 / 6, 1 / 3)
        whole = self._search(_Budget(budget.rollouts, 1.25 * budget.parsimony), 0, 1 / 2)
        sketching = Stage("sketch", context.name, search=sketch, shortening=shortening)
        return sketching, Stage("layer", context.name, search=whole)

    def _refinement(self, context: EmptyContext) -> Stage:
        shares = (0, 1 / 2) if context in self.layers else (1 / 8, 1 / 5)
        return Stage("refine", context.name, search=self._search(_ACTIONS[context.doctrine], *shares))

    def _is_exercised(self, context: EmptyContext, later: list[EmptyContext]) -> bool:
        where = self._segments.applies[context.name] & self._segments.clear_of([each.name for each in later])
        seen = self._segments.observations[:, where]
        if context.doctrine == "stop":  # running every yellow light says nothing of how the driver stops
            return bool(((seen[SPEED] < ROLLING) & (seen[LIGHT_STATE] == RED) & (seen[LIGHT_DISTANCE] < 60)).any())
        return (seen[SPEED] > 0.5).sum() >= LEAST_STEPS


def _bottom_up(contexts: tuple[EmptyContext, ...]) -> Iterator[EmptyContext]:
    """Each context after those that it may call: its sub-contexts, and the siblings that it interrupts."""
    for context in sorted(contexts, key=lambda sibling: sibling.beside):
        yield from _bottom_up(context.contexts)
        yield context
