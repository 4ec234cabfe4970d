"""Runs jobs in processes on this machine, for work that holds Python's lock too long to share threads."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any

from ..entities.plugins import load_inherited_plugins
from .workers import CORES, Job, Result, Threads, Workers, WorkersError, as_they_end

EAGER = 8  # so many start at once, while the caller prepares its jobs; the rest when there is work for them


class ProcessPool(Workers):
    """A job's own jobs run on threads of its process."""

    def __init__(self, count: int) -> None:
        # With the whole machine, each may use any core that falls free. With a part of it, each keeps to one.
        self.threads = count if count >= CORES else 1
        context = multiprocessing.get_context("spawn")
        self._far_end, self._lifeline = context.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(min(count, 61), context, _begin, (self._far_end,))  # 61 is Windows's limit
        for _ in range(min(count, EAGER)):
            self._pool.submit(os.getpid)

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, (self.threads,)

    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[int, Result]]:
        with _explaining_death():
            return _results({self._pool.submit(function, job): number for number, job in enumerate(jobs)})

    def close(self) -> None:
        self._lifeline.close()
        self._pool.shutdown()
        self._far_end.close()


def _results(waiting: dict[Future[Any], int]) -> Iterator[tuple[int, Any]]:
    with _explaining_death():
        yield from as_they_end(waiting)


@contextlib.contextmanager
def _explaining_death() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise WorkersError("one of the learning processes was killed; if for lack of memory, lower --threads") from None


def _begin(lifeline: Any) -> None:
    """The process ends at once when its parent lets go or dies, and Ctrl-C is for the parent alone."""

    def end_with_parent() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    import_module(".learning", __package__)
    load_inherited_plugins()
