"""Rules as evolution holds them: flat prefix arrays, in which a subtree is a slice. How they vary."""

from typing import NamedTuple

import numpy as np

from ...protocol.jit import inner, kernel, scalar

NODE = np.dtype([("code", np.int32), ("value", np.float32)])
MAX_NODES = 40  # a rule that fits on two lines; it also bounds the depth
BUFFER_NODES = 4 * MAX_NODES  # room for any offspring, before an oversized one is rejected

# Codes: the constant, then the two functions that every grammar has, then its other functions, then its terminals.
CONSTANT, ADD, MULTIPLY = range(3)


class Grammar(NamedTuple):
    """What a rule may be made of, by code, and where it goes in the agent's program."""

    arity: np.ndarray
    word: np.ndarray  # a function's opcode, or a terminal's row
    scale: np.ndarray  # a terminal's typical size
    first_terminal: int
    first_call: int  # the last terminals are other contexts' accelerations
    joins: np.ndarray  # for each function, how many of its first operands may hold such a call
    copy_opcode: int
    hole_at: int
    result_row: int
    needed_for: np.ndarray  # [instructions, 1 + terminals]: for the agent, or for a rule that reads that terminal


@scalar
def uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) from SplitMix64 (Steele, Lea and Flood 2014); `state` is one uint64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inner
def below(state: np.ndarray, count: int) -> int:
    return int(uniform(state) * count)


@inner
def _signed(state: np.ndarray) -> float:
    """A factor of either sign between 0.3 and 2."""
    return (0.3 + 1.7 * uniform(state)) * (2 * below(state, 2) - 1)


@inner
def subtree_end(tree: np.ndarray, arity: np.ndarray, start: int) -> int:
    wanted = 1
    while wanted:
        wanted += arity[tree[start]["code"]] - 1
        start += 1
    return start


@scalar
def _put(tree: np.ndarray, at: int, code: int, value: float = 0.0) -> int:
    tree[at]["code"], tree[at]["value"] = code, value
    return at + 1


@inner
def copy_nodes(tree: np.ndarray, at: int, source: np.ndarray, start: int, stop: int) -> int:
    for k in range(start, stop):
        at = _put(tree, at, source[k]["code"], source[k]["value"])
    return at


@inner
def _terminal(grammar: Grammar, state: np.ndarray) -> int:
    return grammar.first_terminal + below(state, len(grammar.arity) - grammar.first_terminal)


@inner
def _function(grammar: Grammar, state: np.ndarray) -> int:
    return ADD + below(state, grammar.first_terminal - ADD)


@inner
def _put_term(tree: np.ndarray, at: int, grammar: Grammar, state: np.ndarray, size: float) -> int:
    """A weighted terminal, or a weighted function of terminals, whose value is roughly `size`."""
    weight = _put(tree, at, MULTIPLY)
    at, typical = weight + 1, 1.0
    operands = 1
    if uniform(state) < 0.35:
        function = _function(grammar, state)
        at, operands = _put(tree, at, function), grammar.arity[function]
    for _ in range(operands):
        terminal = _terminal(grammar, state)
        at = _put(tree, at, terminal)
        typical = typical * grammar.scale[terminal]
    _put(tree, weight, CONSTANT, size * _signed(state) / typical)
    return at


@inner
def _put_piece(tree: np.ndarray, at: int, grammar: Grammar, state: np.ndarray) -> int:
    """One of the small pieces that rules are put together from."""
    kind, terminal = below(state, 8), _terminal(grammar, state)
    if kind < 2:
        return _put(tree, at, CONSTANT, _signed(state) * (grammar.scale[terminal] if kind else 1.0))
    if kind < 5:
        return _put(tree, at, terminal)
    if kind == 5:
        at = _put(tree, _put(tree, at, ADD), terminal)
        return _put(tree, at, CONSTANT, 0.5 * _signed(state) * grammar.scale[terminal])
    if kind == 6:
        at = _put(tree, _put(tree, at, ADD), CONSTANT, _signed(state))
    return _put_term(tree, at, grammar, state, 1.0)


@inner
def _put_random(tree: np.ndarray, at: int, grammar: Grammar, state: np.ndarray, functions: int) -> int:
    """A random subtree of at most so many functions over small pieces."""
    wanted = 1
    while wanted:
        if functions and (wanted == 1 or uniform(state) < 0.5):
            function = ADD if uniform(state) < 0.3 else _function(grammar, state)
            at, wanted, functions = _put(tree, at, function), wanted + grammar.arity[function] - 1, functions - 1
        else:
            at, wanted = _put_piece(tree, at, grammar, state), wanted - 1
    return at


@inner
def _put_weighted_sum(tree: np.ndarray, at: int, grammar: Grammar, state: np.ndarray) -> int:
    """A constant and some of the sensors, with random weights: a shape that tuning does much with."""
    sensors, taken = grammar.first_call - grammar.first_terminal, 0
    for terminal in range(grammar.first_terminal, grammar.first_call):
        if taken < 5 and uniform(state) < min(3.5 / sensors, 0.8):
            at = _put(tree, _put(tree, at, ADD), MULTIPLY)
            at = _put(tree, _put(tree, at, CONSTANT, 0.5 * _signed(state) / grammar.scale[terminal]), terminal)
            taken += 1
    return _put(tree, at, CONSTANT, 0.5 * _signed(state))


@inner
def _misplaced_calls(tree: np.ndarray, size: int, grammar: Grammar) -> int:
    """Another context's acceleration may be limited or added to. As a factor or a divisor it would mean nothing."""
    holds_call = np.empty(BUFFER_NODES, np.bool_)
    depth = misplaced = 0
    for at in range(size - 1, -1, -1):
        code = tree[at]["code"]
        found = code >= grammar.first_call
        for operand in range(grammar.arity[code]):
            depth -= 1
            misplaced += int(holds_call[depth] and operand >= grammar.joins[code])
            found |= holds_call[depth]
        holds_call[depth] = found
        depth += 1
    return misplaced


@inner
def _spare_constants(tree: np.ndarray, size: int, arity: np.ndarray) -> int:
    """A function of constants, or `2 * (3 * x)`, says no more than one constant would, and takes longer to tune."""
    spare = 0
    for at in range(size):
        code, constants = tree[at]["code"], 0
        for operand in range(arity[code]):
            constants += tree[at + 1 + operand]["code"] == CONSTANT
        spare += int(0 < arity[code] == constants)
        if ADD <= code <= MULTIPLY and tree[at + 1]["code"] == CONSTANT and tree[at + 2]["code"] == code:
            spare += int(tree[at + 3]["code"] == CONSTANT)
    return spare


@inner
def _flaws(tree: np.ndarray, size: int, grammar: Grammar) -> int:
    return _misplaced_calls(tree, size, grammar) + _spare_constants(tree, size, grammar.arity)


@kernel
def random_rule(tree: np.ndarray, grammar: Grammar, state: np.ndarray) -> int:
    """Write a rule from nothing into a buffer of BUFFER_NODES, and return its size, which is at most MAX_NODES."""
    while True:
        at, function, calls = 0, _function(grammar, state), len(grammar.arity) - grammar.first_call
        if calls and grammar.arity[function] == 2 and uniform(state) < 0.9:
            at = _put(tree, _put(tree, at, function), grammar.first_call + below(state, calls))
        if uniform(state) < 0.4:
            at = _put_weighted_sum(tree, at, grammar, state)
        else:
            at = _put_random(tree, at, grammar, state, 1 + below(state, 3))
        if at <= MAX_NODES and not _flaws(tree, at, grammar):
            return at


@kernel
def vary(child: np.ndarray, parent: np.ndarray, donor: np.ndarray, grammar: Grammar, state: np.ndarray) -> int:
    """Write an offspring into a buffer of BUFFER_NODES, and return its size, which is at most MAX_NODES."""
    size = subtree_end(parent, grammar.arity, 0)
    while True:
        start = below(state, size)
        stop = subtree_end(parent, grammar.arity, start)
        at = copy_nodes(child, 0, parent, 0, start)
        at = _put_changed(child, at, parent, start, stop, donor, grammar, state)
        at = copy_nodes(child, at, parent, stop, size)
        if at <= MAX_NODES and _flaws(child, at, grammar) <= _flaws(parent, size, grammar):
            return at


@inner
def _put_changed(
    child: np.ndarray,
    at: int,
    parent: np.ndarray,
    start: int,
    stop: int,
    donor: np.ndarray,
    grammar: Grammar,
    state: np.ndarray,
) -> int:
    """What takes the place of the parent's subtree. The first three changes start as no change, for tuning to grow."""
    choice, code = uniform(state), parent[start]["code"]
    if choice < 0.15:  # add a faint term
        at = copy_nodes(child, _put(child, at, ADD), parent, start, stop)
        return _put_term(child, at, grammar, state, 0.03)
    if choice < 0.23:  # add an offset, or a factor
        offset = below(state, 2)
        at = _put(
            child, _put(child, at, ADD if offset else MULTIPLY), CONSTANT, 0.1 * _signed(state) if offset else 1.0
        )
        return copy_nodes(child, at, parent, start, stop)
    if choice < 0.28:  # let a terminal modulate it
        at = copy_nodes(child, _put(child, at, MULTIPLY), parent, start, stop)
        return _put_term(child, _put(child, _put(child, at, ADD), CONSTANT, 1.0), grammar, state, 0.03)
    if choice < 0.48:  # make it an operand of a new function
        function = _function(grammar, state)
        at, place = _put(child, at, function), below(state, grammar.arity[function])
        for operand in range(grammar.arity[function]):
            at = (
                copy_nodes(child, at, parent, start, stop)
                if operand == place
                else _put_piece(child, at, grammar, state)
            )
        return at
    if choice < 0.62:  # shrink it to one of its own subtrees, or to a constant
        inside = start + below(state, stop - start)
        if inside == start:
            return _put(
                child, at, CONSTANT, parent[start]["value"] * _signed(state) if code == CONSTANT else _signed(state)
            )
        return copy_nodes(child, at, parent, inside, subtree_end(parent, grammar.arity, inside))
    if choice < 0.76:  # change its root alone
        other = _function(grammar, state) if grammar.arity[code] else _terminal(grammar, state)
        other = other if grammar.arity[other] == grammar.arity[code] and code != CONSTANT else code
        value = parent[start]["value"] * (1 + 0.25 * _signed(state) * uniform(state))
        return copy_nodes(child, _put(child, at, other, value), parent, start + 1, stop)
    if choice < 0.88:  # crossover
        taken = below(state, subtree_end(donor, grammar.arity, 0))
        return copy_nodes(child, at, donor, taken, subtree_end(donor, grammar.arity, taken))
    return _put_random(child, at, grammar, state, below(state, 3))
