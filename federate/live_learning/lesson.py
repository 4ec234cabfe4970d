"""One learning job, as the live learner sees it: a process of its own, followed from a thread."""

import threading
from pathlib import Path
from typing import Any

from ...protocol.progress import DONE, FAILED, LEARNING, QUEUED
from ..processes import Processes

_NAME = "lesson"


class Lesson:
    def __init__(self, orders: dict[str, Any]) -> None:
        self.state, self.share, self.text = QUEUED, 0.0, "waiting for another driver's turn to end"
        self.version, self.agent = 0, Path()  # once it is done
        self._orders = orders
        self._processes = Processes()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._ordered = threading.Event()

    def start(self) -> None:
        self.state, self.text = LEARNING, "starting (the first time also compiles)"
        self._thread.start()

    def abandon(self) -> None:
        """End its process, and wait for that."""
        if self._thread.is_alive():
            self._ordered.wait()
            self._processes.stop()
            self._thread.join()

    def _follow(self) -> None:
        try:
            with self._processes as processes:
                processes.start(_NAME, "lesson")
                processes.order(_NAME, self._orders)
                self._orders = {}
                self._ordered.set()
                for event in processes.events():
                    self._note(event.kind, event.value)
        except OSError as error:
            self._note("error", f"the learning process could not start ({error.strerror})")
        finally:
            self._ordered.set()

    def _note(self, kind: str, value: Any) -> None:
        """The state is set last, as the learner's thread may look at any moment."""
        if kind == "progress":
            self.share, self.text = value
        elif kind == "result":
            self.version, self.agent = value["version"], Path(value["agent"])
            self.share, self.text, self.state = 1.0, f"Saved as {self.agent}", DONE
        elif kind == "error":
            self.text, self.state = value, FAILED
        elif kind == "exit" and self.state == LEARNING:
            self.text, self.state = f"the learning process ended unexpectedly ({value})", FAILED
