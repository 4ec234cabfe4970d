"""A role's end of its pipes to the launcher."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import msgpack
import structlog

if TYPE_CHECKING:
    from ..base import Federate

END_S = 1.5  # once told to stop, how long a federate waits for the RTI to end the exercise for everyone
EXIT_S = 4.0  # and how long any role may take in all


class Tether:
    def __init__(self) -> None:
        # Private copies, so that nothing a library prints or reads can disturb them.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._stops: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.on_stop: Callable[[], object] = _exit
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle
        for name in ("SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: self._stops.put(None))
        structlog.configure(processors=[self._forward])
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._stop_when_told, daemon=True).start()

    def orders(self) -> dict[str, Any]:
        return self._orders.get()

    def report(self, kind: str, value: object) -> None:
        with contextlib.suppress(OSError):  # the launcher has gone, and the end of the input will say so
            self._output.write(msgpack.packb((kind, value), default=str) or b"")
            self._output.flush()

    def run(self, federate: "Federate") -> None:
        def leave() -> None:
            if federate.now < 0:
                _exit()  # it may be in the middle of compiling, and has nothing to save yet
            time.sleep(END_S)
            federate.resign()

        self.on_stop = leave
        federate.run()

    def _forward(self, _logger: object, level: str, event: Mapping[str, Any]) -> NoReturn:
        self.report("log", (level, event))
        raise structlog.DropEvent

    def _read(self) -> None:
        unpacker = msgpack.Unpacker(max_buffer_size=0)
        while data := os.read(self._input, 2**20):
            unpacker.feed(data)
            for orders in unpacker:
                self._orders.put(orders)
        self._stops.put(None)

    def _stop_when_told(self) -> None:
        self._stops.get()
        threading.Timer(EXIT_S, _exit).start()
        self.on_stop()


def _exit() -> NoReturn:
    os._exit(1)
