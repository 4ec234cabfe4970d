"""A process that learns from a made-up drive, only so that the learner's kernels are compiled and on disk."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...protocol.observation import STEP_S
from ..processes import Processes
from .tether import Tether

STEPS = 300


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

    t = np.arange(STEPS) * STEP_S
    speed, heading = np.minimum(2 * t, 8), np.interp(t, [15, 19], [0, np.pi / 2])  # a start, and a turn to steer
    x, y = np.cumsum(speed * STEP_S * [np.cos(heading), np.sin(heading)], axis=1)
    log = Path(folder, "drive.csv")
    np.savetxt(log, np.c_[t, x, y, speed], "%.2f", ",", header="t,x,y,speed", comments="")
    learn(log, effort=0.01, islands=1, threads=1)
    return {}
