"""Does GenCL's stages. Each takes the agent so far and gives a better one, and depends on that and the seed alone."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np

from ...entities.cxbr.contexts import CONTEXT_CALLS, OTHERWISE, RULE_KINDS, SUB_CONTEXT, Habits, walk
from ...entities.cxbr.hierarchy import Hierarchy
from ...entities.doctrine import Doctrine
from ...entities.programs.expression import Expression, size_of
from ...entities.programs.interpreter import LANES
from ..closed_loop.course import Drive, usual_limit
from ..closed_loop.episodes import Episode, Lanes, pack
from ..closed_loop.rollout import score
from .checks import checks_for, failures, manner_in, stressed
from .draft import Draft
from .island import fitness
from .plan import Plan, Stage
from .polish import centred, pruned, with_best_habits
from .rule_search import MEMBERS, Candidate, RuleSearch
from .segmentation import Segments
from .simplify import as_condition, rounded, simplified

FIRST_HABITS = Habits(reaction_time=0.5, pedal_lag=0.4)
IDLE_RULES = {"action": (OTHERWISE, SUB_CONTEXT), "enter": (1.0,), "leave": (0.0,)}
# A rule that may as well stay idle is replaced only by one that leaves this share of its fitness.
WORTH_A_RULE = {"action": 0.9, "enter": 0.8, "leave": 0.8}
THRESHOLD_TEMPERATURE = 0.05  # of the loss: about what one wrong choice at a light adds to it
# A driver's speed drifts slowly for reasons that no sensor shows. Forgiving most of an error that persists keeps
# evolution from explaining that drift; constants, which are few, are then tuned with more of it counting.
DISCOUNT = 0.8
TUNE_DISCOUNT = 0.6
STRESSES = (1, 3, 10)  # how much more the checks count in each round of evolving or tuning, until all pass
SPEED_SHARES = (0.96, 1.0, 1.04)
OTHER_CHOICE = 6.0  # an episode with this many times the upper quartile's error is one in which the choices differed
COVERS_STEPS = 40_000  # a short log is covered from several starts, up to this many steps in all


@dataclass(frozen=True)
class State:
    """All that passes from one stage to the next, and so all that a checkpoint holds."""

    draft: Draft
    done: int = 0  # stages
    survivors: dict[str, list[Expression]] = field(default_factory=dict)  # by "context/rule", dealt to islands in turn
    notes: tuple[str, ...] = ()


class GenCL:
    def __init__(self, drives: Sequence[Drive], hierarchy: Hierarchy, seed: int, islands: int, effort: float) -> None:
        self._hierarchy, self._seed, self._islands = hierarchy, seed, islands
        habits = FIRST_HABITS.model_copy(update={"usual_limit": usual_limit(drives)})
        self.segments = Segments(drives, hierarchy, habits)
        self.plan = Plan(hierarchy, self.segments, effort)
        self._manner = manner_in(self.segments)
        self._doctrine = hierarchy.filled(Doctrine())
        if not any(context.doctrine == "stop" for context in self.plan.layers):
            habits = habits.model_copy(update={"reaction_time": 0.0})  # nothing would tune it
        self.first_state = State(Draft(self._doctrine, habits, frozenset(self.segments.absent)))

    def advance(self, state: State, pool: Executor) -> State:
        stage, random = self.plan.stages[state.done], np.random.default_rng((self._seed, state.done))
        if stage.work == "tune":
            state = replace(state, draft=self._tuned(state.draft, random))
        elif stage.work == "polish":
            state = self._polished(state, random)
        else:
            for stress in STRESSES:
                state = self._evolved(state, stage, stress, random, pool)
                if stage.work not in ("layer", "refine") or not self._failures(
                    state.draft, self._checks(stage.context)
                ):
                    break
        return replace(state, done=state.done + 1)

    def _lesson(self, draft: Draft, stage: Stage, random: np.random.Generator) -> tuple[Draft, list[Episode]]:
        """The agent as a stage sees it, and its episodes: as many for each context, however much of a log it has."""
        context = self._hierarchy.find(stage.context)
        if stage.work == "switch":
            # Each choice is met a little slower and faster too, which favours the rule with the widest margin.
            onsets = self.segments.onsets(context.name, 2 * LANES, random)
            return draft, [
                replace(one, start_speed=one.start_speed * share) for one in onsets for share in SPEED_SHARES
            ]
        # A layer's episodes end where a later layer would begin.
        later = self.plan.later_layers(context.name)
        later = [name for name in later if stage.work != "refine" or name in self.plan.unchecked]
        draft = draft.without(later)
        steps = self.segments.steps[context.name] // (3 if stage.work == "sketch" else 1)
        episodes = self.segments.episodes(context.name, later, 2 * LANES, random, steps)
        if context in self.plan.layers and "enter" in context.evolve:
            # Where the other contexts explain the driving alone, as at a yellow light that was run, it was not engaged.
            errors = _errors(draft.without([context.name]), episodes)
            episodes = _where(episodes, errors >= 0.15 * np.quantile(errors, 0.75))
            draft = draft.changed(context.name, enter=1.0, leave=0.0)
        if stage.work == "refine":
            episodes = self._with_same_choices(draft, episodes)
        checks = [] if stage.work == "sketch" else self._checks(context.name, committed=True)
        chosen = random.permutation(len(episodes))[: max(LANES - len(checks), LANES // 2)]
        return draft, [*checks, *(episodes[at] for at in chosen)]

    def _with_same_choices(self, draft: Draft, episodes: list[Episode]) -> list[Episode]:
        """Leaves out the episodes in which agent and driver chose differently, which are no lesson for an action."""
        if all(context.enter == 1.0 for context in walk(draft.base.contexts) if context.source == "evolved"):
            return episodes
        errors = _errors(draft, episodes)
        return _where(episodes, errors <= OTHER_CHOICE * np.quantile(errors, 0.75))

    def _checks(self, name: str, committed: bool = False) -> list[Episode]:
        inside = [context for context in walk((self._hierarchy.find(name),)) if context in self.plan.layers]
        return [
            check
            for context in inside
            for check in checks_for(context.doctrine, self._manner, committed and context.name == name)
        ]

    def _evolved(self, state: State, stage: Stage, stress: float, random: np.random.Generator, pool: Executor) -> State:
        """One rule, scored beside the best of every other population: cooperative co-evolution."""
        context, key = self._hierarchy.find(stage.context), f"{stage.context}/{stage.rule}"
        empty = {"enter": 1.0, "leave": 0.0} if stage.work == "sketch" else {}
        state = replace(state, draft=state.draft.changed(context.name, source="evolved", **empty))
        draft, episodes = self._lesson(state.draft, stage, random)
        terminals = context.evolve[stage.rule]
        scales = {name: 1.0 if name in CONTEXT_CALLS else self.segments.scale(context.name, name) for name in terminals}
        lanes = pack([stressed(one, stress) if one.check else one for one in episodes])
        lanes = lanes._replace(discount=DISCOUNT * (stage.rule == "action"))
        search = RuleSearch(
            draft, context.name, stage.rule, context.functions or self._hierarchy.functions, scales, lanes
        )
        if not search.has_effect:
            return state

        present = getattr(draft.base.find(context.name), stage.rule)
        present = OTHERWISE if present == SUB_CONTEXT and not context.contexts else present
        survivors = state.survivors.get(key, [])
        jobs = []
        for number, seed in enumerate(random.integers(2**63, size=self._islands).tolist()):
            founders = [present] * (stage.work != "sketch" and number == 0) + survivors[number :: self._islands]
            jobs.append(pool.submit(search.island(stage.search, founders, seed)))
        results = sorted((job.result() for job in jobs), key=lambda result: result[0].fitness)

        ranked = sorted((candidate for result in results for candidate in result), key=lambda one: one.fitness)
        if stage.work in ("switch", "refine") and present in IDLE_RULES[stage.rule]:
            idle = fitness(score(draft.program(), lanes)[0], size_of(present), stage.search.parsimony)
            ranked = sorted([Candidate(present, idle * WORTH_A_RULE[stage.rule]), *ranked], key=lambda one: one.fitness)
        checks = [episode for episode in episodes if episode.check] or self._checks(context.name)
        safe = (
            one for one in ranked if not self._failures(draft.changed(context.name, **{stage.rule: one.rule}), checks)
        )
        winner = simplified(next(safe, ranked[0]).rule)
        # The better half of the islands go on, each in two places.
        lines = results if stage.work == "sketch" else [results[number // 2] for number in range(self._islands)]
        survivors = [simplified(line[rank % len(line)].rule) for rank in range(MEMBERS - 1) for line in lines]
        draft = state.draft.changed(context.name, **{stage.rule: winner})
        return replace(state, draft=draft, survivors=state.survivors | {key: survivors})

    def _everything(self, draft: Draft, random: np.random.Generator, stress: float) -> Lanes:
        """Every sample of the logs, and every check."""
        steps = max(self.segments.steps[context.name] for context in self.plan.learned)
        covers = -(-COVERS_STEPS // self.segments.observations.shape[1])
        logged = [episode for _ in range(min(covers, 8)) for episode in self.segments.all_episodes(steps, random)]
        logged = self._with_same_choices(draft, logged)
        checks = [stressed(check, stress) for check in self._all_checks()]
        # The checks are repeated, so that they count as much here as they did in evolution.
        return pack([*logged, *checks * -(-len(logged) // (2 * LANES))])._replace(discount=TUNE_DISCOUNT)

    def _all_checks(self) -> list[Episode]:
        return [check for context in self.plan.layers for check in checks_for(context.doctrine, self._manner)]

    def _evolved_actions(self, draft: Draft) -> list[str]:
        evolved = [context.name for context in walk(draft.base.contexts) if context.source == "evolved"]
        return [name for name in evolved if "action" in self._hierarchy.find(name).evolve]

    def _failures(self, draft: Draft, checks: list[Episode]) -> list[str]:
        return failures(draft.without(self.plan.unchecked), checks)

    def _unless_less_safe(self, draft: Draft, changed: Draft) -> Draft:
        """A closer fit to the log is not worth failing a check."""
        return (
            changed
            if set(self._failures(changed, self._all_checks())) <= set(self._failures(draft, self._all_checks()))
            else draft
        )

    def _tuned(self, draft: Draft, random: np.random.Generator) -> Draft:
        for stress in STRESSES:
            tried = with_best_habits(draft, self._evolved_actions(draft), self._everything(draft, random, stress))
            draft = self._unless_less_safe(draft, self._readable(tried))
            if draft == self._readable(tried) and not self._failures(draft, self._all_checks()):
                break
        return draft

    def _polished(self, state: State, random: np.random.Generator) -> State:
        draft = state.draft
        for stage in [stage for stage in self.plan.stages if stage.work == "refine"]:
            name = stage.context
            seen, episodes = self._lesson(draft, stage, random)
            seen = pruned(seen, name, pack(episodes)._replace(discount=DISCOUNT), stage.search.parsimony)
            draft = self._unless_less_safe(draft, draft.changed(name, action=seen.base.find(name).action))
        draft = self._tuned(draft, random)
        for stage in dict.fromkeys(stage for stage in self.plan.stages if stage.work == "switch"):
            rule = as_condition(getattr(draft.base.find(stage.context), stage.rule))
            draft = draft.changed(stage.context, **{stage.rule: rule})
            lanes = pack([episode for _ in range(2) for episode in self._lesson(draft, stage, random)[1]])
            draft = self._unless_less_safe(
                draft, centred(draft, stage.context, stage.rule, lanes, THRESHOLD_TEMPERATURE)
            )
        return self._made_safe(replace(state, draft=self._unless_less_safe(draft, self._readable(draft))))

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
            if failed := self._failures(draft, self._checks(context.name)):
                stock = self._doctrine.find(context.name)
                draft = draft.changed(context.name, **{key: getattr(stock, key) for key in ("source", *RULE_KINDS)})
                cause = f"no evolved rule passed the check that it {failed[0]}"
                notes += (f"{context.name} falls back to doctrine: {cause}. More driving, or --effort, may help.",)
        return replace(state, draft=draft, notes=notes)


def _errors(draft: Draft, episodes: list[Episode]) -> np.ndarray:
    return np.square(score(draft.program(), pack(episodes))[1][: len(episodes)], dtype=float).sum(axis=1)


def _where(episodes: list[Episode], kept: np.ndarray) -> list[Episode]:
    return [episodes[at] for at in np.flatnonzero(kept)]
