"""The DIS gateway, as a process of an exercise."""

from pathlib import Path
from typing import Any

from ..gateway.federate import Gateway
from .tether import Tether


def play(tether: Tether, address: str, name: str = "gateway", spool_folder: str = ".") -> dict[str, Any]:
    gateway = Gateway(address, name)
    gateway.spool_folder = Path(spool_folder)
    tether.run(gateway)
    return {"faults": gateway.faults}
