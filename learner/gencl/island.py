"""One island: a small steady-state population of rules, each tuned and scored in closed loop."""

from typing import NamedTuple

import numpy as np

from ...entities.programs.interpreter import INSTRUCTION_WORDS, WORD
from ...protocol.jit import inner, kernel
from ..closed_loop.episodes import Lanes
from ..closed_loop.rollout import Code, new_machine
from ..closed_loop.tuning import new_workspace, tune
from .trees import BUFFER_NODES, MAX_NODES, NODE, SPARE_ROWS, Grammar, below, copy_nodes, random_rule, splice, vary

LOSS_FLOOR = 0.01  # (m/s)^2: below this, a smaller rule matters more than a better fit
HOPELESS = 12.0  # an offspring that starts this many times worse than the worst member is not tuned
PROGRESS = 0.997  # the share of the best fitness that counts as an improvement
SAME_FITNESS = 0.001  # rules whose losses are this close are taken for the same rule


class Search(NamedTuple):
    rollouts: int  # the work budget
    random_rollouts: int  # the part of it that is first spent on random rules
    patience: int  # rollouts without progress, after which the island stops
    tuning_iterations: int  # 0 for rules that switch, whose constants have no slope and are left to mutation
    parsimony: float  # the share by which each node raises the loss


class Population(NamedTuple):
    trees: np.ndarray  # [members, MAX_NODES]
    sizes: np.ndarray  # 0 for an empty place
    losses: np.ndarray


def new_population(members: int) -> Population:
    return Population(np.zeros((members, MAX_NODES), NODE), np.zeros(members, np.int64), np.full(members, np.inf))


@kernel
def fitness(loss: float, size: int, parsimony: float) -> float:
    """Lower is better."""
    return (loss + LOSS_FLOOR) * (1 + parsimony * size)


@kernel
def evolve(
    code: Code, grammar: Grammar, lanes: Lanes, search: Search, population: Population, state: np.ndarray
) -> None:
    """Score the population's members anew, then evolve it in place."""
    machine = new_machine(code, SPARE_ROWS, lanes.lights.shape[1])
    work = new_workspace(lanes, MAX_NODES // 2 + MAX_NODES // 4)
    instructions = np.zeros((len(code.instructions) + MAX_NODES, INSTRUCTION_WORDS), WORD)
    child, constant_nodes = np.zeros(BUFFER_NODES, NODE), np.zeros(MAX_NODES, np.int64)
    rows, values = np.arange(code.rows, code.rows + MAX_NODES), np.zeros(MAX_NODES, np.float32)
    trees, sizes, losses = population
    scores = np.full(len(sizes), np.inf)
    best, progress_at, member = np.inf, 0, 0
    while member < len(sizes) or work.rollouts[0] < min(search.rollouts, progress_at + search.patience):
        inherited = member < len(sizes)
        if inherited:
            size = copy_nodes(child, 0, trees[member], 0, sizes[member])
        elif work.rollouts[0] < search.random_rollouts or best == np.inf:
            size, progress_at = random_rule(child, grammar, state), work.rollouts[0]
        else:
            size = vary(child, trees[_select(scores, state)], trees[_select(scores, state)], grammar, state)
        member += 1
        if size == 0:
            continue
        length, count = splice(child, size, grammar, code.instructions, code.rows, instructions, constant_nodes)
        for k in range(count):
            values[k] = child[constant_nodes[k]]["value"]
        to_beat = np.inf if inherited else scores.max() / (1 + search.parsimony * size) - LOSS_FLOOR
        hopeless = to_beat * HOPELESS if search.tuning_iterations and count else to_beat
        iterations = search.tuning_iterations
        loss = tune(
            machine, instructions[:length], lanes, rows[:count], values[:count], work, iterations, to_beat, hopeless
        )
        for k in range(count):
            child[constant_nodes[k]]["value"] = values[k]
        score = fitness(loss, size, search.parsimony)
        place = member - 1 if inherited else _rival(population, scores, child, size, loss)
        if inherited or score < scores[place]:
            copy_nodes(trees[place], 0, child, 0, size)
            sizes[place], losses[place], scores[place] = size, loss, score
        if score < best * PROGRESS:
            best, progress_at = score, work.rollouts[0]


@inner
def _select(scores: np.ndarray, state: np.ndarray) -> int:
    """The winner of a tournament of three, among the places that are filled."""
    winner, entrants = -1, 0
    while entrants < 3:
        entrant = below(state, len(scores))
        if scores[entrant] < np.inf:
            winner = entrant if winner < 0 or scores[entrant] < scores[winner] else winner
            entrants += 1
    return winner


@inner
def _rival(population: Population, scores: np.ndarray, child: np.ndarray, size: int, loss: float) -> int:
    """Whom an offspring must beat: its twin if it has one, so that copies do not take over, or else the worst."""
    worst = 0
    for member in range(len(scores)):
        twin = population.sizes[member] == size
        for at in range(size if twin else 0):
            twin &= population.trees[member, at]["code"] == child[at]["code"]
        if twin or abs(population.losses[member] - loss) < SAME_FITNESS * loss:
            return member
        worst = member if scores[member] > scores[worst] else worst
    return worst
