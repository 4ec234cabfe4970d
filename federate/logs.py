"""Logging for people: structlog's events as plain lines, and a tally that keeps a repeated fault from flooding."""

import logging
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import structlog

from ..protocol.text import printable

log = structlog.get_logger()


def log_to_terminal() -> None:
    """Show each event from `info` upwards as one line on standard error."""
    structlog.configure(
        processors=[_plain_line],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        # Looked up for each line, because a progress bar replaces the stream while it is shown.
        logger_factory=lambda: structlog.WriteLogger(sys.stderr),
    )


def _plain_line(_logger: object, level: str, event: Mapping[str, Any]) -> str:
    details = ", ".join(f"{key}: {value}" for key, value in event.items() if key not in ("event", "federate"))
    parts = (level if level != "info" else "", event.get("federate", ""), event["event"])
    line = ": ".join(filter(None, parts)) + (f" ({details})" if details else "")
    return printable(line)


class Faults(Counter[str]):
    """Counts faults by kind, and logs the 1st, the 10th, the 100th and so on of each."""

    def __init__(self, federate: str) -> None:
        super().__init__()
        self._federate = federate

    def note(self, kind: str, event: str, count: int = 1, **details: object) -> None:
        before = self[kind]
        self[kind] += count
        if before == 0 or len(str(self[kind])) > len(str(before)):
            log.warning(event, federate=self._federate, **details, total=self[kind])

    def malformed(self, cause: object) -> None:
        self.note("malformed", "dropped a malformed message", cause=str(cause))
