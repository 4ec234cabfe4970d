"""Timing calls, processes and peers."""

import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

SAFSIM = Path(sys.executable).with_name("safsim")
SPAWN = multiprocessing.get_context("spawn")

# A process's peak memory starts from its parent's, so a small one stands between the benchmark and what it measures.
_METER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - began} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1e3}", end="")
sys.exit(os.waitstatus_to_exitcode(status))
"""

Result = TypeVar("Result")


class Missing(Exception):
    """Something that a measurement needs is not on this machine."""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children's
    peak_mb: float  # of its largest process
    output: str

    @property
    def memory(self) -> str:
        return f"{self.peak_mb:,.0f} MB"


def run(*arguments: object, **environment: str) -> Usage:
    """Run a program, given by its path, to its end."""
    words = [str(each) for each in arguments]
    with tempfile.TemporaryFile("w+") as errors:
        meter = [sys.executable, "-S", "-c", _METER, *words]
        done = subprocess.run(meter, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | environment)
        if done.returncode:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
    output, _, figures = done.stdout.rpartition("\n")
    seconds, cpu_seconds, peak = map(float, figures.split())
    return Usage(seconds, cpu_seconds, peak, output)


def command(*arguments: object, **environment: str) -> Usage:
    """Run `safsim` as a user does."""
    return run(SAFSIM, *arguments, **environment)


@contextlib.contextmanager
def under_way(awaited: str, *arguments: object, **environment: str) -> Iterator[str]:
    """Start `safsim`, and give the first match of a pattern in what it says. Ctrl-C ends it afterwards."""
    words, said = [SAFSIM, *map(str, arguments)], ""
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, **streams, text=True, env=os.environ | environment) as process:
        try:
            while not (found := re.search(awaited, said)):
                if not (line := process.stderr.readline()):
                    raise RuntimeError(f"safsim {arguments[0]} ended early:\n{said[-2000:]}")
                said += line
            yield found[0]
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def timed(work: Callable[..., Result], *arguments: Any) -> tuple[float, Result]:
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def isolated(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call a module's function in a new process, which has its own memory, threads and imports."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(work, *arguments).result()


def best_seconds(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each one's best time, taken in turns so that all meet the same machine."""
    best = [float("inf")] * len(works)
    for _ in range(repeats):
        for which, work in enumerate(works):
            best[which] = min(best[which], timed(work)[0])
    return best


def peer(measure: Callable[..., Result], *arguments: Any) -> Result | Missing:
    """A peer's figure, or what is missing for it."""
    try:
        return measure(*arguments)
    except ModuleNotFoundError as error:
        return Missing(f"{error.name} is not installed")
    except Missing as missing:
        return missing


def use_opendis() -> None:
    """It pins an old numpy, and so has an environment of its own, but its codec works with ours."""
    if not (folders := list(Path(__file__).parents[2].glob(".peers/opendis/lib/*/site-packages"))):
        raise Missing("opendis is not installed; run .ci/peers")
    sys.path.append(str(folders[0]))


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keep this thread, and the threads and processes that it starts meanwhile, to so many cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < count:
        raise Missing(f"this machine does not have {count} cores")
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
