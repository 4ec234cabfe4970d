"""The process in which the live learner learns. It is no federate, and gives way to all that are."""

import os
import sys
from pathlib import Path
from typing import Any

from ...protocol.messages import Operator
from .tether import Tether

NICENESS = 10  # a tenth of a rival's share of a core: it holds up no step, and still ends on a busy machine
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000


def play(tether: Tether, operator: dict[str, Any], drives: list[bytes], folder: str, effort: float) -> dict[str, Any]:
    _give_way()
    from ..live_learning.versions import learn_version  # only now, as loading numba is itself much work

    def show(share: float, doing: str) -> None:
        tether.report("progress", (share, doing))

    version, agent = learn_version(Operator(**operator), drives, Path(folder), effort, show)
    return {"version": version, "agent": str(agent)}


def _give_way() -> None:
    if sys.platform == "win32":
        import ctypes

        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(this_process, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(NICENESS)
