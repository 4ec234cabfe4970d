"""Processes: the RTI, the federate base, each role, the launcher and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..protocol.classes import COLLISIONS, ENTITIES, EVENTS, OBSERVATIONS, SIGNALS, InteractionClass, ObjectClass
    from .base import Federate
    from .launch.running import running_exercise
    from .rti.server import Rti

__all__ = [
    "COLLISIONS",
    "ENTITIES",
    "EVENTS",
    "OBSERVATIONS",
    "SIGNALS",
    "Federate",
    "InteractionClass",
    "ObjectClass",
    "Rti",
    "running_exercise",
]
_HOMES = {"Federate": ".base", "Rti": ".rti.server", "running_exercise": ".launch.running"}


def __getattr__(name: str) -> Any:
    """Import on first use, because the command line lives in this package and its help must be quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "..protocol.classes"), __name__), name)
