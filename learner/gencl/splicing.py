"""Compiles an evolving rule into the hole in its agent's program."""

import numpy as np

from ...entities.programs.interpreter import INSTRUCTION_WORDS
from ...protocol.jit import inner
from .trees import CONSTANT, MAX_NODES, Grammar

SPARE_ROWS = 2 * MAX_NODES  # a row for each constant, then one for each place on the stack


@inner
def splice(
    tree: np.ndarray,
    size: int,
    grammar: Grammar,
    template: np.ndarray,
    first_spare_row: int,
    code: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int]:
    """Write the template into `code` with the rule in its hole. Returns the code's length and the constants' count.

    The rule's k-th constant from its end is put in `values[k]`, and read from spare row k. Sensors that the rule
    does not read are left out.
    """
    stack, wanted = np.empty(MAX_NODES, np.int64), np.zeros(grammar.needed_for.shape[1], np.bool_)
    wanted[0] = True
    for at in range(size):
        wanted[max(1 + tree[at]["code"] - grammar.first_terminal, 0)] = True
    length = _put_needed(code, 0, template, 0, grammar.hole_at, grammar.needed_for, wanted)
    depth = constants = 0
    for at in range(size - 1, -1, -1):
        node = tree[at]["code"]
        row = grammar.word[node]
        if node == CONSTANT:
            row, values[constants] = first_spare_row + constants, tree[at]["value"]
            constants += 1
        elif grammar.arity[node]:
            code[length, 0] = grammar.word[node]
            for operand in range(grammar.arity[node]):
                depth -= 1
                code[length, 2 + operand] = stack[depth]
            row = code[length, 1] = first_spare_row + MAX_NODES + depth if at else grammar.result_row
            length += 1
        stack[depth] = row
        depth += 1
    if size == 1:
        code[length, 0], code[length, 1], code[length, 2] = grammar.copy_opcode, grammar.result_row, stack[0]
        length += 1
    return _put_needed(code, length, template, grammar.hole_at, len(template), grammar.needed_for, wanted), constants


@inner
def _put_needed(
    code: np.ndarray, length: int, template: np.ndarray, start: int, stop: int, needed: np.ndarray, wanted: np.ndarray
) -> int:
    for at in range(start, stop):
        is_needed = False
        for reader in range(len(wanted)):
            is_needed |= needed[at, reader] & wanted[reader]
        for word in range(INSTRUCTION_WORDS):
            code[length, word] = template[at, word]
        length += is_needed
    return length


@inner
def set_constants(tree: np.ndarray, size: int, values: np.ndarray) -> None:
    """Put back the constants that `splice` took out."""
    constants = 0
    for at in range(size - 1, -1, -1):
        if tree[at]["code"] == CONSTANT:
            tree[at]["value"] = values[constants]
            constants += 1
