"""Logs in, agents and reports out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .evaluation import Evaluation, evaluate
    from .learning import Interrupted, Observer, learn
    from .logs.options import Importing

__all__ = ["Evaluation", "Importing", "Interrupted", "Observer", "evaluate", "learn"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a log does not wait for numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"Evaluation": ".evaluation", "evaluate": ".evaluation", "Importing": ".logs.options"}.get(name, ".learning")
    return getattr(importlib.import_module(home, __name__), name)
