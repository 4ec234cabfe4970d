"""Loads a user's own module of sensors, primitives and contexts."""

import importlib.util
import itertools
import math
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numba.core.errors import NumbaError

from ..protocol.errors import InputError, SafsimError
from ..protocol.jit import scalar
from ..protocol.plugins import inherited_plugins, pass_on_plugins
from .cxbr.contexts import Habits
from .programs.assembler import INPUTS, PREVIOUS
from .programs.expression import check_known
from .programs.registry import OPERATIONS, Operation

_loaded: list[str] = []


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Run each Python file once, and try what it registers, so that a fault shows before any evolution starts."""
    for path in paths:
        location = str(Path(path).resolve())
        if location not in _loaded:
            known = len(OPERATIONS)
            _run(path, location)
            for operation in list(OPERATIONS.values())[known:]:
                _try(operation, path)
            _loaded.append(location)
            pass_on_plugins(_loaded)


def load_inherited_plugins() -> None:
    load_plugins(inherited_plugins())


def _run(path: str | Path, location: str) -> None:
    spec = importlib.util.spec_from_file_location(f"safsim_plugin_{Path(path).stem}", location)
    if spec is None or spec.loader is None or not Path(path).is_file():
        raise InputError(path, "not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SafsimError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == location]
        raise InputError(path, f"{type(error).__name__}: {error}", f"line {lines[-1]}" if lines else "") from None


def _try(operation: Operation, path: str | Path) -> None:
    readable = [*INPUTS, *Habits.model_fields, *(name for name, each in OPERATIONS.items() if each.is_sensor)]
    for operand in operation.operands if operation.is_sensor else ():
        try:
            check_known(operand.removeprefix(PREVIOUS), readable, "input", "a parameter names a sensor or a habit")
        except ValueError as error:
            raise InputError(path, str(error), operation.name) from None
    compiled = scalar(operation.function)
    for values in itertools.product((1.0, 0.0, -1.0), repeat=len(operation.operands)):
        try:
            result = float(compiled(*np.array(values, np.float32)))
        except (NumbaError, TypeError) as error:
            cause = next((line for line in str(error).splitlines()[1:] if line.strip()), str(error))
            raise InputError(
                path, f"numba cannot compile it into a function of numbers: {cause}", operation.name
            ) from None
        if not math.isfinite(result):
            raise InputError(path, f"gives {result} for {values}, but must always give a finite number", operation.name)
