"""Compiles the processor's own functions for a GPU, where a block of threads is one row of lanes.

A function keeps its code, and the names that it uses are bound anew. Only the few below have a second form.
"""

import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numba.cuda
import numpy as np

from ...entities.programs import interpreter, rows
from ...entities.programs.registry import Operation
from ...protocol.jit import once_for_all_literals

cuda: Any = numba.cuda  # it has no stubs
_SIMULATED: bool = numba.config.ENABLE_CUDASIM  # pyright: ignore[reportAttributeAccessIssue, reportPrivateImportUsage]

# numba-cuda has these functions of one number under Python's names, and not under numpy's.
_NUMPY = ModuleType("numpy")
vars(_NUMPY).update(vars(np), rint=round)
vars(_NUMPY).update({name: getattr(math, name) for name in ("sqrt", "floor", "ceil", "exp", "fabs", "isfinite")})


def _each_lane() -> range:
    return range(cuda.threadIdx.x, cuda.threadIdx.x + 1)


def _meet() -> None:
    cuda.syncthreads()


def _rows_from(table: np.ndarray, row: int) -> np.ndarray:
    return table[row:]


def _rows_at(packed: np.ndarray, block: int, slot: int) -> np.ndarray:
    return packed[block, slot]


def _on_stack(_: int, __: type) -> np.ndarray:
    return cuda.local.array(1, np.float32)


def _as_tables(code: np.ndarray, _: int, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return code, table


def _run(_: int, code: np.ndarray, table: np.ndarray) -> None:
    interpret(code, len(code), table)  # noqa: F821  # pyright: ignore[reportUndefinedVariable]  (`Port` binds it)


_SECOND_FORMS = {
    rows.each_lane: _each_lane,
    rows.meet: _meet,
    rows.on_stack: _on_stack,
    rows.rows_from: _rows_from,
    rows.rows_at: _rows_at,
    interpreter.as_tables: _as_tables,
    interpreter.run: _run,
}


def _is_compiled(value: Any) -> bool:
    return hasattr(value, "py_func") or value is rows.on_stack


class Port:
    """Turns functions that allocate nothing, and all that they call, into a GPU's."""

    def __init__(self, operations: tuple[Operation, ...]) -> None:
        self._ported: dict[Any, Any] = {}
        self._names: dict[str, Any] = {}
        self._names["interpret"] = self.device_function(interpreter.generated(operations))

    def device_function(self, function: Any) -> Any:
        if function not in self._ported:
            source = _SECOND_FORMS.get(function) or getattr(function, "py_func", function)
            # A GPU's function may return a view only if it is inlined.
            inline = "always" if source in (_rows_from, _rows_at, _on_stack, _as_tables) else "never"
            ported = cuda.jit(self.rebound(source), device=True, inline=inline)
            self._ported[function] = ported if _SIMULATED else once_for_all_literals(ported)
        return self._ported[function]

    def rebound(self, function: Callable[..., Any]) -> Callable[..., Any]:
        used = {name: value for name, value in function.__globals__.items() if name in function.__code__.co_names}
        callees = {name: self.device_function(value) for name, value in used.items() if _is_compiled(value)}
        modules = {name: _NUMPY for name, value in used.items() if value is np}
        names = {"__name__": function.__module__} | used | callees | modules | self._names
        return FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
