"""The second stage of training: Levenberg-Marquardt on the errors of closed-loop drives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...entities.programs.assembler import Program
from ...entities.programs.rows import LANES
from ..closed_loop.rollout import code_of, new_machine
from .driving import SPEED, Episodes, drive

NUDGE = 0.001  # of a value, to measure its effect
OUTLIER = 1.0  # m or m/s: a larger error counts by its size, not its square, since trackers and drivers stray
UNREACHED = 10.0  # the error at a station that the vehicle never came to
MOST_CAUTION = 1e4


class Fit(NamedTuple):
    loss: float
    values: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Find the values with which a program drives the episodes best."""

    program: Program
    names: tuple[str, ...]  # the program's parameters
    constants: Callable[[np.ndarray], np.ndarray]  # those, from values [..., len(names)] of about unit size
    episodes: Episodes
    measure: int  # LATERAL or SPEED
    penalty: np.ndarray  # [values, values]: a quadratic form that the loss gains

    def refine(self, values: np.ndarray, passes: int) -> Fit:
        loss, curvature, slope = self._linearised(values)
        caution = 1e-3
        for _ in range(passes):
            trial = values - np.linalg.solve(curvature + caution * np.eye(len(values)), slope)
            tried = self._linearised(trial)
            if tried[0] < loss:
                values, (loss, curvature, slope), caution = trial, tried, caution / 3
            elif (caution := caution * 5) > MOST_CAUTION:
                break
        return Fit(loss, values)

    def _linearised(self, values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, with half its Gauss-Newton curvature and half its slope. Lane k + 1 has value k nudged."""
        program, stations, count = self.program, self.episodes.stations, len(values)
        machine = new_machine(code_of(program), 0, 0)
        rows = [program.first_constant_row + program.parameters[name] for name in self.names]
        machine.rows[rows] = self.constants(values + NUDGE * np.eye(LANES, count, -1)).T
        measured = drive(machine, program.code, self.episodes, count + 1)[self.measure]
        wanted, weights = 0.0, stations["weight"] / stations["weight"].sum()
        if self.measure == SPEED:
            wanted, weights = stations["speed"], weights * stations["free"]
        errors = np.nan_to_num(measured[:, 0] - wanted, nan=UNREACHED).astype(float)
        softening = np.sqrt(1 + (errors / OUTLIER) ** 2)
        pull = (self.penalty * values).sum(axis=1)
        loss = 2 * OUTLIER**2 * np.sum(weights * (softening - 1)) + np.sum(pull * values)
        used = np.flatnonzero(np.isfinite(measured[:, 0]) & (weights > 0))
        scale = np.sqrt(weights / softening)[used]
        slopes = (measured[used, 1:] - measured[used, :1]) * (scale[:, None] / NUDGE)
        # einsum sums in a fixed order; a BLAS product would depend on its number of threads.
        curvature = np.einsum("ni,nj->ij", slopes, slopes) + self.penalty
        return float(loss), curvature, np.einsum("ni,n->i", slopes, errors[used] * scale) + pull
