"""Expressions, and their text: the arithmetic that agent files hold and people read. Parsing runs no code."""

import ast
import difflib
from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias

import numpy as np

from . import primitives, sensors  # noqa: F401  # pyright: ignore[reportUnusedImport]  (they register themselves)
from .registry import OPERATIONS

# A constant, a name, or a primitive's name followed by its operands.
Expression: TypeAlias = "float | str | tuple[str, *tuple[Expression, ...]]"

MAX_CHARACTERS = 4000
MAX_DEPTH = 48
LARGEST_CONSTANT = 1e30

_INFIX = {"less": ("<", 1), "add": ("+", 2), "subtract": ("-", 2), "multiply": ("*", 3), "divide": ("/", 3)}
_PREFIX_BINDING = 4
_PLUGIN_HINT = "if it is from a module of your own, pass --plugin"
_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}


def parse(text: str) -> Expression:
    """Read an expression, or raise ValueError with the cause."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the rule is longer than the limit of {MAX_CHARACTERS} characters")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval")
    except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
        raise ValueError(f"the rule cannot be read ({getattr(error, 'msg', 'it is nested too deeply')})") from None
    return _convert(tree.body, MAX_DEPTH)


def _convert(node: ast.expr, depth_left: int) -> Expression:
    def call(name: str, *operands: ast.expr) -> Expression:
        if depth_left == 0:
            raise ValueError(f"the rule is nested deeper than the limit of {MAX_DEPTH}")
        return (name, *(_convert(operand, depth_left - 1) for operand in operands))

    match node:
        case ast.Constant(value=int() | float() as value):
            return _constant(value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return _constant(-value)
        case ast.Name(id=name):
            return name
        case ast.UnaryOp(op=ast.USub()):
            return call("negate", node.operand)
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return call(_ARITHMETIC[type(node.op)], node.left, node.right)
        case ast.Compare(ops=[ast.Lt()], comparators=[right]):
            return call("less", node.left, right)
        case ast.Compare(ops=[ast.Gt()], comparators=[right]):
            return call("less", right, node.left)
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            check_known(name, [key for key, operation in OPERATIONS.items() if not operation.is_sensor], "function")
            if len(node.args) != len(OPERATIONS[name].operands):
                raise ValueError(f"{name} takes {len(OPERATIONS[name].operands)} values, not {len(node.args)}")
            return call(name, *node.args)
    raise ValueError("a rule may hold only numbers, names, + - * / < > and function calls")


def _constant(value: float) -> float:
    if not abs(value) <= LARGEST_CONSTANT:
        raise ValueError(f"a number is beyond the limit of {LARGEST_CONSTANT:g}")
    return float(np.float32(value))


def check_known(name: str, known: Collection[str], kind: str, otherwise: str = _PLUGIN_HINT) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(name, known, 1, cutoff=0.75)
        hint = f"did you mean {nearest[0]!r}?" if nearest else otherwise
        raise ValueError(f"unknown {kind} {name!r}; {hint}")


def text_of(expression: Expression, binding: int = 0) -> str:
    """The text that parses back to the same expression, with constants exact as float32."""
    if isinstance(expression, str):
        return expression
    if not isinstance(expression, tuple):
        return str(np.float32(expression)).removesuffix(".0") if expression else "0"
    name, *operands = expression
    if name == "negate" and isinstance(operands[0], str | tuple):
        return "-" + text_of(operands[0], _PREFIX_BINDING)
    if name not in _INFIX:
        return f"{name}({', '.join(map(text_of, operands))})"
    symbol, own = _INFIX[name]
    text = f"{text_of(operands[0], own + (name == 'less'))} {symbol} {text_of(operands[1], own + 1)}"
    return f"({text})" if own < binding else text


def nodes(expression: Expression) -> Iterator[Expression]:
    """Every sub-expression, in prefix order."""
    yield expression
    if isinstance(expression, tuple):
        for operand in expression[1:]:
            yield from nodes(operand)


def size_of(expression: Expression) -> int:
    return 1 + sum(map(size_of, expression[1:])) if isinstance(expression, tuple) else 1


def names_in(expression: Expression) -> list[str]:
    return list(dict.fromkeys(node for node in nodes(expression) if isinstance(node, str)))


def with_leaves(expression: Expression, replace: Callable[[float | str], Expression]) -> Expression:
    """The expression with each constant and name replaced, from left to right."""
    if isinstance(expression, tuple):
        return (expression[0], *(with_leaves(operand, replace) for operand in expression[1:]))
    return replace(expression)


def substitute(expression: Expression, values: dict[str, Expression]) -> Expression:
    return with_leaves(expression, lambda leaf: values.get(leaf, leaf) if isinstance(leaf, str) else leaf)
