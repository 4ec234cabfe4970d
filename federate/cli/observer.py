"""Shows the learner's progress and warnings on the terminal."""

import sys
import time
from collections.abc import Callable

from ...learner import Observer
from ..logs import log

QUIET_S = 10  # between progress lines, where there is no terminal to hold a bar


class TerminalObserver(Observer):
    def __init__(self, show: Callable[[float, str], None]) -> None:
        self._show = show
        self._begun_with: float | None = None  # the share done, which is not 0 in a resumed run
        self._first: tuple[float, float] | None = None  # the time and the share after a first piece of work
        self._said_at = time.monotonic()

    def note(self, text: str) -> None:
        log.warning(text)

    def progress(self, share_done: float, doing: str) -> None:
        now = time.monotonic()
        if self._begun_with is None:
            self._begun_with = share_done
        if share_done > self._begun_with:  # the first piece may have had to compile, so it says nothing of the rest
            self._first = self._first or (now, share_done)
        started_at, first_share = self._first or (now, share_done)
        if share_done > first_share:
            doing += f", about {(now - started_at) * (1 - share_done) / (share_done - first_share):.0f} s left"
        self._show(share_done, doing)
        if not sys.stderr.isatty() and now - self._said_at > QUIET_S:
            log.info(f"{share_done:.0%}: {doing}")
            self._said_at = now
