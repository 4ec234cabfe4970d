"""The launcher's end of its role processes: starting them, hearing from them, and seeing that they end."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import msgpack

KILL_S = 4.2  # after being told to stop; a little longer than a role gives itself


class Event(NamedTuple):
    name: str  # of the process
    kind: str  # one of the role's reports, or "exit" with the cause, or "interrupt" from a signal
    value: Any = None


class Processes:
    """While it is open, Ctrl-C and SIGTERM become events. On leaving, no process is left running."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._kill_at: float | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, lambda *_: self._events.put(Event("", "interrupt")))
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        for _ in self.events():
            pass
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, name: str, role: str) -> None:
        errors = tempfile.TemporaryFile()  # noqa: SIM115 (the thread below closes it)
        process = self._running[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.roles", role],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},  # no role uses BLAS, whose threads slow start-up
        )
        threading.Thread(target=self._listen, args=(name, process, errors), daemon=True).start()

    def order(self, name: str, orders: dict[str, Any]) -> None:
        process = self._running.get(name)
        if process and process.stdin and not process.stdin.closed:
            unsent = memoryview(msgpack.packb(orders) or b"")
            with contextlib.suppress(OSError):  # it has died, and its exit will say why
                while unsent:
                    unsent = unsent[process.stdin.write(unsent) :]

    def stop(self) -> None:
        """Tell every process to stop. `events` kills those that do not."""
        self._kill_at = self._kill_at or time.monotonic() + KILL_S
        for process in self._running.values():
            if process.stdin:
                process.stdin.close()

    def events(self) -> Iterator[Event]:
        """What happens, until every process has exited."""
        while self._running:
            if self._kill_at and time.monotonic() > self._kill_at:
                for process in self._running.values():
                    process.kill()
            try:
                event = self._events.get(timeout=0.1)
            except queue.Empty:
                continue
            if event.kind == "exit" and (orders := self._running.pop(event.name).stdin):
                orders.close()
            yield event

    def _listen(self, name: str, process: subprocess.Popen[bytes], errors: Any) -> None:
        assert process.stdout
        with process.stdout, errors:
            for kind, value in msgpack.Unpacker(process.stdout, max_buffer_size=0):
                self._events.put(Event(name, kind, value))
            status = process.wait()
            errors.seek(0)
            last_words = errors.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        self._events.put(Event(name, "exit", ": ".join([cause, *last_words])))
