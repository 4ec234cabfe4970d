"""An agent as a Python module that needs only the standard library, and gives the same actions to the bit."""

import ast
import inspect
import textwrap
from pathlib import Path
from types import ModuleType

import numpy as np

from ..protocol.errors import InputError
from ..protocol.observation import COLUMNS, LIGHT_STATES, STEP_S
from .agent_file import AgentFile
from .describe import describe
from .programs.assembler import ACTIONS, INPUTS, PREVIOUS, Schedule
from .programs.expression import Expression, nodes, text_of
from .programs.registry import OPERATIONS, Operation

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_NUMPY_IN_TEMPLATE = {"pi", "sqrt", "floor", "rint", "float32"}


def as_python(file: AgentFile) -> str:
    listing = file.listing()
    schedule = Schedule(listing, ACTIONS)
    statements, used = [], {}
    for name in schedule.values:
        if name not in INPUTS and not name.startswith(PREVIOUS):
            expression = listing[name] if name in listing else (name, *OPERATIONS[name].operands)
            statements.append(f"    v.{name} = {_source_of(expression)}")
            used |= {node[0]: None for node in nodes(expression) if isinstance(node, tuple)}
    operations = [OPERATIONS[name] for name in used if name not in _OPERATORS]
    values = {
        "COLUMNS": COLUMNS,
        "LIGHT_STATES": LIGHT_STATES,
        "STEP_S": STEP_S,
        "CONTEXTS": file.speed.context_names,
        "MEMORY": tuple(schedule.memory),
    }
    definitions = {f"{name} = {value!r}": None for name, value in values.items()}
    definitions |= {line: None for operation in operations for line in _globals_of(operation)}
    parts = [
        textwrap.indent(describe(file), "# ", lambda _: True),
        Path(__file__).with_name("export.py.txt").read_text(encoding="utf-8"),
        "\n".join(definitions),
        *(_definition_of(operation) for operation in operations),
        "\n".join(["def decide(v):", *statements]),
    ]
    return "\n\n\n".join(part.strip("\n") for part in parts) + "\n"


def _source_of(expression: Expression) -> str:
    if isinstance(expression, str):
        return f"v.{expression}"
    if not isinstance(expression, tuple):
        return f"F({text_of(expression)})"
    operands = [_source_of(operand) for operand in expression[1:]]
    if expression[0] in _OPERATORS:
        return f"({f' {_OPERATORS[expression[0]]} '.join(operands)})"
    return f"F({OPERATIONS[expression[0]].function.__name__}({', '.join(operands)}))"


def _parsed(operation: Operation) -> ast.FunctionDef:
    definition = ast.parse(textwrap.dedent(inspect.getsource(operation.function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    return definition


def _definition_of(operation: Operation) -> str:
    return ast.unparse(_parsed(operation))


def _globals_of(operation: Operation) -> list[str]:
    """The statements that give a function the names that it takes from its module."""
    tree, statements = list(ast.walk(_parsed(operation))), []
    for name in dict.fromkeys(node.id for node in tree if isinstance(node, ast.Name)):
        value = operation.function.__globals__.get(name)
        if value is None or name in operation.function.__code__.co_varnames:
            continue
        attributes = {node.attr for node in tree if isinstance(node, ast.Attribute) and ast.unparse(node.value) == name}
        if value is np.float32:
            statements += [] if name == "F" else [f"{name} = F"]
        elif isinstance(value, ModuleType):
            covered = value is np and name == "np" and attributes <= _NUMPY_IN_TEMPLATE
            statements += [] if covered else [f"import {value.__name__} as {name}"]
        elif type(value) in (int, float, bool):
            statements.append(f"{name} = {value!r}")
        else:
            cause = f"cannot be exported, because it uses {name}, which is not a number or a module"
            raise InputError(operation.function.__code__.co_filename, cause, operation.name)
    return statements
