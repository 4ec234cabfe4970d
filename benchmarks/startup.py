"""From a command to its first result: cold, as just after installing, and warm."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Row, command, run, under_way
from safsim.entities import doctrine_agent
from safsim.federate import Federate
from safsim.protocol.messages import Status

HELP_S, FIRST_STEP_S = 0.5, 3.0  # the targets
FIRST_DECISION = "from safsim.entities import load_agent; load_agent('agent.json').step({'speed': 5.0})"
LIBRARIES = "import numba, numpy, pydantic, zmq; numba.njit(lambda: 0)()"


def best_of_three(*arguments: object) -> float:
    return min(run(sys.executable, "-c", *arguments).seconds for _ in range(3))


def first_step_s(*arguments: object, **environment: str) -> float:
    """Until the exercise's RTI says that time has begun to pass."""
    began = time.monotonic()
    with under_way(r"tcp://[\d.]+:\d+", *arguments, **environment) as address, Federate(address, "timer") as timer:
        while timer.ask(Status()).health.step < 1:
            time.sleep(0.03)
        return time.monotonic() - began


def help_text() -> Iterator[Row]:
    """Cold, no module has bytecode yet."""
    cold = command("--help", PYTHONPYCACHEPREFIX=str(Path("ours").resolve())).seconds
    theirs = run(sys.executable, "-c", "import typer", PYTHONPYCACHEPREFIX=str(Path("theirs").resolve())).seconds
    yield Row("--help, cold", "command", "", cold, "s", "importing typer", theirs)
    warm = min(command("--help").seconds for _ in range(3))
    yield Row("--help, warm", "command", "", warm, "s", "importing typer", best_of_three("import typer"), most=HELP_S)


def first_results() -> Iterator[Row]:
    """Cold, no kernel has been compiled yet."""
    baseline = "compiling an empty kernel", best_of_three(LIBRARIES)
    doctrine_agent().save("agent.json")
    cold = run(sys.executable, "-c", FIRST_DECISION, NUMBA_CACHE_DIR="agent-kernels").seconds
    yield Row("first agent.step, cold", "Python", "", cold, "s", *baseline)
    yield Row("first agent.step, warm", "Python", "", best_of_three(FIRST_DECISION), "s", *baseline)

    city, kernels = ("run", "city", "--no-browser", "--duration", 36_000), str(Path("kernels").resolve())
    cold = first_step_s(*city, "--vehicles", 100, NUMBA_CACHE_DIR=kernels)
    yield Row("run to first step, cold", "command", "100 vehicles", cold, "s", *baseline)
    for vehicles in (100, 10_000):
        for kind, options in (("real time", ()), ("lockstep", ("--lockstep",))):
            warm = min(first_step_s(*city, "--vehicles", vehicles, *options, NUMBA_CACHE_DIR=kernels) for _ in range(2))
            size = f"{vehicles:,} vehicles, {kind}"
            yield Row("run to first step, warm", "command", size, warm, "s", *baseline, most=FIRST_STEP_S)


CASES = (help_text, first_results)
