"""Processes: the RTI, the federate base, each role, the launcher and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..protocol.classes import COLLISIONS, ENTITIES, EVENTS, OBSERVATIONS, SIGNALS, InteractionClass, ObjectClass
    from .base import Federate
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
]


def __getattr__(name: str) -> Any:
    """Import on first use, because the command line lives in this package and its help must be quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"Federate": ".base", "Rti": ".rti.server"}.get(name, "..protocol.classes")
    return getattr(importlib.import_module(home, __name__), name)
