"""Tunes a program's constants in closed loop, by Levenberg-Marquardt with finite differences."""

from typing import NamedTuple

import numpy as np

from ...entities.programs.interpreter import LANES, fill, new_rows, rows_from
from ...entities.programs.primitives import F
from ...protocol.jit import inner, kernel, scalar
from .episodes import Lanes
from .rollout import RESIDUALS, Code, Machine, add_products, damping, new_machine, new_residuals, rollout, sum_of_row

NUDGE = 0.01  # of a constant, to measure its effect: well above float32's noise over an episode
SMALLEST_NUDGE = 2e-5
WORTHWHILE = 0.995  # tuning goes on while a step leaves less than this share of the loss
TRIES = 4  # ever shorter steps, before an iteration is given up


class Workspace(NamedTuple):
    residuals: np.ndarray  # [blocks, n, LANES] at the present constants
    trial: np.ndarray
    slopes: np.ndarray  # [constants * blocks, n, LANES]
    sums: np.ndarray  # [2, LANES]
    rollouts: np.ndarray  # [1]: how many were spent, which is what work budgets count


@inner
def new_workspace(lanes: Lanes, constants: int) -> Workspace:
    residuals = new_residuals(lanes)
    blocks, rows, _ = residuals.shape
    slopes = new_rows(constants * blocks * rows).reshape(constants * blocks, rows, LANES)
    return Workspace(residuals, new_residuals(lanes), slopes, new_rows(2), np.zeros(1, np.int64))


@inner
def loss_with(
    machine: Machine,
    code: np.ndarray,
    lanes: Lanes,
    rows: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
    bound: float,
    work: Workspace,
) -> float:
    for k in range(len(rows)):
        fill(machine.rows, rows[k], values[k])
    work.rollouts[0] += 1
    return rollout(machine, code, lanes, residuals, bound)


@inner
def _sum_products(sums: np.ndarray, a: np.ndarray, a_row: int, b: np.ndarray, b_row: int, rows: int) -> None:
    sums = rows_from(sums, 0)
    fill(sums, 0, 0)
    for row in range(0, rows, RESIDUALS):
        add_products(sums, 0, rows_from(a, a_row + row), rows_from(b, b_row + row))


@inner
def _normal_equations(work: Workspace, residuals: np.ndarray, count: int) -> np.ndarray:
    """[count, count + 1]: the lower triangle of J'WJ, then J'Wr."""
    equations, sums, slopes = np.zeros((count, count + 1)), work.sums, work.slopes
    blocks, rows, _ = residuals.shape
    for block in range(blocks):
        _sum_products(sums, residuals, block * rows, residuals, block * rows, rows)
        for lane in range(LANES):
            sums[1, lane] = F(1) / damping(sums[0, lane], rows // RESIDUALS)
        for i in range(count):
            for j in range(i + 2):
                other, other_row = (slopes, (j * blocks + block) * rows) if j <= i else (residuals, block * rows)
                _sum_products(sums, slopes, (i * blocks + block) * rows, other, other_row, rows)
                for lane in range(LANES):
                    sums[0, lane] *= sums[1, lane]
                equations[i, j if j <= i else count] += sum_of_row(sums, 0)
    return equations


@inner
def _solve(equations: np.ndarray, caution: float) -> np.ndarray:
    """The damped Gauss-Newton step by Cholesky's method, written out because a BLAS differs between machines."""
    count = len(equations)
    lower, step = np.zeros((count, count)), np.zeros(count)
    for i in range(count):
        for j in range(i + 1):
            rest = equations[i, j] * (1 + caution) + 1e-9 if i == j else equations[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(max(rest, 1e-12)) if i == j else rest / lower[j, j]
        step[i] = -equations[i, count]
        for k in range(i):
            step[i] -= lower[i, k] * step[k]
        step[i] /= lower[i, i]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            step[i] -= lower[k, i] * step[k]
        step[i] /= lower[i, i]
    return step


@scalar
def _nudge(value: float) -> float:
    return NUDGE * abs(value) + SMALLEST_NUDGE


@inner
def tune(
    machine: Machine,
    code: np.ndarray,
    lanes: Lanes,
    rows: np.ndarray,
    values: np.ndarray,
    work: Workspace,
    iterations: int,
    to_beat: float,
    hopeless: float,
) -> float:
    """Improve `values`, the constants in `rows`, and return the loss.

    It stops early when at the present rate it would not get under `to_beat`, and at once if it starts over `hopeless`.
    """
    residuals, trial, count = work.residuals, work.trial, len(rows)
    loss = loss_with(machine, code, lanes, rows, values, residuals, hopeless, work)
    moved, caution = values.copy(), 0.003
    for _ in range(iterations if count and loss < np.inf else 0):
        for k in range(count):
            for j in range(count):
                moved[j] = values[j] + (_nudge(values[j]) if j == k else 0.0)
            nudged = work.slopes[k * len(residuals) : (k + 1) * len(residuals)]
            loss_with(machine, code, lanes, rows, moved, nudged, np.inf, work)
            slopes, base = nudged.reshape(-1), residuals.reshape(-1)
            for at in range(len(base)):
                slopes[at] -= base[at]
        equations, earlier = _normal_equations(work, residuals, count), loss
        for _ in range(TRIES):
            step = _solve(equations, caution)
            for k in range(count):
                moved[k] = values[k] + min(max(step[k], -1e5), 1e5) * _nudge(values[k])
            tried = loss_with(machine, code, lanes, rows, moved, trial, loss, work)
            if tried < loss:
                for k in range(count):
                    values[k] = moved[k]
                residuals, trial, loss, caution = trial, residuals, tried, caution / 5
                break
            caution *= 12
        if loss > earlier * WORTHWHILE or loss * (loss / earlier) ** 3 > to_beat:
            break
    return loss


@kernel
def tune_constants(code: Code, lanes: Lanes, rows: np.ndarray, values: np.ndarray, iterations: int) -> float:
    """Tune float32 `values`, the constants in `rows`, in place, and return the loss."""
    machine = new_machine(code, 0, lanes.lights.shape[1])
    work = new_workspace(lanes, len(rows))
    return tune(machine, code.instructions, lanes, rows, values, work, iterations, np.inf, np.inf)
