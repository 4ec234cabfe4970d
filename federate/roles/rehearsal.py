"""A process that learns from a made-up drive, only so that the learner's kernels are compiled and on disk."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..processes import Processes
from .tether import Tether

STEPS = 400


@contextlib.contextmanager
def compiling_the_learner() -> Iterator[None]:
    """On another core, while the block runs. Leaving waits for it. If it fails, so will learning, which says why."""
    with tempfile.TemporaryDirectory(prefix="safsim-") as folder, Processes() as processes:
        processes.start("rehearsal", "rehearsal")
        processes.order("rehearsal", {"folder": folder})
        yield
        if any(event.kind == "interrupt" for event in processes.events()):
            raise KeyboardInterrupt


def play(tether: Tether, folder: str) -> dict[str, Any]:
    from ...learner import learn

    log = Path(folder, "drive.csv")
    log.write_text("t,speed\n" + "".join(f"{step / 10},{min(step / 10, 13)}\n" for step in range(STEPS)))
    learn(log, effort=0.01, islands=1, threads=1)
    return {}
