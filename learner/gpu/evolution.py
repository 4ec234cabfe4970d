"""Evolves islands side by side: one launch assesses a brood from each, with a block of threads for each child."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.core.errors import NumbaError
from numba.cuda.core.errors import NumbaPerformanceWarning  # pyright: ignore[reportMissingImports]
from numba.cuda.cudadrv.driver import CudaAPIError  # pyright: ignore[reportMissingImports]

from ...entities.programs.registry import OPERATIONS, Operation
from ...entities.programs.rows import LANES, meet
from ...protocol.errors import InputError
from ..closed_loop.episodes import Lanes
from ..closed_loop.rollout import Machine, new_machine, residual_rows
from ..closed_loop.tuning import Workspace
from ..gencl.island import Population, Rules, Trials, admit, assess, breed, new_rules, new_trials
from ..gencl.rule_search import Island, RuleSearch
from ..gencl.splicing import SPARE_ROWS
from ..gencl.trees import MAX_NODES
from ..workers import WorkersError
from .porting import Port, cuda

MOST_CHILDREN = 1024  # in one launch, which bounds the GPU's memory

_configuring = threading.Lock()  # or a study's threads would each compile a kernel of their own


class Bench(NamedTuple):
    """What each child is assessed with. Lanes share their rows; of all else, each thread has its own copy."""

    constant_rows: np.ndarray
    rows: np.ndarray  # [children, ...], as in a Machine
    world: np.ndarray
    clocks: np.ndarray
    residuals: np.ndarray  # [children, ...], as in a Workspace
    sums: np.ndarray
    equations: np.ndarray  # [children, LANES, ...]
    solution: np.ndarray
    values: np.ndarray


def _assess_children(
    bench: Bench, first_constant_row: int, lanes: Lanes, trials: Trials, iterations: int, losses: np.ndarray
) -> None:
    child, lane = cuda.blockIdx.x, cuda.threadIdx.x
    if not trials.lengths[child]:
        return
    machine = Machine(0, first_constant_row, bench.rows[child], bench.world[child], bench.clocks[child])
    work = Workspace(
        bench.residuals[child], bench.sums[child], bench.equations[child, lane], bench.solution[child, lane]
    )
    values = bench.values[child, lane]
    for k in range(trials.constants[child]):
        values[k] = trials.values[child, k]
    loss, rollouts = assess(machine, lanes, bench.constant_rows, trials, child, values, work, iterations)
    meet()
    if lane == 0:
        losses[child], trials.rollouts[child] = loss, rollouts
        for k in range(trials.constants[child]):
            trials.values[child, k] = values[k]


@functools.cache
def _assessing_kernel(operations: tuple[Operation, ...]) -> Any:
    return cuda.jit(Port(operations).rebound(_assess_children))


class Assessor:
    """Assesses up to so many children of one search, on a stream of its own, so that searches can share the GPU."""

    def __init__(self, search: RuleSearch, children: int, iterations: int) -> None:
        self._code, self._children, self._iterations = search.code, children, iterations
        self._stream, self._residual_rows = cuda.stream(), residual_rows(search.lanes)
        self._lanes = Lanes._make(self._sent(part) if isinstance(part, np.ndarray) else part for part in search.lanes)
        machine = new_machine(search.code, SPARE_ROWS, search.lanes.lights.shape[1])
        rows = np.arange(search.code.rows, search.code.rows + MAX_NODES)
        tables = [np.stack([table] * children) for table in (machine.rows, machine.world, machine.clocks)]
        self._machines = [self._sent(array) for array in (rows, *tables)]
        self._bench = self._new_bench(0)
        # Kept for every launch, since freeing memory waits for all streams.
        self._trials: Any = Trials(*map(self._sent, new_trials(children, search.code)))
        self._losses = self._sent(np.zeros(children))
        with _configuring, warnings.catch_warnings(action="ignore", category=NumbaPerformanceWarning):  # of few islands
            self._launch = _assessing_kernel(tuple(OPERATIONS.values()))[children, LANES, self._stream]

    def __call__(self, trials: Trials, losses: np.ndarray) -> None:
        """Fill in the trials' tuned constants and rollouts, and their losses."""
        constants = int(trials.constants.max()) if self._iterations else 0
        if constants > self._bench.equations.shape[3]:
            self._bench = self._new_bench(constants)
        sent = self._trials
        for there, here in zip(sent, trials, strict=True):
            there.copy_to_device(here, self._stream)
        self._launch(self._bench, self._code.first_constant_row, self._lanes, sent, self._iterations, self._losses)
        for there, here in ((sent.values, trials.values), (sent.rollouts, trials.rollouts), (self._losses, losses)):
            there.copy_to_host(here, self._stream)
        self._stream.synchronize()

    def _sent(self, array: np.ndarray) -> Any:
        return cuda.to_device(array, self._stream)

    def _new_bench(self, constants: int) -> Bench:
        def each(kind: type, *shape: int) -> Any:
            return cuda.device_array((self._children, *shape), kind, stream=self._stream)

        return Bench(
            *self._machines,
            residuals=each(np.float32, (2 + constants) * self._residual_rows, LANES),
            sums=each(np.float32, 2, LANES),
            equations=each(np.float64, LANES, constants + 1, constants),
            solution=each(np.float64, LANES, constants + 1, constants),
            values=each(np.float32, LANES, MAX_NODES),
        )


def evolved(search: RuleSearch, islands: Sequence[Island]) -> list[Population]:
    """The islands, which all have one `Search`, once each has spent its budget or its patience."""
    together = max(MOST_CHILDREN // islands[0].search.brood, 1)
    groups = [islands[first : first + together] for first in range(0, len(islands), together)]
    with _explaining_failures():
        return [population for group in groups for population in _evolved_together(search, group)]


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except CudaAPIError as error:
        advice = "if for lack of memory, close what else uses it, or lower a study's --threads"
        raise WorkersError(f"the GPU failed ({error.args[-1]}); {advice}") from None
    except NumbaError as error:
        causes = [line.strip() for line in str(error).splitlines() if line.strip() and "Failed in" not in line]
        raise InputError("device cuda", f"cannot compile a plugin's function: {' '.join(causes[:2])}") from None


def _evolved_together(search: RuleSearch, islands: Sequence[Island]) -> list[Population]:
    settings = islands[0].search
    children = len(islands) * settings.brood
    broods, trials = new_rules(children), new_trials(children, search.code)
    assessor, populations = Assessor(search, children, settings.tuning_iterations), list(map(search.founded, islands))
    shares = [slice(first, first + settings.brood) for first in range(0, children, settings.brood)]
    going = [
        (population, Rules(*(part[own] for part in broods)), Trials(*(part[own] for part in trials)))
        for population, own in zip(populations, shares, strict=True)
    ]
    while going := [island for island in going if breed(search.code, search.grammar, settings, *island)]:
        assessor(trials, broods.losses)
        for island in going:
            admit(settings, *island)
    return populations
