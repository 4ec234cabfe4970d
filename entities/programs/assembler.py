"""Turns a listing of named expressions into flat code for the interpreter.

Rows are laid out as: observations, the random draw, actions, memory, constants, then working rows.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...protocol.observation import COLUMNS
from .expression import Expression, check_known
from .interpreter import INSTRUCTION_WORDS, WORD, interpreter
from .registry import OPERATIONS, opcode

INPUTS = (*(f"observed_{column}" for column in COLUMNS), "draw")
ACTIONS = ("commanded_acceleration", "yaw_rate", "context", "evolved")
DRAW_ROW = len(COLUMNS)
FIRST_ACTION_ROW = len(INPUTS)
FIRST_MEMORY_ROW = FIRST_ACTION_ROW + len(ACTIONS)

PREVIOUS = "previous_"
HOLE = "hole"  # stands for a rule that the learner will splice in; its operands are what that rule may read

# Each name's expression. Sensors need no entry; `previous_x` is x one step ago; a bare number is a parameter.
Listing = dict[str, Expression]
Value = int | float | str  # an index into a schedule's steps; a constant; an input, `previous_` or parameter name
Step = tuple[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Program:
    address: int  # of the interpreter
    code: np.ndarray  # [instructions, INSTRUCTION_WORDS]
    constants: np.ndarray  # the values of the rows that follow the memory
    memory: tuple[str, ...]  # the names whose previous values are kept
    parameters: dict[str, int]  # the listing's parameters, as indices into `constants`
    rows: int
    hole_at: int  # where in `code` a spliced rule belongs, or -1
    hole_rows: tuple[int, ...]  # that rule's result row, then its operands' rows
    needed_for: np.ndarray  # [instructions, 1 + those operands]: for the actions, or for a rule that reads the operand

    @property
    def first_constant_row(self) -> int:
        return FIRST_MEMORY_ROW + len(self.memory)

    @cached_property
    def layout(self) -> tuple[int, np.ndarray, np.ndarray, int, int]:
        """The first arguments of `decide_lanes`."""
        return self.address, self.code, self.constants, len(self.memory), self.rows


class Schedule:
    """What the wanted names mention, in an order that can be run, with nothing computed twice."""

    def __init__(self, listing: Listing, wanted: tuple[str, ...]) -> None:
        self._listing = listing
        self._known: dict[tuple[str, tuple[str, ...]], int] = {}
        self._open: set[str] = set()
        self.steps: list[Step] = []
        self.values: dict[str, Value] = {}
        self.memory: list[str] = []
        for name in wanted:
            self._resolve(name)
        for name in self.memory:  # grows while it is walked
            if str(self._resolve(name)).startswith(PREVIOUS):  # that row may be overwritten before this one is
                self.values[name] = self._resolve(("copy", name))

    def needed_by(self, values: Iterable[Value]) -> set[Value]:
        """The steps and names on which some values depend, now or a step later. What a hole reads is left out."""
        needed: set[Value] = set()
        unread = list(values)
        while unread:
            value = unread.pop()
            if isinstance(value, float) or value in needed:
                continue
            needed.add(value)
            if isinstance(value, int) and self.steps[value][0] != HOLE:
                unread += self.steps[value][1]
            elif isinstance(value, str) and value.startswith(PREVIOUS):
                unread.append(self.values[value.removeprefix(PREVIOUS)])
        return needed

    def _resolve(self, expression: Expression) -> Value:
        if isinstance(expression, tuple):
            operands = tuple(self._resolve(operand) for operand in expression[1:])
            if expression[0] != HOLE and operands and all(isinstance(operand, float) for operand in operands):
                with np.errstate(all="ignore"):
                    return float(np.float32(OPERATIONS[expression[0]].function(*np.array(operands, np.float32))))
            if expression[0] == "select" and repr(operands[1]) == repr(operands[2]):
                return operands[1]
            if expression[0] in ("multiply", "divide") and repr(operands[1]) == "1.0":
                return operands[0]
            step = self._known.setdefault((expression[0], tuple(map(repr, operands))), len(self.steps))
            if step == len(self.steps):
                self.steps.append((expression[0], operands))
            return step
        if not isinstance(expression, str):
            return float(expression)
        if expression not in self.values:
            self.values[expression] = self._resolve_name(expression)
        return self.values[expression]

    def _resolve_name(self, name: str) -> Value:
        if name in INPUTS or isinstance(self._listing.get(name), int | float):
            return name
        if name.startswith(PREVIOUS):
            self.memory.append(name.removeprefix(PREVIOUS))
            return name
        if name in self._open:
            raise ValueError(f"{name!r} depends on itself")
        self._open.add(name)
        if name in self._listing:
            return self._resolve(self._listing[name])
        check_known(name, [key for key, operation in OPERATIONS.items() if operation.is_sensor], "sensor")
        return self._resolve((name, *OPERATIONS[name].operands))


class _Line(NamedTuple):
    name: str
    operands: tuple[Value, ...]
    result: int | None  # the step that it computes, or None if it only copies to `row`
    row: int | None  # where its result must go, or None for a working row
    serves: Value  # it can be left out unless this is needed


def assemble(listing: Listing, actions: tuple[str, ...] = ACTIONS) -> Program:
    """Code that computes the given actions and carries the memory to the next step. None of it is dead."""
    schedule = Schedule(listing, actions)
    needs = [schedule.needed_by(schedule.values[name] for name in actions) | set(actions)]
    for at, (name, operands) in enumerate(schedule.steps):
        if name == HOLE and at in needs[0]:
            needs += [schedule.needed_by([operand]) for operand in operands]
    needed = set().union(*needs)
    memory = tuple(name for name in schedule.memory if PREVIOUS + name in needed)
    row_of = {repr(name): row for row, name in enumerate(INPUTS)}
    row_of |= {repr(PREVIOUS + name): FIRST_MEMORY_ROW + k for k, name in enumerate(memory)}
    stores = {name: (FIRST_ACTION_ROW + ACTIONS.index(name), schedule.values[name]) for name in actions}
    stores |= {PREVIOUS + name: (row_of[repr(PREVIOUS + name)], schedule.values[name]) for name in memory}
    lines = _lines({at: step for at, step in enumerate(schedule.steps) if at in needed}, stores)

    leaves = {repr(value): value for line in lines for value in line.operands if not isinstance(value, int)}
    constants = [value for key, value in leaves.items() if key not in row_of]
    first_constant_row = FIRST_MEMORY_ROW + len(memory)
    row_of |= {repr(value): first_constant_row + k for k, value in enumerate(constants)}

    placed = list(zip(lines, _rows_of(lines, row_of, first_constant_row + len(constants)), strict=True))
    hole_at = next((at for at, line in enumerate(lines) if line.name == HOLE), -1)
    instructions = [(line, rows) for line, rows in placed if line.name != HOLE]
    code = np.zeros((len(instructions), INSTRUCTION_WORDS), WORD)
    for words, (line, rows) in zip(code, instructions, strict=True):
        words[: 1 + len(rows)] = opcode(line.name), *rows
    needed_for = [[line.serves in need for need in needs] for line, _ in instructions]
    return Program(
        address=interpreter().address,
        code=code,
        constants=np.array([listing[value] if isinstance(value, str) else value for value in constants], np.float32),
        memory=memory,
        parameters={value: k for k, value in enumerate(constants) if isinstance(value, str)},
        rows=1 + max(FIRST_MEMORY_ROW, *(row for _, rows in placed for row in rows)),
        hole_at=hole_at,
        hole_rows=placed[hole_at][1] if hole_at >= 0 else (),
        needed_for=np.array(needed_for, bool).reshape(len(code), len(needs)),
    )


def _lines(steps: dict[int, Step], stores: dict[str, tuple[int, Value]]) -> list[_Line]:
    """A step writes straight to an action's or the memory's row, unless that row's old value is still to be read."""
    last_read = {value: at for at, (_, operands) in steps.items() for value in operands if isinstance(value, str)}
    last_read |= {value: math.inf for _, value in stores.values() if isinstance(value, str)}
    rows: dict[int, int] = {}
    copies = []
    for name, (row, value) in stores.items():
        if isinstance(value, int) and value not in rows and last_read.get(name, value) <= value:
            rows[value] = row
        else:
            copies.append(_Line("copy", (value,), None, row, name))
    return [*(_Line(*step, at, rows.get(at), at) for at, step in steps.items()), *copies]


def _rows_of(lines: list[_Line], row_of: dict[str, int], first_working_row: int) -> Iterator[tuple[int, ...]]:
    """Each line's result row, then its operands'. Working rows are reused, so that all of them stay in the cache."""
    last_use = {repr(value): at for at, line in enumerate(lines) for value in line.operands}
    free: list[int] = []
    unused = itertools.count(first_working_row)
    for at, line in enumerate(lines):
        operand_rows = [row_of[repr(value)] for value in line.operands]
        spent = {row_of[repr(value)] for value in line.operands if last_use[repr(value)] == at}
        free += sorted(row for row in spent if row >= first_working_row)
        row = line.row or (free.pop() if free else next(unused))
        row_of[repr(line.result)] = row
        yield row, *operand_rows
