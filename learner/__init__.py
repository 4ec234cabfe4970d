"""Logs in, agents and reports out."""

from .evaluation import Evaluation, evaluate
from .learning import Interrupted, Observer, learn

__all__ = ["Evaluation", "Interrupted", "Observer", "evaluate", "learn"]
