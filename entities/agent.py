"""Agents, run without a network: one vehicle through `step`, or a fleet's columns through `decide`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ..protocol.documents import from_json, validate
from ..protocol.errors import InputError
from ..protocol.files import read_text, write_whole
from ..protocol.observation import COLUMNS, LIGHT_STATE, LIGHT_STATES, STEP_S
from .agent_file import MAX_AGENT_BYTES, AgentFile
from .programs.assembler import ACTIONS, assemble
from .programs.expression import check_known
from .programs.lanes import NO_DRAWS, decide_lanes
from .programs.registry import OPERATIONS

ACCELERATION, YAW_RATE, CONTEXT, EVOLVED = range(len(ACTIONS))
ACTION_ROWS = len(ACTIONS)

MAX_STEP_S = 60.0

_COLUMN_ROWS = {name: row for row, name in enumerate(COLUMNS)}
_OTHER_TIDY_COLUMNS = frozenset(("driver", "run", "t", "x", "y"))  # so that a log's row can be passed as it is
_LIGHT_CODES = {name: float(code) for code, name in enumerate(LIGHT_STATES)} | {"": math.nan}
_UNOBSERVED = [math.nan] * len(COLUMNS)


class Action(NamedTuple):
    acceleration: float  # m/s^2
    yaw_rate: float  # rad/s, left positive
    context: str


class Agent:
    """A driver, compiled from its file."""

    def __init__(self, file: AgentFile, source: object = "agent") -> None:
        try:
            self.program = assemble(file.listing())
        except ValueError as error:
            raise InputError(source, str(error)) from None
        by_opcode = list(OPERATIONS.values())
        sensors = sorted({by_opcode[code].name for code in self.program.code[:, 0] if by_opcode[code].is_sensor})
        self.file = file.model_copy(update={"sensors": tuple(sensors)})
        self.name = file.name
        self.context_names = file.speed.context_names
        self.steering = file.steering.kind
        self.memory_rows = len(self.program.memory)
        self._observed = np.zeros((len(COLUMNS), 1), np.float32)
        self._actions = np.zeros((ACTION_ROWS, 1), np.float32)
        self.reset()

    @classmethod
    def from_json(cls, text: str, source: object = "agent") -> Self:
        return cls(from_json(AgentFile, text, source), source)

    def to_json(self) -> str:
        return json.dumps(self.file.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n"

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        write_whole(Path(path), self.to_json(), overwrite)

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled code has another address in another process, so a copy is built anew, and starts reset.
        return type(self).from_json, (self.to_json(),)

    def reset(self, seed: int = 0, variability: bool = False) -> None:
        """Forget the drive so far. With `variability`, the seed picks one of the ways this driver might drive."""
        self._memory = np.zeros((self.memory_rows, 1), np.float32)
        self._random = np.random.default_rng(seed % 2**64) if variability else None
        self._since_decision_s = STEP_S  # so that the first step decides

    def step(self, observation: Mapping[str, Any], dt: float = STEP_S) -> Action:
        """The action for the next `dt` seconds. A missing key means none in sight, or unknown.

        Agents decide every 0.1 s: shorter steps hold the last action, and longer ones decide several times.
        """
        if not 0 < dt <= MAX_STEP_S:
            raise InputError("dt", f"must be more than 0 and at most {MAX_STEP_S:g} s, not {dt!r}")
        self._observed[:, 0] = _as_column(observation)
        while self._since_decision_s > STEP_S - 1e-6:
            self._since_decision_s -= STEP_S
            draws = self._random.standard_normal(1, np.float32) if self._random else NO_DRAWS
            decide_lanes(*self.program.layout, self._observed, draws, self._memory, self._actions, 0, 1)
        self._since_decision_s += dt
        acceleration, yaw_rate, context, _ = self._actions.ravel().tolist()
        return Action(acceleration, yaw_rate, self.context_names[int(context)])

    def decide(
        self,
        observations: np.ndarray,
        memory: np.ndarray,
        actions: np.ndarray,
        start: int,
        stop: int,
        draws: np.ndarray | None = None,
    ) -> None:
        """One decision for each of lanes `start` to `stop`. Threads may work on different lanes at once.

        The arrays are float32: observations [len(COLUMNS), n], memory [memory_rows or more, n], zeroed for a new
        vehicle, and actions [ACTION_ROWS, n]. Draws [n] of unit variance switch the driver's variability on.
        """
        rows_fit = len(observations) == len(COLUMNS) and len(memory) >= self.memory_rows and len(actions) == ACTION_ROWS
        lanes = min(array.shape[-1] for array in (observations, memory, actions, actions if draws is None else draws))
        if not (rows_fit and 0 <= start <= stop <= lanes):
            raise ValueError(f"lanes {start} to {stop} of {self.name} do not fit the arrays given")
        draws = NO_DRAWS if draws is None else draws
        decide_lanes(*self.program.layout, observations, draws, memory, actions, start, stop)


def _as_column(observation: Mapping[str, Any]) -> list[float]:
    column = _UNOBSERVED.copy()
    for key, value in observation.items():
        row = _COLUMN_ROWS.get(key)
        try:
            if row is None:
                if key not in _OTHER_TIDY_COLUMNS:
                    check_known(key, COLUMNS, "key", otherwise=f"the keys are {', '.join(COLUMNS)}")
            elif row == LIGHT_STATE and isinstance(value, str):
                column[row] = _LIGHT_CODES[value.lower()]
            elif value is not None and value != "":
                number = float(value)
                column[row] = math.copysign(1e30, number) if abs(number) > 1e30 else number  # to fit float32
        except KeyError:
            raise InputError("observation", f"must be green, yellow or red, not {value!r}", key) from None
        except (TypeError, ValueError) as error:
            raise InputError("observation", str(error), "" if row is None else key) from None
    return column


def load_agent(path: str | Path) -> Agent:
    """The agent in a file. Raises InputError, with the place and the cause, if the file is malformed."""
    return Agent.from_json(read_text(Path(path), MAX_AGENT_BYTES), path)


def doctrine_agent(**parameters: float) -> Agent:
    """The rule-book driver; the parameters are those of `Doctrine`."""
    return Agent(validate(AgentFile, {"name": "doctrine", "speed": {"kind": "idm", **parameters}}, "doctrine"))
