"""The launcher's deputy on another machine: it starts roles there, passes on their reports, and sees that they end."""

import contextlib
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from ...protocol.documents import validate
from ...protocol.errors import SafsimError
from ...protocol.plugins import pass_on_plugins
from ..launch import orders
from ..launch.keyring import HOME_ADVICE, home_folder
from ..launch.trial import Trial, try_calling
from ..processes import KILL_S, WAIT_S, Event, Processes
from ..transport.keys import Address
from .tether import Tether

PIECE_BYTES = 2**18  # of a spooled file, in one report
SPOOLED = "unconfirmed-*.mcap"
_LAUNCHER = "the launcher"  # which no role can be called


class Deputy(contextlib.ExitStack):
    def __init__(self, tether: Tether, processes: Processes, own_plugins: list[str] | None) -> None:
        super().__init__()
        self._tether, self._processes, self._own_plugins = tether, processes, own_plugins
        self._folder: Path | None = None
        self._offered: list[Path] = []
        self._stopping = False

    def serve(self) -> None:
        """Until it is interrupted."""
        self._tether.report("hello", orders.versions())
        pulse = orders.Pulse()
        while True:
            if pulse.is_due():
                self._tether.report("beat", None)
            if self._stopping and not self._processes:
                self._hand_over()
            if (event := self._processes.next_event()) is None:
                continue
            if event.kind == "interrupt":
                return
            if event.name == _LAUNCHER:
                self._obey(validate(orders.Envelope, event.value, "refused").order)
            else:
                self._tether.report("event", event)

    def _obey(self, order: orders.HostOrder) -> None:
        report = self._tether.report
        match order:
            case orders.Prepare():
                pass_on_plugins(self._plugin_file(*plugin) for plugin in order.plugins)
                self._folder = home_folder() / "spool" / order.exercise
                report("prepared", (str(self._folder), len(self._spooled())))
            case orders.Play() if self._folder and order.orders.name not in self._processes:
                try:
                    self._folder.mkdir(0o700, parents=True, exist_ok=True)
                except OSError as error:
                    raise SafsimError(f"{self._folder} cannot be made ({error.strerror}); {HOME_ADVICE}") from None
                self._processes.start(order.orders.name, order.module, self._folder)
                given = order.orders.model_dump(exclude_none=True)
                self._processes.order(order.orders.name, {**given, **Address(order.address, order.keys).as_orders()})
            case orders.Stop():
                self._stopping = True
                self._processes.stop()
            case orders.Fetched() if order.number < len(self._offered):
                self._offered[order.number].unlink(missing_ok=True)
            case orders.TellTime():
                report("time", time.time())
            case orders.Listen():
                report(
                    "listening",
                    self.enter_context(Trial()).open_inboxes(Address(order.address, order.keys), order.count),
                )
            case orders.Call():
                report("called", try_calling(order.keys, order.listeners))
            case orders.Beat():
                pass
            case _:
                raise SafsimError(f"refused: {order.kind} came out of turn")

    def _plugin_file(self, stem: str, source: bytes) -> Path:
        """A plugin is code. Whoever has a login may bring one; a standing command runs only those given to it."""
        if self._own_plugins is None:
            path = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="safsim-"))) / f"{stem}.py"
            path.write_bytes(source)
            return path
        for path in map(Path, self._own_plugins):
            if path.read_bytes().splitlines() == source.splitlines():
                return path
        raise SafsimError(
            f"refused: a standing command runs no code that is sent to it; copy {stem}.py to that machine as it is, "
            "and give it to `safsim standby` with --plugin"
        )

    def _spooled(self) -> list[Path]:
        return sorted(self._folder.glob(SPOOLED)) if self._folder else []

    def _hand_over(self) -> None:
        self._stopping, self._offered = False, self._spooled()
        for number, path in enumerate(self._offered):
            with path.open("rb") as file:
                while piece := file.read(PIECE_BYTES):
                    self._tether.report("piece", piece)
            self._tether.report("spooled", number)
        self._tether.report("stopped", None)


def play(tether: Tether, own_plugins: list[str] | None = None) -> dict[str, Any]:
    """A standing command gives `own_plugins` before it lets the launcher speak."""
    processes, pulse = Processes(), orders.Pulse()

    def relay() -> None:
        for order in tether.later_orders():
            pulse.unanswered = 0
            processes.post(Event(_LAUNCHER, "order", order))
        processes.post(Event(_LAUNCHER, "interrupt"))

    def give_up_on_silence() -> None:
        """On a thread of its own, because on a cut link a report can block for many minutes."""
        while not pulse.is_due() or pulse.unanswered <= orders.SILENCE_BEATS:
            time.sleep(WAIT_S)
        processes.post(Event(_LAUNCHER, "interrupt"))
        tether.stop()

    tether.on_stop, tether.exit_s = lambda: None, KILL_S + 1.0
    for task in (relay, give_up_on_silence):
        threading.Thread(target=task, daemon=True).start()
    with Deputy(tether, processes, own_plugins) as deputy, processes:  # its plugins' files outlast its roles
        deputy.serve()
    return {}
