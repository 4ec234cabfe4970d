"""Rewrites a rule into a shorter one of the same value, up to rounding, and into the form that people read best."""

import math

import numpy as np

from ...entities.programs.expression import Expression, size_of, with_leaves
from ...entities.programs.registry import OPERATIONS

SIGNIFICANT_DIGITS = 4

Sum = dict[Expression, float]  # each term's factor; the term 1.0 holds the constant


def simplified(rule: Expression) -> Expression:
    """Constants are folded, and like terms collected."""
    return min(_written(_as_sum(rule)), rule, key=size_of)


def as_condition(rule: Expression) -> Expression:
    """A rule that switches, as a comparison whose first term has no factor: `braking_to_stop < 2.4`."""
    terms = _as_sum(rule)
    lead = next((term for term in terms if term != 1.0), None)
    if lead is None:
        return float(terms.get(1.0, 0) > 0)
    if isinstance(lead, tuple) and lead[0] == "less" and terms == {lead: 1.0}:
        return lead
    rest = _written({term: -factor / terms[lead] for term, factor in terms.items() if term != lead})
    return ("less", rest, lead) if terms[lead] > 0 else ("less", lead, rest)


def rounded(rule: Expression) -> Expression:
    return with_leaves(
        rule, lambda leaf: leaf if isinstance(leaf, str) else float(np.float32(f"{leaf:.{SIGNIFICANT_DIGITS}g}"))
    )


def _as_sum(rule: Expression) -> Sum:
    if not isinstance(rule, tuple):
        return {rule: 1.0} if isinstance(rule, str) else _scaled({1.0: 1.0}, rule)
    name, operands = rule[0], [_as_sum(operand) for operand in rule[1:]]
    constants = [operand.get(1.0, 0.0) if set(operand) <= {1.0} else None for operand in operands]
    if None not in constants:
        with np.errstate(all="ignore"):
            value = float(OPERATIONS[name].function(*np.array(constants, np.float32)))
        if math.isfinite(value):
            return _scaled({1.0: 1.0}, value)
    match name, constants:
        case (("add" | "subtract"), _):
            first, second = operands[0], _scaled(operands[1], 1 if name == "add" else -1)
            return _scaled({term: first.get(term, 0) + second.get(term, 0) for term in first | second}, 1)
        case "multiply", [float(factor), None]:
            return _scaled(operands[1], factor)
        case "multiply", [None, float(factor)]:
            return _scaled(operands[0], factor)
        case "divide", [None, float(divisor)] if abs(divisor) > 0.001:
            return _scaled(operands[0], 1 / divisor)
        case "multiply", [None, None]:
            (first, a), (second, b) = map(_factored, operands)
            return {("square", first) if first == second else (name, first, second): a * b}
        case "divide", [None, None]:
            dividend, factor = _factored(operands[0])
            return {(name, dividend, _written(operands[1])): factor}
        case "square", [None]:
            term, factor = _factored(operands[0])
            return {(name, term): factor * factor}
        case (("min" | "max"), _) if operands[0] == operands[1]:
            return operands[0]
    return {(name, *map(_written, operands)): 1.0}


def _scaled(terms: Sum, factor: float) -> Sum:
    return {term: own * factor for term, own in terms.items() if own * factor != 0}


def _factored(terms: Sum) -> tuple[Expression, float]:
    return next(iter(terms.items())) if len(terms) == 1 else (_written(terms), 1.0)


def _written(terms: Sum) -> Expression:
    """The sum with its positive terms first, and with a common factor taken out if that is shorter."""
    plain, sizes = _chain(terms), [abs(factor) for factor in terms.values()]
    for factor in [factor for factor in terms.values() if sizes.count(abs(factor)) > 1]:
        rest = _chain({term: own / factor for term, own in terms.items()})
        plain = min(plain, ("multiply", float(np.float32(factor)), rest), key=size_of)
    return plain


def _chain(terms: Sum) -> Expression:
    def weighted(term: Expression, factor: float) -> Expression:
        factor = float(np.float32(factor))
        return factor if term == 1.0 else term if factor == 1 else ("multiply", factor, term)

    ordered = sorted(terms.items(), key=lambda item: item[1] < 0)
    total = weighted(*ordered[0]) if ordered else 0.0
    for term, factor in ordered[1:]:
        total = ("add" if factor > 0 else "subtract", total, weighted(term, abs(factor)))
    return total
