"""How jobs become Dask's tasks, and how a worker runs one."""

import contextlib
import operator
import pickle
import queue
import threading
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from distributed import Client, Future, get_client, get_worker, worker_client

from ...protocol.errors import InputError
from ..workers import POLL_S, Job, Result, Workers, WorkersError
from .plugins import Plugin, Registries
from .release import RELEASE, mismatch

_registries = Registries()
_importing = threading.Lock()  # unpickling imports modules, and two threads that do so at once can deadlock
_thread = threading.local()  # `workers` are those of the job that this thread runs


class DaskWorkers(Workers):
    """The scheduler sees only bytes and the standard library, so it needs no safsim."""

    def __init__(self, plugins: tuple[Plugin, ...]) -> None:
        self._plugins = plugins

    def __reduce__(self) -> tuple[Any, ...]:
        return _workers_of_this_job, ()

    @abstractmethod
    def _check(self) -> None:
        """Raise if there is no point in waiting."""

    def _submit(self, client: Client, function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Future]:
        # What the jobs share is a task's result. Scattered data would be lost with the worker that held it.
        runner = pickle.dumps(partial(_run, RELEASE, self._plugins, pickle.dumps(function)))
        shared = client.submit(pickle.loads, runner, key=f"shared-{uuid.uuid4().hex}")
        pickled, name = [pickle.dumps(job) for job in jobs], getattr(function, "func", function).__name__
        keys = [f"{name.strip('_')}-{uuid.uuid4().hex}" for _ in pickled]
        return client.map(operator.call, [shared] * len(pickled), pickled, key=keys)

    def _as_they_end(self, futures: list[Future]) -> Iterator[tuple[int, bytes]]:
        numbers, ended = {future.key: number for number, future in enumerate(futures)}, queue.SimpleQueue[Future]()
        try:
            for future in futures:
                future.add_done_callback(ended.put)
            while numbers:
                self._check()
                with contextlib.suppress(queue.Empty):
                    future = ended.get(timeout=POLL_S)
                    yield numbers.pop(future.key), future.result()
                    future.release()
        finally:
            for future in futures:
                future.release()


class _Nested(DaskWorkers):
    """The cluster as a job sees it. While the job waits for its own jobs, it gives up its thread and the registry."""

    threads = 1

    def __init__(self, plugins: tuple[Plugin, ...]) -> None:
        super().__init__(plugins)
        self._worker, self._held = get_worker(), contextlib.ExitStack()

    def hold_registry(self) -> None:
        try:
            self._held.enter_context(_registries.holding(self._plugins, self._worker.local_directory))
        except InputError as error:
            raise WorkersError(f"the worker at {self._worker.address} cannot load a plugin: {error}") from None

    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[int, Result]]:
        self._check()
        return self._results(self._submit(get_client(), function, jobs))

    def _results(self, futures: list[Future]) -> Iterator[tuple[int, Any]]:
        self._held.close()
        with worker_client():
            results = list(self._as_they_end(futures))
        self.hold_registry()
        yield from ((number, pickle.loads(result)) for number, result in results)

    def _check(self) -> None:
        """Dask cannot stop a task that has begun, so one that nobody wants any more has to stop itself."""
        task = self._worker.state.tasks.get(self._worker.get_current_task())
        if task is None or task.state == "cancelled":
            raise CancelledError

    def close(self) -> None:
        self._held.close()


def _workers_of_this_job() -> Workers:
    return _thread.workers


def _run(release: dict[str, str], plugins: tuple[Plugin, ...], function: bytes, job: bytes) -> bytes:
    if fault := mismatch(RELEASE, release):
        raise WorkersError(f"the worker at {get_worker().address} {fault}")
    with _Nested(plugins) as _thread.workers:
        _thread.workers.hold_registry()
        with _importing:
            do, given = pickle.loads(function), pickle.loads(job)
        return pickle.dumps(do(given))
