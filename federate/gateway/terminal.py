"""A gateway that shows its status: in place on a terminal, and now and then in a log."""

import signal
import time

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...protocol.text import printable
from .federate import Gateway

TERMINAL_S, LOG_S = 1.0, 10.0


class GatewayInTerminal(Gateway):
    def run(self) -> None:
        self._live = Live(console=Console(stderr=True), auto_refresh=False)
        self._show_at = time.monotonic() + self._interval_s()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too deactivates our entities
        with self._live:
            super().run()

    def idle(self) -> None:
        super().idle()
        if time.monotonic() >= self._show_at:
            self._show_at = time.monotonic() + self._interval_s()
            self._show()

    def finish(self) -> None:
        self._show()
        super().finish()

    def _interval_s(self) -> float:
        return TERMINAL_S if self._live.console.is_terminal else LOG_S

    def _show(self) -> None:
        status = Text("".join(f"  {printable(line)}\n" for line in self.notes()), end="")
        if self._live.console.is_terminal:
            self._live.update(status, refresh=True)
        else:
            self._live.console.print(status, soft_wrap=True)
