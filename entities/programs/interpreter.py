"""The machine that runs programs: each instruction is one vector loop over a row of lanes.

A lane is a live vehicle or a training episode. The interpreter is generated from the registry, and kernels call it by
address, so that a user's sensor recompiles it alone and none of them.
"""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from ...protocol.jit import inner, keep_on_disk, scalar
from .registry import MAX_OPERANDS, OPERATIONS

LANES = 64  # four AVX-512 vectors a row, so that an agent's rows stay in the first-level cache
INSTRUCTION_WORDS = 2 + MAX_OPERANDS  # opcode, result row, operand rows
WORD = np.uint32

_SIGNATURE = types.void(types.CPointer(types.uint32), types.intp, types.CPointer(types.float32))
_MAX_ROWS = 1 << 20


def interpreter() -> Any:
    """The compiled interpreter for everything that is registered by now."""
    return _compile(tuple(OPERATIONS), from_disk=True)


def assembly() -> str:
    """The interpreter's machine code as text. It is compiled anew, because numba cannot list code from its cache."""
    return _compile(tuple(OPERATIONS), from_disk=False)._library.get_asm_str()


@functools.cache
def _compile(names: tuple[str, ...], from_disk: bool) -> Any:
    operations = [OPERATIONS[name] for name in names]
    namespace: dict[str, Any] = {"__name__": __name__, "carray": carray, "float32": np.float32}
    lines = [
        "def interpret(code_pointer, length, rows_pointer):",
        f"    code = carray(code_pointer, (length, {INSTRUCTION_WORDS}))",
        f"    rows = carray(rows_pointer, ({_MAX_ROWS}, {LANES}))",
        "    for at in range(length):",
        "        opcode, result = code[at, 0], code[at, 1]",
    ]
    for number, operation in enumerate(operations):
        namespace[f"operation_{number}"] = scalar(operation.function)
        operands = range(len(operation.operands))
        arguments = ", ".join(f"rows[row_{k}, lane]" for k in operands)
        lines += [
            f"        {'elif' if number else 'if'} opcode == {number}:",
            *(f"            row_{k} = code[at, {2 + k}]" for k in operands),
            f"            for lane in range({LANES}):",
            f"                rows[result, lane] = float32(operation_{number}({arguments}))",
        ]
    source = "\n".join(lines)
    exec(compile(source, __file__, "exec"), namespace)
    compiled = CFunc(namespace["interpret"], (_SIGNATURE.args, _SIGNATURE.return_type), {}, {"error_model": "numpy"})
    files = sorted({operation.function.__code__.co_filename for operation in operations})
    modules = [operation.function.__module__ for operation in operations]  # cached code imports them by name
    digest = hashlib.sha256(repr((names, modules)).encode() + b"".join(Path(file).read_bytes() for file in files))
    if from_disk:
        keep_on_disk(compiled, namespace["interpret"], digest.hexdigest())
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


@inner
def new_rows(count: int) -> np.ndarray:
    """Zeroed rows [count, LANES] that start on a cache line, since a vector that straddles two loads slower."""
    spare = np.zeros(count * LANES + 16, np.float32)
    start = (-np.intp(spare.ctypes.data) & 63) // 4
    return spare[start : start + count * LANES].reshape(count, LANES)


@intrinsic
def _row_pointer(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [builder.mul(arguments[1], arguments[1].type(LANES))])

    return types.CPointer(types.float32)(array, types.intp), generate


@scalar
def rows_from(array: np.ndarray, row: int) -> np.ndarray:
    """A view [any, LANES] of a float32 array from one of its rows on. It does not keep the array alive.

    Its row length is known when compiling and it counts no references, so loops over it vectorise whole.
    """
    return carray(_row_pointer(array, row), (_MAX_ROWS, LANES))  # pyright: ignore[reportCallIssue]


@scalar
def fill(rows: np.ndarray, row: int, value: float) -> None:
    for lane in range(LANES):
        rows[row, lane] = value
