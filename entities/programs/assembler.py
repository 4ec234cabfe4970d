"""Turns a listing of named expressions into flat code for the interpreter.

Rows are laid out as: observations, the random draw, actions, memory, constants, then working rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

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

    @property
    def first_constant_row(self) -> int:
        return FIRST_MEMORY_ROW + len(self.memory)

    @cached_property
    def layout(self) -> tuple[int, np.ndarray, np.ndarray, int, int]:
        """The first arguments of `decide_lanes`."""
        return self.address, self.code, self.constants, len(self.memory), self.rows


class Schedule:
    """What the wanted names need, in an order that can be run: no dead code, and nothing computed twice.

    A value is an input or `previous_` name, a parameter's name, a constant, or an index into `steps`.
    """

    def __init__(self, listing: Listing, wanted: tuple[str, ...]) -> None:
        self._listing = listing
        self._known: dict[tuple[str, tuple[str, ...]], int] = {}
        self._open: set[str] = set()
        self.steps: list[tuple[str, tuple[int | float | str, ...]]] = []
        self.values: dict[str, int | float | str] = {}
        self.memory: list[str] = []
        for name in wanted:
            self._resolve(name)
        for name in self.memory:  # grows while it is walked
            self._resolve(name)

    def _resolve(self, expression: Expression) -> int | float | str:
        if isinstance(expression, tuple):
            operands = tuple(self._resolve(operand) for operand in expression[1:])
            if expression[0] != HOLE and operands and all(isinstance(operand, float) for operand in operands):
                with np.errstate(all="ignore"):
                    return float(np.float32(OPERATIONS[expression[0]].function(*np.array(operands, np.float32))))
            step = self._known.setdefault((expression[0], tuple(map(repr, operands))), len(self.steps))
            if step == len(self.steps):
                self.steps.append((expression[0], operands))
            return step
        if not isinstance(expression, str):
            return float(expression)
        if expression not in self.values:
            self.values[expression] = self._resolve_name(expression)
        return self.values[expression]

    def _resolve_name(self, name: str) -> int | float | str:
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


def assemble(listing: Listing, actions: tuple[str, ...] = ACTIONS) -> Program:
    """Code that computes the given actions and carries the memory to the next step."""
    schedule = Schedule(listing, actions)
    row_of: dict[str, int] = {repr(name): row for row, name in enumerate(INPUTS)}
    row_of |= {repr(PREVIOUS + name): FIRST_MEMORY_ROW + k for k, name in enumerate(schedule.memory)}
    stores = [(FIRST_ACTION_ROW + ACTIONS.index(name), schedule.values[name]) for name in actions]
    stores += [(FIRST_MEMORY_ROW + k, schedule.values[name]) for k, name in enumerate(schedule.memory)]
    steps = [*schedule.steps, *(("copy", (value,)) for _, value in stores)]
    fixed_results = {len(schedule.steps) + k: row for k, (row, _) in enumerate(stores)}

    leaves = {repr(value): value for _, operands in steps for value in operands if not isinstance(value, int)}
    constants = [value for key, value in leaves.items() if key not in row_of]
    first_constant_row = FIRST_MEMORY_ROW + len(schedule.memory)
    row_of |= {repr(value): first_constant_row + k for k, value in enumerate(constants)}

    lines = list(_with_rows(steps, row_of, fixed_results, first_constant_row + len(constants)))
    hole_at = next((at for at, (name, _) in enumerate(lines) if name == HOLE), -1)
    code = np.zeros((len(lines) - (hole_at >= 0), INSTRUCTION_WORDS), WORD)
    for words, (name, rows) in zip(code, (line for line in lines if line[0] != HOLE), strict=True):
        words[: 1 + len(rows)] = opcode(name), *rows
    return Program(
        address=interpreter().address,
        code=code,
        constants=np.array([listing[value] if isinstance(value, str) else value for value in constants], np.float32),
        memory=tuple(schedule.memory),
        parameters={value: k for k, value in enumerate(constants) if isinstance(value, str)},
        rows=1 + max(FIRST_MEMORY_ROW, *(row for _, rows in lines for row in rows)),
        hole_at=hole_at,
        hole_rows=lines[hole_at][1] if hole_at >= 0 else (),
    )


def _with_rows(
    steps: list[tuple[str, tuple[int | float | str, ...]]],
    row_of: dict[str, int],
    fixed_results: dict[int, int],
    next_row: int,
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Give each step a result row, reusing rows so that all of them stay in the cache."""
    last_use = {value: at for at, (_, operands) in enumerate(steps) for value in operands if isinstance(value, int)}
    free: list[int] = []
    for at, (name, operands) in enumerate(steps):
        if at in fixed_results:
            row_of[repr(at)] = fixed_results[at]
        elif free:
            row_of[repr(at)] = free.pop()
        else:
            row_of[repr(at)], next_row = next_row, next_row + 1
        yield name, (row_of[repr(at)], *(row_of[repr(value)] for value in operands))
        # Freed only now: a loop whose result shares a row with an operand would not run as vectors.
        free += sorted({row_of[repr(value)] for value in operands if isinstance(value, int) and last_use[value] == at})
