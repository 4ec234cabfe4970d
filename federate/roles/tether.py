"""A role's end of its pipes to the launcher.

Its orders come as msgpack maps on standard input, and the end of that input means stop. So it also stops when the
launcher is killed. It reports on standard output, as a stream of msgpack pairs of a kind and a value.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import msgpack
import structlog

from ...protocol.errors import SafsimError
from ..processes import OPENING

if TYPE_CHECKING:
    from ..base import Federate

END_S = 1.5  # once told to stop, how long a federate waits for the RTI to end the exercise for everyone
EXIT_S = 4.0  # and how long any role may take in all
_PR_SET_PDEATHSIG = 1  # Linux: the signal that a process gets when its parent dies


def play_role(role: str) -> NoReturn:
    tether = Tether()
    gc.disable()  # imports make no garbage, and searching them for it would slow start-up and later steps
    from ..transport.keys import Address, Keys
    from ..transport.session import RtiLost

    try:
        module = importlib.import_module(f".{role}", __package__)
        gc.freeze()
        gc.enable()
        orders = tether.orders()
        if keys := orders.pop("keys", None):
            orders["address"] = Address(orders["address"], Keys(**keys))
        tether.report("result", module.play(tether, **orders))
    except SafsimError as error:
        tether.report("lost" if isinstance(error, RtiLost) else "error", str(error))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        tether.report("error", f"the {role} process failed at {place.filename}:{place.lineno}: {error!r}")
    os._exit(0)  # every file is closed, and unloading compiled code takes a while


class Tether:
    def __init__(self) -> None:
        # Private copies, so that nothing a library prints or reads can disturb them.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._orders: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._stops: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.on_stop: Callable[[], object] = _exit
        self.exit_s = EXIT_S
        self._output.write(OPENING)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle
        for name in ("SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: self.stop())
        if sys.platform == "linux":  # suspended, it would never see its input end
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)
        structlog.configure(processors=[self._forward])
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._stop_when_told, daemon=True).start()

    def orders(self) -> dict[str, Any]:
        if (orders := self._orders.get()) is None:
            _exit()
        return orders

    def later_orders(self) -> Iterator[dict[str, Any]]:
        """Those after the first, until the input ends."""
        return iter(self._orders.get, None)

    def report(self, kind: str, value: object) -> None:
        with contextlib.suppress(OSError):  # the launcher has gone, and the end of the input will say so
            self._output.write(msgpack.packb((kind, value), default=str) or b"")
            self._output.flush()

    def stop(self) -> None:
        """Call `on_stop`, and exit after `exit_s` whatever happens."""
        self._stops.put(None)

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
        self._orders.put(None)
        self.stop()

    def _stop_when_told(self) -> None:
        self._stops.get()
        threading.Timer(self.exit_s, _exit).start()
        self.on_stop()


def _exit() -> NoReturn:
    os._exit(1)
