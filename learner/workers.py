"""Where the learner's independent jobs run: on threads here, or in `processes`, or on a `cluster`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, TypeVar

import numba

from ..protocol.errors import InputError, SafsimError

Job = TypeVar("Job")
Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_DEFAULT_NUM_THREADS  # pyright: ignore  (unlike os.cpu_count, it heeds the affinity)
POLL_S = 0.5  # on Windows, Ctrl-C does not end a wait that has no limit


class WorkersError(SafsimError):
    """The workers failed, and not the job, so it is worth trying again."""


class Workers(ABC):
    """Runs `function(job)` for many jobs. A job may be given these workers, and run jobs of its own on them.

    The function, the jobs and the results must pickle, and hold nothing that is local to a process, such as a
    `Program`. The function travels once for all its jobs, so what they share belongs in it: make it a bound method or
    a `partial`. A job may run twice, and must change nothing that it is given.
    """

    threads: int  # how many a job may start for itself

    @abstractmethod
    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[int, Result]]:
        """Queue the jobs now, in order. The iterator gives each one's number and result as it ends."""

    @abstractmethod
    def close(self) -> None:
        """Drop the jobs that have not ended."""

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
        """The results, in the order of the jobs."""
        results = dict(self.start(function, jobs))
        return [results[number] for number in range(len(results))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Threads(Workers):
    """A job that waits for its own jobs does those that no thread has taken, so threads neither idle nor deadlock."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._thread, self._closed = threading.local(), False
        self._pool = ThreadPoolExecutor(self.threads, initializer=setattr, initargs=(self._thread, "in_pool", True))

    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[int, Result]]:
        if self.threads == 1:
            return enumerate(map(function, jobs))
        work = {number: (function, job) for number, job in enumerate(jobs)}

        def do(number: int) -> Any:
            function, job = work.pop(number)  # a cancelled future stays in the pool's queue, and must not keep these
            return function(job)

        return self._results({self._pool.submit(do, number): number for number in list(work)}, do)

    def _results(self, waiting: dict[Future[Any], int], do: Callable[[int], Any]) -> Iterator[tuple[int, Any]]:
        try:
            for future in list(waiting) if hasattr(self._thread, "in_pool") else ():
                if future.cancel():
                    if self._closed:
                        raise CancelledError
                    number = waiting.pop(future)
                    yield number, do(number)
            yield from as_they_end(waiting)
        finally:
            for future in waiting:
                future.cancel()

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)


def as_they_end(waiting: dict[Future[Any], int]) -> Iterator[tuple[int, Any]]:
    """Empties `waiting`, which holds each future's number."""
    while waiting:
        for future in wait(waiting, POLL_S, FIRST_COMPLETED).done:
            yield waiting.pop(future), future.result()


def open_workers(
    threads: int | None,
    cluster: str | None,
    key: str | Path | None,
    say: Callable[[str], None],
    processes: bool = False,
) -> Workers:
    """The cluster at an address, or else this machine's threads or processes. `say` hears of any wait."""
    if threads is not None and threads < 1:
        raise InputError("threads", f"must be at least 1, not {threads}")
    threads = threads or CORES
    if cluster is not None:
        if find_spec("distributed") is None:
            raise InputError(cluster, "a cluster needs Dask; install safsim with its `cluster` extra")
        from .cluster.client import Cluster

        return Cluster(cluster, Path(key) if key else None, threads, say)
    if key:
        raise InputError(key, "is for a cluster, but no --cluster was given")
    if processes and threads > 1:
        from .processes import ProcessPool

        return ProcessPool(threads)
    return Threads(threads)
