"""Tunes a program's constants in closed loop, by Levenberg-Marquardt with finite differences."""

from typing import NamedTuple

import numpy as np

from ...entities.programs.primitives import F
from ...entities.programs.rows import each_lane, fill, new_rows, rows_from, sum_of_row
from ...protocol.jit import in_place, inner, kernel, scalar
from .episodes import Lanes
from .rollout import RESIDUALS, Code, Machine, add_products, damping, new_machine, residual_rows, rollout

NUDGE = 0.01  # of a constant, to measure its effect: well above float32's noise over an episode
SMALLEST_NUDGE = 2e-5
WORTHWHILE = 0.995  # tuning goes on while a step leaves less than this share of the loss
TRIES = 4  # ever shorter steps, before an iteration is given up


class Workspace(NamedTuple):
    """Room to tune up to n constants."""

    residuals: np.ndarray  # [(2 + n) * residual rows, LANES]: at the present constants, at a trial, and the slopes
    sums: np.ndarray  # [2, LANES]
    equations: np.ndarray  # [n + 1, n]: the lower triangle of J'WJ, then J'Wr
    solution: np.ndarray  # [n + 1, n]: that triangle's Cholesky factor, then the step


class Goal(NamedTuple):
    iterations: int
    to_beat: float  # tuning stops early when at the present rate it would not get under this loss
    hopeless: float  # and at once if it starts over this


@inner
def new_workspace(lanes: Lanes, constants: int) -> Workspace:
    residuals = new_rows((2 + constants) * residual_rows(lanes))
    return Workspace(residuals, new_rows(2), np.zeros((constants + 1, constants)), np.zeros((constants + 1, constants)))


@in_place
def _sum_products(sums: np.ndarray, residuals: np.ndarray, first_row: int, other_first_row: int, rows: int) -> None:
    sums = rows_from(sums, 0)
    fill(sums, 0, 0)
    for row in range(0, rows, RESIDUALS):
        add_products(sums, 0, rows_from(residuals, first_row + row), rows_from(residuals, other_first_row + row))


@in_place
def _normal_equations(work: Workspace, lanes: Lanes, present: int, count: int) -> None:
    """From the residuals that start at row `present`, and their slopes."""
    equations, sums = work.equations, work.sums
    blocks, comparisons = lanes.targets.shape[0], lanes.targets.shape[1]
    rows, all_rows = comparisons * RESIDUALS, residual_rows(lanes)
    for i in range(count + 1):
        for j in range(count):
            equations[i, j] = 0
    for first in range(0, blocks * rows, rows):
        _sum_products(sums, work.residuals, present + first, present + first, rows)
        for lane in each_lane():
            sums[1, lane] = F(1) / damping(sums[0, lane], comparisons)
        for i in range(count + 1):
            start = (2 + i) * all_rows if i < count else present
            for j in range(min(i + 1, count)):
                _sum_products(sums, work.residuals, start + first, (2 + j) * all_rows + first, rows)
                for lane in each_lane():
                    sums[0, lane] *= sums[1, lane]
                equations[i, j] += sum_of_row(sums, 0)


@in_place
def _solve(equations: np.ndarray, solution: np.ndarray, count: int, caution: float) -> None:
    """The damped Gauss-Newton step by Cholesky's method, written out because a BLAS differs between machines."""
    for i in range(count + 1):
        for j in range(min(i + 1, count)):
            rest = equations[i, j] * (1 + caution) + 1e-9 if i == j else equations[i, j]
            for k in range(j):
                rest -= solution[i, k] * solution[j, k]
            solution[i, j] = np.sqrt(max(rest, 1e-12)) if i == j else rest / solution[j, j]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            solution[count, i] -= solution[k, i] * solution[count, k]
        solution[count, i] /= solution[i, i]


@scalar
def _nudge(value: float) -> float:
    return NUDGE * abs(value) + SMALLEST_NUDGE


@scalar
def _stepped(value: float, nudges: float) -> float:
    return F(value - min(max(nudges, -1e5), 1e5) * _nudge(value))


@in_place
def _subtract(residuals: np.ndarray, first_row: int, other_first_row: int, rows: int) -> None:
    these, others = rows_from(residuals, first_row), rows_from(residuals, other_first_row)
    for row in range(rows):
        for lane in each_lane():
            these[row, lane] -= others[row, lane]


@in_place
def tune(
    machine: Machine, code: np.ndarray, lanes: Lanes, rows: np.ndarray, values: np.ndarray, work: Workspace, goal: Goal
) -> tuple[float, int]:
    """Improve `values`, the constants in `rows`. Returns the loss, and the rollouts spent, which budgets count."""
    count, all_rows = len(rows), residual_rows(lanes)
    present, trial, caution, rollouts = 0, all_rows, 0.003, 1
    for k in range(count):
        fill(machine.rows, rows[k], values[k])
    loss = rollout(machine, code, lanes, rows_from(work.residuals, present), goal.hopeless)
    for _ in range(goal.iterations if count and loss < np.inf else 0):
        for k in range(count):
            fill(machine.rows, rows[k], values[k] + _nudge(values[k]))
            rollout(machine, code, lanes, rows_from(work.residuals, (2 + k) * all_rows), np.inf)
            fill(machine.rows, rows[k], values[k])
            _subtract(work.residuals, (2 + k) * all_rows, present, all_rows)
        _normal_equations(work, lanes, present, count)
        earlier, rollouts = loss, rollouts + count
        for _ in range(TRIES):
            _solve(work.equations, work.solution, count, caution)
            for k in range(count):
                fill(machine.rows, rows[k], _stepped(values[k], work.solution[count, k]))
            tried, rollouts = rollout(machine, code, lanes, rows_from(work.residuals, trial), loss), rollouts + 1
            if tried < loss:
                for k in range(count):
                    values[k] = _stepped(values[k], work.solution[count, k])
                present, trial, loss, caution = trial, present, tried, caution / 5
                break
            caution *= 12
        left = loss / earlier
        if not left <= WORTHWHILE or loss * left * left * left > goal.to_beat:
            break
    return loss, rollouts


@kernel
def tune_constants(code: Code, lanes: Lanes, rows: np.ndarray, values: np.ndarray, iterations: int) -> float:
    """Tune float32 `values`, the constants in `rows`, in place, and return the loss."""
    machine, work = new_machine(code, 0, lanes.lights.shape[1]), new_workspace(lanes, len(rows))
    return tune(machine, code.instructions, lanes, rows, values, work, Goal(iterations, np.inf, np.inf))[0]
