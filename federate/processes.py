"""The launcher's end of its child processes: starting them, hearing from them, and seeing that they end."""

import contextlib
import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgpack

from .interrupts import on_interrupt

KILL_S = 4.2  # after being told to stop; a little longer than a role gives itself
WAIT_S = 0.1
OPENING = b"safsim reports follow\n"  # whatever comes before is a login script's


class Event(NamedTuple):
    name: str  # of the process
    kind: str  # one of the role's reports, or "exit" with the cause, or "interrupt" from a signal
    value: Any = None


class Processes:
    """The names of those still running. While it is open, Ctrl-C and SIGTERM become events. On leaving, all end."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._running: dict[str, _Child] = {}
        self._handlers = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._handlers.enter_context(on_interrupt(lambda: self.post(Event("", "interrupt"))))
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        for _ in self.events():
            pass
        self._handlers.close()

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._running))

    def __len__(self) -> int:
        return len(self._running)

    def start(self, name: str, role: str, folder: Path | None = None) -> None:
        self.spawn(name, [sys.executable, "-P", "-m", f"{__package__}.roles", role], folder)

    def spawn(self, name: str, command: Sequence[str], folder: Path | None = None, detached: bool = False) -> None:
        """Start a program that leads to a role. The terminal's Ctrl-C does not reach one that is `detached`."""
        self._running[name] = _Child(command, folder, detached, lambda *report: self.post(Event(name, *report)))

    def order(self, name: str, orders: dict[str, Any]) -> None:
        """Never waits, even for a process that is suspended or a link that is cut."""
        if child := self._running.get(name):
            child.unsent.put(msgpack.packb(orders))

    def dismiss(self, name: str) -> None:
        """Tell a process to stop. `next_event` kills it if it does not."""
        if (child := self._running.get(name)) and child.kill_at == math.inf:
            child.kill_at = time.monotonic() + KILL_S
            child.unsent.put(None)
            if sys.platform != "win32":
                child.process.send_signal(signal.SIGCONT)  # one that is suspended may have data to save

    def stop(self) -> None:
        for name in self:
            self.dismiss(name)

    def kill(self, name: str) -> None:
        if child := self._running.get(name):
            child.kill()

    def post(self, event: Event) -> None:
        """Any thread may call this."""
        self._events.put(event)

    def next_event(self, wait_s: float = WAIT_S) -> Event | None:
        for child in self._running.values():
            if time.monotonic() > child.kill_at:
                child.kill()
        try:
            event = self._events.get(timeout=wait_s)
        except queue.Empty:
            return None
        if event.kind == "exit":
            del self._running[event.name]
        return event

    def events(self) -> Iterator[Event]:
        """What happens, until every process has exited."""
        while self._running:
            if event := self.next_event():
                yield event


class _Child:
    def __init__(
        self, command: Sequence[str], folder: Path | None, detached: bool, report: Callable[..., None]
    ) -> None:
        self.unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None closes its input
        self.kill_at = math.inf
        self._report, self._killed = report, False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`_watch` closes it)
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            cwd=folder,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},  # no role uses BLAS, whose threads slow start-up
            start_new_session=detached,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) if detached else 0,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        for task in (self._write, self._watch):
            threading.Thread(target=task, daemon=True).start()

    def kill(self) -> None:
        self._killed = True
        self.process.kill()

    def _write(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError), self.process.stdin as pipe:  # if it has died, its exit will say why
            for message in iter(self.unsent.get, None):
                rest = memoryview(message)
                while rest:
                    rest = rest[pipe.write(rest) :]

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            if any(line.endswith(OPENING) for line in pipe):
                try:
                    for kind, value in msgpack.Unpacker(pipe, max_buffer_size=0):
                        self._report(kind, value)
                except (ValueError, TypeError):
                    self._report("error", "something other than safsim wrote among its reports")

    def _watch(self) -> None:
        status = self.process.wait()
        self.unsent.put(None)
        while self._reader.is_alive() and not self._killed:  # a shared ssh connection can hold the pipe open
            self._reader.join(WAIT_S)
        with self._errors:
            self._errors.seek(0)
            last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        self._report("exit", ": ".join([cause, *last_words]))
