"""Does GenCL's stages. Each takes the agent so far and gives a better one, and depends on that and the seed alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from ...entities.cxbr.contexts import CONTEXT_CALLS, OTHERWISE, RULE_KINDS, SUB_CONTEXT, Habits, walk
from ...entities.cxbr.hierarchy import Hierarchy
from ...entities.doctrine import Doctrine
from ...entities.programs.expression import Expression, size_of
from ..closed_loop.course import Drive, usual_limit
from ..closed_loop.rollout import score
from ..gpu import BROOD, survivors_on_gpu
from ..workers import Workers
from .draft import Draft
from .island import MEMBERS, fitness
from .lessons import Lesson, Lessons
from .plan import Plan, Stage
from .polish import centred, pruned, with_best_habits
from .rule_search import Candidate, Island, RuleSearch
from .segmentation import Segments
from .simplify import as_condition, rounded, simplified

Device = Literal["cpu", "cuda"]

FIRST_HABITS = Habits(reaction_time=0.5, pedal_lag=0.4)
IDLE_RULES = {"action": (OTHERWISE, SUB_CONTEXT), "enter": (1.0,), "leave": (0.0,)}
# A rule that may as well stay idle is replaced only by one that leaves this share of its fitness.
WORTH_A_RULE = {"action": 0.9, "enter": 0.8, "leave": 0.8}
THRESHOLD_TEMPERATURE = 0.05  # of the loss: about what one wrong choice at a light adds to it
STRESSES = (1, 3, 10)  # how much more the checks count in each round of evolving or tuning, until all pass


@dataclass(frozen=True)
class State:
    """All that passes from one stage to the next, and so all that a checkpoint holds."""

    draft: Draft
    done: int = 0  # stages
    survivors: dict[str, list[Expression]] = field(default_factory=dict)  # by "context/rule", dealt to islands in turn
    notes: tuple[str, ...] = ()


class GenCL:
    def __init__(
        self, drives: Sequence[Drive], hierarchy: Hierarchy, seed: int, islands: int, effort: float, device: Device
    ) -> None:
        self._hierarchy, self._seed, self._islands, self._device = hierarchy, seed, islands, device
        habits = FIRST_HABITS.model_copy(update={"usual_limit": usual_limit(drives)})
        self._segments = Segments(drives, hierarchy, habits)
        self.plan = Plan(hierarchy, self._segments, effort, BROOD if device == "cuda" else 1)
        self._lessons = Lessons(hierarchy, self._segments, self.plan)
        self._doctrine = hierarchy.filled(Doctrine())
        if not any(context.doctrine == "stop" for context in self.plan.layers):
            habits = habits.model_copy(update={"reaction_time": 0.0})  # nothing would tune it
        self.first_state = State(Draft(self._doctrine, habits, frozenset(self._segments.absent)))

    def advance(self, state: State, workers: Workers) -> State:
        stage, random = self.plan.stages[state.done], np.random.default_rng((self._seed, state.done))
        if stage.work == "tune":
            state = replace(state, draft=self._tuned(state.draft, random))
        elif stage.work == "polish":
            state = self._made_safe(replace(state, draft=self._polished(state.draft, random)))
        else:
            for stress in STRESSES if stage.work in ("layer", "refine") else STRESSES[:1]:
                state = self._evolved(state, stage, stress, random, workers)
                if not self._failures(state.draft, stage.context):
                    break
        return replace(state, done=state.done + 1)

    def _evolved(
        self, state: State, stage: Stage, stress: float, random: np.random.Generator, workers: Workers
    ) -> State:
        """One rule, scored beside the best of every other population: cooperative co-evolution."""
        context, key = self._hierarchy.find(stage.context), f"{stage.context}/{stage.rule}"
        empty = {"enter": 1.0, "leave": 0.0} if stage.work == "sketch" else {}
        draft = state.draft.changed(context.name, source="evolved", **empty)
        lesson = self._lessons.lesson(draft, stage, random, stress)
        if lesson is None:
            return state
        terminals, functions = context.evolve[stage.rule], context.functions or self._hierarchy.functions
        scales = {
            name: 1.0 if name in CONTEXT_CALLS else self._segments.scale(context.name, name) for name in terminals
        }
        search = RuleSearch(lesson.draft, context.name, stage.rule, functions, scales, lesson.lanes)
        if not search.has_effect:
            return state

        present = getattr(draft.base.find(context.name), stage.rule)
        present = OTHERWISE if present == SUB_CONTEXT and not context.contexts else present
        survivors, islands = state.survivors.get(key, []), []
        for number, seed in enumerate(random.integers(2**63, size=self._islands).tolist()):
            founders = [present] * (stage.work != "sketch" and number == 0) + survivors[number :: self._islands]
            islands.append(Island(stage.search, founders, seed))
        if self._device == "cuda":
            (results,) = workers.map(partial(survivors_on_gpu, search), [islands])
        else:
            results = workers.map(search.survivors, islands)
        results.sort(key=lambda result: result[0].fitness)

        winner = self._winner([candidate for result in results for candidate in result], present, stage, lesson)
        # After the sketch, only the better half of the islands go on, each in two places.
        lines = results if stage.work == "sketch" else [results[number // 2] for number in range(self._islands)]
        survivors = [line[rank % len(line)].rule for rank in range(MEMBERS - 1) for line in lines]
        draft = draft.changed(context.name, **{stage.rule: simplified(winner)})
        return replace(state, draft=draft, survivors=state.survivors | {key: survivors})

    def _winner(self, candidates: list[Candidate], present: Expression, stage: Stage, lesson: Lesson) -> Expression:
        """The fittest rule that passes the checks, or if none does, the fittest."""
        if stage.work in ("switch", "refine") and present in IDLE_RULES[stage.rule]:
            idle = fitness(score(lesson.draft.program(), lesson.lanes)[0], size_of(present), stage.search.parsimony)
            candidates = [Candidate(present, idle * WORTH_A_RULE[stage.rule]), *candidates]
        rules = [candidate.rule for candidate in sorted(candidates, key=lambda candidate: candidate.fitness)]
        for rule in rules:
            if not self._lessons.failures(lesson.draft.changed(stage.context, **{stage.rule: rule}), lesson.checks):
                return rule
        return rules[0]

    def _failures(self, draft: Draft, context: str | None = None) -> list[str]:
        return self._lessons.failures(draft, self._lessons.checks(context))

    def _unless_less_safe(self, draft: Draft, changed: Draft) -> Draft:
        """A closer fit to the log is not worth failing a check."""
        return changed if set(self._failures(changed)) <= set(self._failures(draft)) else draft

    def _tuned(self, draft: Draft, random: np.random.Generator) -> Draft:
        evolved = [context.name for context in walk(draft.base.contexts) if context.source == "evolved"]
        actions = [name for name in evolved if "action" in self._hierarchy.find(name).evolve]
        for stress in STRESSES:
            tried = self._readable(with_best_habits(draft, actions, self._lessons.everything(draft, random, stress)))
            draft = self._unless_less_safe(draft, tried)
            if not self._failures(tried):
                break
        return draft

    def _polished(self, draft: Draft, random: np.random.Generator) -> Draft:
        stages = [stage for stage in dict.fromkeys(self.plan.stages) if stage.work in ("refine", "switch")]
        stages = [stage for stage in stages if draft.base.find(stage.context).source == "evolved"]
        for stage in stages:
            if stage.work == "refine" and (lesson := self._lessons.lesson(draft, stage, random)):
                action = pruned(lesson.draft, stage.context, lesson.lanes, stage.search.parsimony)
                draft = self._unless_less_safe(draft, draft.changed(stage.context, action=action))
        draft = self._tuned(draft, random)
        for stage in stages:
            if stage.work == "switch" and (lesson := self._lessons.choices(draft, stage.context, random, covers=2)):
                rule = as_condition(getattr(draft.base.find(stage.context), stage.rule))
                draft = draft.changed(stage.context, **{stage.rule: rule})
                moved = centred(draft, stage.context, stage.rule, lesson.lanes, THRESHOLD_TEMPERATURE)
                draft = self._unless_less_safe(draft, moved)
        return self._unless_less_safe(draft, self._readable(draft))

    def _readable(self, draft: Draft) -> Draft:
        for context in self.plan.learned:
            rules = {kind: getattr(draft.base.find(context.name), kind) for kind in RULE_KINDS}
            rules["action"] = simplified(rules["action"])
            draft = draft.changed(context.name, **{kind: rounded(rule) for kind, rule in rules.items()})
        return draft

    def _made_safe(self, state: State) -> State:
        """A context that still fails a check goes back to doctrine."""
        draft, notes = state.draft, state.notes
        for context in self.plan.layers:
            if failed := self._failures(draft, context.name):
                stock = self._doctrine.find(context.name)
                draft = draft.changed(context.name, **{key: getattr(stock, key) for key in ("source", *RULE_KINDS)})
                cause = f"no evolved rule passed the check that it {failed[0]}"
                notes += (f"{context.name} falls back to doctrine: {cause}. More driving, or --effort, may help.",)
        return replace(state, draft=draft, notes=notes)
