"""The functions that rules are built from. They use IEEE arithmetic alone, so every machine agrees to the bit.

A truth value is 1 or 0, and anything above 0 counts as true. `F` keeps a literal from widening a lane to float64.
"""

from typing import Any

import numpy as np

from ...protocol.observation import STEP_S
from .registry import primitive

F: Any = np.float32


@primitive
def add(a: float, b: float) -> float:
    return a + b


@primitive
def subtract(a: float, b: float) -> float:
    return a - b


@primitive
def multiply(a: float, b: float) -> float:
    return a * b


@primitive
def divide(a: float, b: float) -> float:
    """A divisor nearer to zero than 0.001 counts as 0.001."""
    return a / (b if abs(b) > F(0.001) else F(0.001))


@primitive
def negate(a: float) -> float:
    return -a


@primitive
def min_(a: float, b: float) -> float:
    return a if a < b else b


@primitive
def max_(a: float, b: float) -> float:
    return a if a > b else b


@primitive
def abs_(a: float) -> float:
    return abs(a)


@primitive
def square(a: float) -> float:
    return a * a


@primitive
def sqrt(a: float) -> float:
    """The root of a negative number is 0."""
    return np.sqrt(a if a > F(0) else F(0))


@primitive
def less(a: float, b: float) -> float:
    return F(1) if a < b else F(0)


@primitive
def select(condition: float, then: float, otherwise: float) -> float:
    return then if condition > F(0) else otherwise


@primitive
def clamp(a: float, low: float, high: float) -> float:
    """What is not a number counts as `low`."""
    a = a if a > low else low
    return a if a < high else high


@primitive
def copy(a: float) -> float:
    return a


@primitive
def ease(earlier: float, target: float, running: float, lag_s: float) -> float:
    """One step of a first-order lag, which starts at its target."""
    return earlier + (target - earlier) * (F(STEP_S) / (F(STEP_S) + lag_s)) if running > F(0) else target
