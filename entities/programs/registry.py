"""The table of primitives and sensors. Agent files hold their names; the interpreter is generated from it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ...protocol.errors import InputError

Function = TypeVar("Function", bound=Callable[..., float])

MAX_OPERANDS = 6


@dataclass(frozen=True)
class Operation:
    """A scalar, allocation-free function of float32 values, which the interpreter runs over all lanes."""

    name: str
    function: Callable[..., float]
    operands: tuple[str, ...]
    unit: str | None  # sensors have one, if only ""; primitives have None

    @property
    def is_sensor(self) -> bool:
        return self.unit is not None

    @property
    def meaning(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


OPERATIONS: dict[str, Operation] = {}  # only ever appended to, so that a position can serve as an opcode


def primitive(function: Function) -> Function:
    """Register a function that rules may call by its name, less any trailing underscore."""
    return _register(function, None)


def sensor(unit: str) -> Callable[[Function], Function]:
    """Register a quantity that rules may read.

    Each parameter names an input: another sensor, `observed_<column>` (NaN when there is none), a habit of the
    agent, or `previous_<sensor>`, which is that sensor's value one step ago and 0 at the start.
    """
    return lambda function: _register(function, unit)


def _register(function: Function, unit: str | None) -> Function:
    name = function.__name__.rstrip("_")
    operands = tuple(inspect.signature(function).parameters)
    source = function.__code__.co_filename
    if name in OPERATIONS:
        raise InputError(source, "a sensor or primitive of this name exists already", name)
    if len(operands) > MAX_OPERANDS:
        raise InputError(source, f"has {len(operands)} parameters, and the limit is {MAX_OPERANDS}", name)
    OPERATIONS[name] = Operation(name, function, operands, unit)
    return function


def opcode(name: str) -> int:
    return list(OPERATIONS).index(name)
