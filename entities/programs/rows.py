"""Rows of lanes, which is how programs hold their values. A lane is a live vehicle or a training episode.

Code that loops over `each_lane()` and allocates nothing also runs on a GPU, where each lane is a thread.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from ...protocol.jit import inner, scalar

LANES = 64  # four AVX-512 vectors a row, so that an agent's rows stay in the first-level cache
ANY_ROWS = 1 << 30  # the length of a view whose end is not known


@scalar
def each_lane() -> range:
    return range(LANES)


@scalar
def meet() -> None:
    """Marks where lanes must wait for each other, because one reads what another writes."""


@inner
def new_rows(count: int) -> np.ndarray:
    """Zeroed rows [count, LANES] that start on a cache line, since a vector that straddles two loads slower."""
    spare = np.zeros(count * LANES + 16, np.float32)
    start = (-np.intp(spare.ctypes.data) & 63) // 4
    return spare[start : start + count * LANES].reshape(count, LANES)


@intrinsic(prefer_literal=True)
def on_stack(_: Any, count: Any, kind: Any) -> Any:
    """Room for a constant count of numbers, which nothing can overlap and the compiler keeps in registers."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(kind.dtype), count.literal_value)

    return types.CPointer(kind.dtype)(count, kind), generate


@intrinsic
def _row_pointer(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [builder.mul(arguments[1], arguments[1].type(LANES))])

    return types.CPointer(types.float32)(array, types.intp), generate


@scalar
def rows_from(rows: np.ndarray, row: int) -> np.ndarray:
    """`rows[row:]`, with a row length that is known when compiling, so that loops over it vectorise whole.

    The view does not keep the array alive.
    """
    return carray(_row_pointer(rows, row), (ANY_ROWS, LANES))  # pyright: ignore[reportCallIssue]


@scalar
def rows_at(packed: np.ndarray, block: int, slot: int) -> np.ndarray:
    """`packed[block, slot]`, in the same way."""
    return rows_from(packed, (block * packed.shape[1] + slot) * packed.shape[2])


@scalar
def fill(rows: np.ndarray, row: int, value: float) -> None:
    for lane in each_lane():
        rows[row, lane] = value


@scalar
def sum_of_row(rows: np.ndarray, row: int) -> float:
    """In a fixed order, so that it is the same on every machine; in four parts, so that additions overlap."""
    meet()
    a = b = c = d = np.float64(0)
    for lane in range(0, LANES, 4):
        a, b, c, d = a + rows[row, lane], b + rows[row, lane + 1], c + rows[row, lane + 2], d + rows[row, lane + 3]
    meet()
    return (a + b) + (c + d)
