"""What each stage of GenCL is scored on: which episodes of the logs, and which checks outside them."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...entities.cxbr.contexts import walk
from ...entities.cxbr.hierarchy import Hierarchy
from ...entities.programs.rows import LANES
from ..closed_loop.episodes import Episode, Lanes, pack
from ..closed_loop.rollout import score
from .checks import Checks, checks_for, manner_in, stressed
from .draft import Draft
from .plan import Plan, Stage
from .segmentation import Segments

# A driver's speed drifts slowly for reasons that no sensor shows. Forgiving most of an error that persists keeps
# evolution from explaining that drift; constants, which are few, are then tuned with more of it counting.
DISCOUNT = 0.8
TUNE_DISCOUNT = 0.6
SPEED_SHARES = (0.96, 1.0, 1.04)  # each choice is met at these, which favours the rule with the widest margin
COVERS_STEPS = 40_000  # a short log is covered from several starts, up to about this many steps in all
MOST_COVERS = 8

# Shares of the upper quartile of the episodes' errors.
EXPLAINED = 0.15  # with less, the other contexts explain the episode alone, as at a yellow light that was run
OTHER_CHOICE = 6.0  # with more, agent and driver chose differently


class Lesson(NamedTuple):
    draft: Draft  # the agent as the stage sees it
    lanes: Lanes
    checks: Checks  # that the winner must pass


class Lessons:
    def __init__(self, hierarchy: Hierarchy, segments: Segments, plan: Plan) -> None:
        self._hierarchy, self._segments, self._plan = hierarchy, segments, plan
        self._manner = manner_in(segments)
        self.checks = functools.cache(self._checks)

    def lesson(self, draft: Draft, stage: Stage, random: np.random.Generator, stress: float = 1) -> Lesson | None:
        """None if the context applies only for moments too short to make an episode."""
        if stage.work == "switch":
            return self.choices(draft, stage.context, random)
        context, plan = self._hierarchy.find(stage.context), self._plan
        # A layer's episodes end where a later layer would begin.
        later = [name for name in plan.later_layers(context.name) if stage.work != "refine" or name in plan.unchecked]
        draft = draft.without(later)
        steps = self._segments.steps[context.name] // stage.shortening
        episodes = self._segments.episodes(context.name, later, 2 * LANES, random, steps)
        if not episodes:
            return None
        if context in plan.layers and "enter" in context.evolve:
            errors = _relative_errors(draft.without([context.name]), episodes)
            episodes = _where(episodes, errors >= EXPLAINED)
            draft = draft.changed(context.name, enter=1.0, leave=0.0)
        if stage.work == "refine":
            episodes = _with_same_choices(draft, episodes)
        to_pass = self.checks(context.name, committed=stage.shortening == 1)
        checks = to_pass.episodes if stage.shortening == 1 else []
        # As many for each context, however much of the logs it has.
        chosen = random.permutation(len(episodes))[: max(LANES - len(checks), LANES // 2)]
        lanes = pack([*(stressed(check, stress) for check in checks), *(episodes[at] for at in chosen)])
        return Lesson(draft, lanes._replace(discount=DISCOUNT), to_pass)

    def choices(self, draft: Draft, context: str, random: np.random.Generator, covers: int = 1) -> Lesson | None:
        """The moments at which the driver could have engaged a context."""
        onsets = [onset for _ in range(covers) for onset in self._segments.onsets(context, 2 * LANES, random)]
        episodes = [replace(onset, start_speed=onset.start_speed * share) for onset in onsets for share in SPEED_SHARES]
        return Lesson(draft, pack(episodes), self.checks(context)) if episodes else None

    def everything(self, draft: Draft, random: np.random.Generator, stress: float) -> Lanes:
        """Every sample of the logs, and every check."""
        segments = self._segments
        steps = max(segments.steps[context.name] for context in self._plan.learned)
        covers = min(-(-COVERS_STEPS // segments.observations.shape[1]), MOST_COVERS)
        logged = _with_same_choices(draft, [one for _ in range(covers) for one in segments.all_episodes(steps, random)])
        # The checks are repeated, so that they count about as much here as they did in evolution.
        checks = [stressed(check, stress) for check in self.checks().episodes] * -(-len(logged) // (2 * LANES))
        return pack([*logged, *checks])._replace(discount=TUNE_DISCOUNT)

    def _checks(self, name: str | None = None, committed: bool = False) -> Checks:
        """Those of the layers in one context, or of all."""
        inside = walk((self._hierarchy.find(name),) if name else self._hierarchy.contexts)
        layers = [context for context in inside if context in self._plan.layers]
        of_each = [checks_for(each.doctrine, self._manner, committed and each.name == name) for each in layers]
        return Checks([check for checks in of_each for check in checks])

    def failures(self, draft: Draft, checks: Checks) -> list[str]:
        return checks.failed_by(draft.without(self._plan.unchecked))


def _with_same_choices(draft: Draft, episodes: list[Episode]) -> list[Episode]:
    """Leaves out the episodes in which agent and driver chose differently, which are no lesson for an action."""
    if all(context.enter == 1.0 for context in walk(draft.base.contexts) if context.source == "evolved"):
        return episodes
    return _where(episodes, _relative_errors(draft, episodes) <= OTHER_CHOICE)


def _relative_errors(draft: Draft, episodes: list[Episode]) -> np.ndarray:
    errors = np.square(score(draft.program(), pack(episodes))[1][: len(episodes)], dtype=float).sum(axis=1) + 1e-9
    return errors / np.quantile(errors, 0.75)


def _where(episodes: list[Episode], kept: np.ndarray) -> list[Episode]:
    return [episodes[at] for at in np.flatnonzero(kept)]
