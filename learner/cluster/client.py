"""The connection to a scheduler: who may be trusted, whether the workers are fit, and what went wrong."""

import contextlib
import logging
import pickle
import pkgutil
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
from distributed import Client, Future, KilledWorker, Security
from distributed.client import ClosedClientError

from ...protocol.errors import InputError
from ...protocol.ports import is_loopback
from ..workers import POLL_S, Job, Result, WorkersError
from . import release
from .jobs import DaskWorkers
from .plugins import check_plugins_can_travel, registered_plugins

DEFAULT_PORT = 8786  # Dask's
CONNECT_S = 10


class Cluster(DaskWorkers):
    """`say` hears of any wait. `threads` are for what stays on this machine."""

    def __init__(self, address: str, key: Path | None, threads: int, say: Callable[[str], None]) -> None:
        check_plugins_can_travel()
        super().__init__(registered_plugins())
        self.threads, self._say, self._address = threads, say, full_address(address, key)
        self._vetted: set[str] = set()
        self._checked_at, self._has_workers = 0.0, True
        with contextlib.ExitStack() as stack:
            _quieten_dask(stack)
            self._client = _connect(self._address, key)
            stack.callback(self._disconnect)
            with self._explaining_failures():
                self._check()
            self._undo = stack.pop_all()

    def start(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[int, Result]]:
        with self._explaining_failures():
            return self._results(self._submit(self._client, function, jobs))

    def close(self) -> None:
        self._undo.close()

    def _disconnect(self) -> None:
        """The scheduler drops whatever only this client wanted."""
        with contextlib.suppress(OSError):
            self._client.close(timeout=CONNECT_S)

    def _results(self, futures: list[Future]) -> Iterator[tuple[int, Any]]:
        with self._explaining_failures():
            for number, result in self._as_they_end(futures):
                yield number, pickle.loads(result)

    def _check(self) -> None:
        """Workers come and go, so each is vetted when it is first seen."""
        if self._client.status != "running":  # it would try to connect again, but its jobs are gone
            raise ConnectionError
        if time.monotonic() < self._checked_at + POLL_S:
            return
        present: dict[str, int] = self._client.nthreads()  # pyright: ignore[reportAssignmentType]
        if self._has_workers and not present:
            self._say(f"The cluster at {self._address} has no workers. Waiting for one; Ctrl-C stops.")
        self._has_workers = bool(present)
        self._vet([worker for worker in present if worker not in self._vetted])
        self._checked_at = time.monotonic()

    def _vet(self, workers: list[str]) -> None:
        name = f"{release.__name__}:RELEASE"
        answers: Any = (
            self._client.run(pkgutil.resolve_name, name, workers=workers, on_error="return") if workers else {}
        )
        for worker, answer in sorted(answers.items()):
            if isinstance(answer, OSError):  # it has just left
                continue
            if isinstance(answer, Exception):
                raise WorkersError(f"the worker at {worker} cannot import safsim ({answer}); install it there")
            if fault := release.mismatch(answer, release.RELEASE):
                raise WorkersError(f"the worker at {worker} {fault}")
            self._vetted.add(worker)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (KilledWorker, ImportError) as error:  # either may come of a worker that joined a moment ago
            with contextlib.suppress(OSError):
                self._vet(list(self._client.nthreads()))  # pyright: ignore[reportArgumentType]
            if isinstance(error, ImportError):
                raise WorkersError(f"a worker of {self._address} lacks what a job needs: {error}") from None
            died = f"{error.allowed_failures + 1} workers died while running one job, the last at"
            raise WorkersError(f"{died} {error.last_worker.address}; see its log, and its --memory-limit") from None
        except (OSError, CancelledError, ClosedClientError):
            raise WorkersError(f"the connection to the scheduler at {self._address} was lost") from None


def full_address(address: str, key: Path | None) -> str:
    """Dask runs whatever its peers send, in both directions, so only loopback may go without TLS."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port or DEFAULT_PORT
    except ValueError as error:
        raise InputError(address, f"not a scheduler's address ({error})") from None
    if not host or parts.scheme not in ("", "tcp", "tls"):
        raise InputError(address, f"not a scheduler's address, such as tls://head:{DEFAULT_PORT}")
    needs_tls = bool(key) or not is_loopback(host)
    if parts.scheme == "tcp" and needs_tls:
        cause = "a key is used only with TLS" if key else "without TLS, anyone on the network could run code here"
        raise InputError(address, f"{cause}; use tls://, as docs/cluster.md shows")
    return f"{parts.scheme or ('tls' if needs_tls else 'tcp')}://{f'[{host}]' if ':' in host else host}:{port}"


def _security(address: str, key: Path | None) -> Security:
    """From one file with the cluster's certificate and private key, or else from Dask's own configuration."""
    security = Security(tls_ca_file=str(key), tls_client_cert=str(key), tls_client_key=None) if key else Security()
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        cause = "it must hold a certificate and its private key, as PEM" if isinstance(error, ssl.SSLError) else None
        raise InputError(key or "Dask's TLS configuration", f"cannot be used: {cause or error.strerror}") from None
    if context is None and address.startswith("tls:"):
        raise InputError(address, "TLS needs the cluster's key; pass --cluster-key FILE, as docs/cluster.md shows")
    return security


def _connect(address: str, key: Path | None) -> Client:
    security = _security(address, key)
    try:
        return Client(address, timeout=CONNECT_S, security=security, set_as_default=False, direct_to_workers=False)
    except OSError as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise WorkersError(f"the scheduler at {address} has another key ({cause.verify_message})") from None
        hint = f"check that one runs there, {'with this key' if address.startswith('tls:') else 'without TLS'}"
        raise WorkersError(f"no scheduler answered at {address} within {CONNECT_S} s; {hint}") from None


def _quieten_dask(stack: contextlib.ExitStack) -> None:
    """It logs tracebacks for faults that are explained here, and warns of a long log as of a misuse."""
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
    for handler in logging.getLogger("distributed").handlers:
        stack.callback(handler.setLevel, handler.level)
        handler.setLevel(logging.CRITICAL + 1)
