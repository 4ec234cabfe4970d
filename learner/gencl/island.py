"""One island: a small steady-state population of rules, each tuned and scored in closed loop.

It breeds a brood, has each of the brood assessed, and admits those that beat a member. On a processor a brood is one
rule, so that each builds on the last; a GPU assesses many at once.
"""

from typing import NamedTuple

import numpy as np

from ...entities.programs.interpreter import INSTRUCTION_WORDS, WORD
from ...protocol.jit import in_place, inner, kernel, scalar
from ..closed_loop.episodes import Lanes
from ..closed_loop.rollout import Code, Machine, new_machine
from ..closed_loop.tuning import Goal, Workspace, new_workspace, tune
from .splicing import SPARE_ROWS, set_constants, splice
from .trees import BUFFER_NODES, MAX_NODES, NODE, Grammar, below, copy_nodes, random_rule, vary

MEMBERS = 16
LOSS_FLOOR = 0.01  # (m/s)^2: below this, a smaller rule matters more than a better fit
HOPELESS = 12.0  # an offspring that starts this many times worse than the worst member is not tuned
PROGRESS = 0.997  # the share of the best fitness that counts as an improvement
SAME_FITNESS = 0.001  # rules whose losses are this close are taken for the same rule

# The places of a population's `tally`.
FOUNDERS_TRIED, ROLLOUTS, PROGRESS_AT, BEST_FITNESS = range(4)


class Search(NamedTuple):
    rollouts: int  # the work budget
    random_rollouts: int  # the part of it that is first spent on random rules
    patience: int  # rollouts without progress, after which the island stops
    tuning_iterations: int  # 0 for rules that switch, whose constants have no slope and are left to mutation
    parsimony: float  # the share by which each node raises the loss
    brood: int = 1


class Rules(NamedTuple):
    trees: np.ndarray  # [n, BUFFER_NODES]
    sizes: np.ndarray
    losses: np.ndarray  # infinite for an empty place


class Population(NamedTuple):
    founders: Rules
    members: Rules
    fitnesses: np.ndarray  # the members'
    tally: np.ndarray
    random: np.ndarray  # the generator's state


class Trials(NamedTuple):
    """A brood as programs, which is all that assessing it needs."""

    code: np.ndarray  # [n, instructions, INSTRUCTION_WORDS]
    lengths: np.ndarray  # of the code; 0 where no rule was bred
    constants: np.ndarray  # how many each has
    values: np.ndarray  # [n, MAX_NODES]: those constants
    to_beat: np.ndarray  # the loss that would win a place
    rollouts: np.ndarray  # that assessing took


def new_rules(count: int) -> Rules:
    return Rules(np.zeros((count, BUFFER_NODES), NODE), np.zeros(count, np.int64), np.full(count, np.inf))


def new_population(founders: Rules, seed: int) -> Population:
    tally = np.array([0, 0, 0, np.inf])
    return Population(founders, new_rules(MEMBERS), np.full(MEMBERS, np.inf), tally, np.array([seed], np.uint64))


def new_trials(count: int, template: Code) -> Trials:
    code = np.zeros((count, len(template.instructions) + MAX_NODES, INSTRUCTION_WORDS), WORD)
    lengths, constants, rollouts = np.zeros((3, count), np.int64)
    return Trials(code, lengths, constants, np.zeros((count, MAX_NODES), np.float32), np.zeros(count), rollouts)


@scalar
def fitness(loss: float, size: int, parsimony: float) -> float:
    """Lower is better."""
    return (loss + LOSS_FLOOR) * (1 + parsimony * size)


@kernel
def evolve(
    code: Code, grammar: Grammar, lanes: Lanes, search: Search, population: Population, brood: Rules, trials: Trials
) -> None:
    """Evolve a population in place, until its budget or its patience is spent."""
    machine, work = new_machine(code, SPARE_ROWS, lanes.lights.shape[1]), new_workspace(lanes, MAX_NODES)
    rows = np.arange(code.rows, code.rows + MAX_NODES)
    while breed(code, grammar, search, population, brood, trials):
        for child in range(search.brood):
            if trials.lengths[child]:
                brood.losses[child], trials.rollouts[child] = assess(
                    machine, lanes, rows, trials, child, trials.values[child], work, search.tuning_iterations
                )
        admit(search, population, brood, trials)


@kernel
def breed(code: Code, grammar: Grammar, search: Search, population: Population, brood: Rules, trials: Trials) -> bool:
    """Fill the brood with founders, random rules or offspring, in that order. False once the search is over."""
    founders, members, fitnesses, tally, random = population
    for child in range(search.brood):
        tree, founder, trials.lengths[child] = brood.trees[child], int(tally[FOUNDERS_TRIED]), 0
        if founder < len(founders.sizes):
            size = copy_nodes(tree, 0, founders.trees[founder], 0, founders.sizes[founder])
            tally[FOUNDERS_TRIED] += 1
        elif tally[ROLLOUTS] >= min(search.rollouts, tally[PROGRESS_AT] + search.patience):
            continue
        elif tally[ROLLOUTS] < search.random_rollouts or tally[BEST_FITNESS] == np.inf:
            size, tally[PROGRESS_AT] = random_rule(tree, grammar, random), tally[ROLLOUTS]
        else:
            parent, donor = _select(fitnesses, random), _select(fitnesses, random)
            size = vary(tree, members.trees[parent], members.trees[donor], grammar, random)
        brood.sizes[child] = size
        trials.lengths[child], trials.constants[child] = splice(
            tree, size, grammar, code.instructions, code.rows, trials.code[child], trials.values[child]
        )
        trials.to_beat[child] = fitnesses[_worst(fitnesses)] / (1 + search.parsimony * size) - LOSS_FLOOR
    return trials.lengths[0] > 0


@in_place
def assess(
    machine: Machine,
    lanes: Lanes,
    rows: np.ndarray,
    trials: Trials,
    child: int,
    values: np.ndarray,
    work: Workspace,
    iterations: int,
) -> tuple[float, int]:
    """Tune one child's constants, given in `values`. Returns its loss, and the rollouts spent."""
    count, to_beat = trials.constants[child], trials.to_beat[child]
    goal = Goal(iterations, to_beat, to_beat * HOPELESS if iterations and count else to_beat)
    return tune(machine, trials.code[child][: trials.lengths[child]], lanes, rows[:count], values, work, goal)


@kernel
def admit(search: Search, population: Population, brood: Rules, trials: Trials) -> None:
    """Give each assessed child its tuned constants, and its rival's place if it is fitter."""
    members, fitnesses, tally = population.members, population.fitnesses, population.tally
    for child in range(search.brood):
        if not trials.lengths[child]:
            break
        tree, size, loss = brood.trees[child], brood.sizes[child], brood.losses[child]
        tally[ROLLOUTS] += trials.rollouts[child]
        own, place = fitness(loss, size, search.parsimony), _rival(members, fitnesses, tree, size, loss)
        if own < fitnesses[place]:
            set_constants(tree, size, trials.values[child])
            members.sizes[place] = copy_nodes(members.trees[place], 0, tree, 0, size)
            members.losses[place], fitnesses[place] = loss, own
        if own < tally[BEST_FITNESS] * PROGRESS:
            tally[BEST_FITNESS], tally[PROGRESS_AT] = own, tally[ROLLOUTS]


@inner
def _select(fitnesses: np.ndarray, random: np.ndarray) -> int:
    """The winner of a tournament of three, among the places that are filled."""
    winner, entrants = -1, 0
    while entrants < 3:
        entrant = below(random, len(fitnesses))
        if fitnesses[entrant] < np.inf:
            winner = entrant if winner < 0 or fitnesses[entrant] < fitnesses[winner] else winner
            entrants += 1
    return winner


@inner
def _worst(fitnesses: np.ndarray) -> int:
    worst = 0
    for member in range(len(fitnesses)):
        worst = member if fitnesses[member] > fitnesses[worst] else worst
    return worst


@inner
def _rival(members: Rules, fitnesses: np.ndarray, tree: np.ndarray, size: int, loss: float) -> int:
    """Whom an offspring must beat: its twin if it has one, so that copies do not take over, or else the worst."""
    for member in range(len(fitnesses)):
        twin = members.sizes[member] == size
        for at in range(size if twin else 0):
            twin &= members.trees[member, at]["code"] == tree[at]["code"]
        if twin or abs(members.losses[member] - loss) < SAME_FITNESS * loss:
            return member
    return _worst(fitnesses)
