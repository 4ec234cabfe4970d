"""Runs a program over a fleet's columns, a block of lanes at a time."""

import numpy as np

from ...protocol.jit import kernel, scalar
from .assembler import DRAW_ROW, FIRST_ACTION_ROW, FIRST_MEMORY_ROW
from .interpreter import run
from .rows import LANES, fill, new_rows

NO_DRAWS = np.zeros(0, np.float32)


@scalar
def _copy(source: np.ndarray, row: int, start: int, target: np.ndarray, to_row: int, to_start: int, count: int) -> None:
    # Unsigned indices spare numba's test for negative ones, which would keep the loop scalar.
    for lane in range(count):
        target[to_row, np.uintp(to_start + lane)] = source[row, np.uintp(start + lane)]


@kernel
def decide_lanes(
    address: int,
    code: np.ndarray,
    constants: np.ndarray,
    memory_rows: int,
    row_count: int,
    observations: np.ndarray,
    draws: np.ndarray,
    memory: np.ndarray,
    actions: np.ndarray,
    start: int,
    stop: int,
) -> None:
    rows = new_rows(row_count)
    for k in range(len(constants)):
        fill(rows, FIRST_MEMORY_ROW + memory_rows + k, constants[k])
    for first in range(start, stop, LANES):
        count = min(LANES, stop - first)
        for row in range(len(observations)):
            _copy(observations, row, first, rows, row, 0, count)
        for lane in range(count if len(draws) else 0):
            rows[DRAW_ROW, lane] = draws[first + lane]
        for row in range(memory_rows):
            _copy(memory, row, first, rows, FIRST_MEMORY_ROW + row, 0, count)
        run(address, code, rows)
        for row in range(memory_rows):
            _copy(rows, FIRST_MEMORY_ROW + row, 0, memory, row, first, count)
        for row in range(len(actions)):
            _copy(rows, FIRST_ACTION_ROW + row, 0, actions, row, first, count)
