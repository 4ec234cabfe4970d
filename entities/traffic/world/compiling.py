"""How the traffic kernels are compiled.

They allocate nothing, so they do without numba's reference counts, which would touch each of the world's arrays,
atomically, on every call.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from ....protocol.angles import wrapped
from ....protocol.jit import Function, compiled, kernel

PREFETCH_AHEAD = 8  # vehicles
_intrinsic: Any = intrinsic


def entry(function: Function) -> Function:
    """Compile a function that Python calls."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a function into its callers, so that it is not handed a copy of the world."""
    return compiled(function, forceinline=True, no_cpython_wrapper=True, _nrt=False)


@_intrinsic
def prefetch(_typing: Any, table: Any, row: Any) -> Any:
    """Starts to load both ends of a row that will soon be read. It does not matter if there is no such row.

    Neighbours on the map are not neighbours in memory, and a large fleet would spend most of its time waiting for them.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [address], ir.FunctionType(ir.VoidType(), [address, *[number] * 3])
        )
        read, keep, data = map(number, (0, 3, 1))
        rows = context.make_array(table)(context, builder, arguments[0]).data
        start = builder.bitcast(builder.gep(rows, [arguments[1]]), address)
        for offset in (0, context.get_abi_sizeof(rows.type.pointee) - 1):
            builder.call(hint, [builder.gep(start, [number(offset)]), read, keep, data])

    return numba.void(table, row), generate


wrap = inlined(wrapped)
