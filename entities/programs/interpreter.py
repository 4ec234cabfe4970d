"""The machine that runs programs: each instruction is one vector loop over a row of lanes.

The interpreter is generated from the registry, and kernels call it by address, so that a user's sensor recompiles it
alone and none of them.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from ...protocol.jit import keep_on_disk, scalar
from .registry import MAX_OPERANDS, OPERATIONS, Operation
from .rows import ANY_ROWS, LANES, each_lane, on_stack

INSTRUCTION_WORDS = 2 + MAX_OPERANDS  # opcode, result row, operand rows
WORD = np.uint32

_SIGNATURE = (types.CPointer(types.uint32), types.intp, types.CPointer(types.float32)), types.void

# Most instructions read the result of the one before, and taking it from registers spares them the wait for memory.
# A result is stored only once it is whole, so it may replace one of its operands.
_SOURCE = """
def interpret(code_start, length, rows_start):
    code, rows = as_tables(code_start, length, rows_start)
    first, second, result = on_stack(LANES, float32), on_stack(LANES, float32), on_stack(LANES, float32)
    result_row = WORD(0xFFFFFFFF)
    for at in range(length):
        opcode, first_row, second_row = code[at, 0], code[at, 2], code[at, 3]
        if first_row == result_row:
            for own, lane in enumerate(each_lane()):
                first[own] = result[own]
        else:
            for own, lane in enumerate(each_lane()):
                first[own] = rows[first_row, lane]
        if second_row == result_row:
            for own, lane in enumerate(each_lane()):
                second[own] = result[own]
        else:
            for own, lane in enumerate(each_lane()):
                second[own] = rows[second_row, lane]
{cases}
        result_row = code[at, 1]
        for own, lane in enumerate(each_lane()):
            rows[result_row, lane] = result[own]
"""


def interpreter() -> Any:
    """The compiled interpreter for everything that is registered by now."""
    return _compile(tuple(OPERATIONS.values()), from_disk=True)


def assembly() -> str:
    """The interpreter's machine code as text. It is compiled anew, because numba cannot list code from its cache."""
    return _compile(tuple(OPERATIONS.values()), from_disk=False)._library.get_asm_str()


@scalar
def as_tables(code: Any, length: int, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    return carray(code, (length, INSTRUCTION_WORDS)), carray(rows, (ANY_ROWS, LANES))


def generated(operations: tuple[Operation, ...]) -> Callable[..., None]:
    """The interpreter, not yet compiled."""
    namespace: dict[str, Any] = {"__name__": __name__, "float32": np.float32, "LANES": LANES, "WORD": WORD}
    namespace |= {"as_tables": as_tables, "each_lane": each_lane, "on_stack": on_stack}
    cases = []
    for number, operation in enumerate(operations):
        namespace[f"operation_{number}"] = scalar(operation.function)
        arity = len(operation.operands)
        operands = ("first[own]", "second[own]", *(f"rows[row_{k}, lane]" for k in range(2, arity)))[:arity]
        cases += [
            f"        {'elif' if number else 'if'} opcode == {number}:",
            *(f"            row_{k} = code[at, {2 + k}]" for k in range(2, arity)),
            "            for own, lane in enumerate(each_lane()):",
            f"                result[own] = float32(operation_{number}({', '.join(operands)}))",
        ]
    exec(compile(_SOURCE.format(cases="\n".join(cases)), __file__, "exec"), namespace)
    return namespace["interpret"]


@functools.cache
def _compile(operations: tuple[Operation, ...], from_disk: bool) -> Any:
    interpret = generated(operations)
    compiled = CFunc(interpret, _SIGNATURE, {}, {"error_model": "numpy"})
    files = sorted({operation.function.__code__.co_filename for operation in operations})
    names = [(each.name, each.function.__module__) for each in operations]  # cached code imports modules by name
    digest = hashlib.sha256(repr(names).encode() + b"".join(Path(file).read_bytes() for file in files))
    if from_disk:
        keep_on_disk(compiled, interpret, digest.hexdigest())
    compiled.compile()
    return compiled


@intrinsic
def _call_at(_: Any, address: Any, code: Any, length: Any, rows: Any) -> Any:
    """Call the interpreter at an address. Unlike a function value, an address costs nothing to pass from Python."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return types.void(types.intp, types.uintp, types.intp, types.uintp), generate


@scalar
def run(address: int, code: np.ndarray, rows: np.ndarray) -> None:
    """Run code [instructions, INSTRUCTION_WORDS] once over rows [n, LANES]."""
    _call_at(address, code.ctypes.data, len(code), rows.ctypes.data)  # pyright: ignore[reportCallIssue]
