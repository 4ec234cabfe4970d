"""The instructor's console, as one of an exercise's own processes."""

from typing import Any

from ...entities.plugins import load_inherited_plugins
from ..console.console import Console
from ..web import LOOPBACK
from .tether import Tether


def play(tether: Tether, address: str, listen: str = LOOPBACK) -> dict[str, Any]:
    load_inherited_plugins()  # rules may name their sensors
    console = Console(address, "console", listen, lambda url: tether.report("page", url))
    tether.run(console)
    return {"faults": console.faults}
