"""What follows evolution: tuning all constants together, settling thresholds, and cutting dead code."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...entities.cxbr.contexts import RuleKind
from ...entities.programs.expression import Expression, size_of, substitute, with_leaves
from ..closed_loop.episodes import Lanes
from ..closed_loop.rollout import code_of, score
from ..closed_loop.tuning import tune_constants
from .draft import Draft
from .island import LOSS_FLOOR, fitness
from .simplify import simplified

HABIT_CHOICES = {
    "reaction_time": np.arange(0, 16) / 10,
    "pedal_lag": np.array([0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.1, 1.5, 2]),
}
THRESHOLD_RANGE = np.linspace(0.5, 1.5, 81)  # shares of a switching rule's constant that are tried


def _with_parameters(rule: Expression, prefix: str, parameters: dict[str, float]) -> Expression:
    """The rule with a name for each constant, which is added to `parameters`."""

    def name(leaf: float | str) -> str:
        if isinstance(leaf, str):
            return leaf
        parameters[key := f"{prefix}#{len(parameters)}"] = leaf
        return key

    return with_leaves(rule, name)


def tuned(draft: Draft, contexts: Sequence[str], lanes: Lanes, iterations: int = 12) -> tuple[Draft, float]:
    """The draft with the constants of those contexts' actions tuned together, and its loss."""
    parameters: dict[str, float] = {}
    rules = {name: _with_parameters(draft.base.find(name).action, name, parameters) for name in contexts}
    named = draft
    for name, rule in rules.items():
        named = named.changed(name, action=rule)
    program = named.program(parameters)
    used = [key for key in parameters if key in program.parameters]
    rows = np.array([program.first_constant_row + program.parameters[key] for key in used], np.int64)
    values = np.array([parameters[key] for key in used], np.float32)
    loss = tune_constants(code_of(program), lanes, rows, values, iterations)
    parameters |= dict(zip(used, values.tolist(), strict=True))
    for name, rule in rules.items():
        draft = draft.changed(name, action=substitute(rule, dict(parameters)))
    return draft, loss


def with_best_habits(draft: Draft, contexts: Sequence[str], lanes: Lanes) -> Draft:
    """Walks each habit's choices while the loss falls, tuning the constants anew for each."""
    draft, loss = tuned(draft, contexts, lanes)
    for habit, choices in HABIT_CHOICES.items():
        if habit not in draft.program().parameters:
            continue
        start = int(np.abs(choices - getattr(draft.habits, habit)).argmin())
        for direction in (choices[start + 1 :], choices[:start][::-1]):
            misses = 0
            for value in direction.tolist():
                if misses == 2:
                    break
                trial, trial_loss = tuned(draft.with_habits(**{habit: value}), contexts, lanes, 4)
                misses = 0 if trial_loss < loss else misses + 1
                if trial_loss < loss:
                    draft, loss = trial, trial_loss
    return draft


def centred(draft: Draft, context: str, kind: RuleKind, lanes: Lanes, temperature: float) -> Draft:
    """Move a switching rule's threshold to the middle of the range that the log allows.

    Between two logged choices every threshold scores alike, so evolution leaves it anywhere. This takes the mean of
    all thresholds, each weighted by how well it does; `temperature` is the share of the loss that makes one
    much less likely.
    """
    parameters: dict[str, float] = {}
    rule = _with_parameters(getattr(draft.base.find(context), kind), context, parameters)
    program = draft.changed(context, **{kind: rule}).program(parameters)
    for key in [key for key in parameters if key in program.parameters][:1]:
        losses = np.zeros(len(THRESHOLD_RANGE))
        for at, share in enumerate(THRESHOLD_RANGE):
            program.constants[program.parameters[key]] = parameters[key] * share
            losses[at] = score(program, lanes)[0]
        weights = 1 / (1 + (losses - losses.min()) / (8 * temperature * (losses.min() + LOSS_FLOOR)))
        for _ in range(3):  # to the eighth power: near enough an exponential, and the same on every machine
            weights *= weights
        parameters[key] *= float((weights * THRESHOLD_RANGE).sum() / weights.sum())
    return draft.changed(context, **{kind: substitute(rule, dict(parameters))})


def _smaller(rule: Expression) -> Iterator[Expression]:
    """Each rule that has one function replaced by one of its operands."""
    if isinstance(rule, tuple):
        yield from rule[1:]
        for at in range(1, len(rule)):
            for operand in _smaller(rule[at]):
                yield (rule[0], *rule[1:at], operand, *rule[at + 1 :])


def pruned(draft: Draft, context: str, lanes: Lanes, parsimony: float) -> Expression:
    """A context's action, less whatever does not pay for its size."""
    draft, loss = tuned(draft, [context], lanes)
    while True:
        rule = simplified(draft.base.find(context).action)
        best = fitness(loss, size_of(rule), parsimony)
        shorter = [each for each in dict.fromkeys(map(simplified, _smaller(rule))) if size_of(each) < size_of(rule)]
        for smaller in sorted(shorter, key=size_of):
            trial, trial_loss = tuned(draft.changed(context, action=smaller), [context], lanes, 3)
            if fitness(trial_loss, size_of(smaller), parsimony) < best:
                draft, loss = trial, trial_loss
                break
        else:
            return rule
