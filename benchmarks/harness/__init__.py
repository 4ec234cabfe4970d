"""What every benchmark shares: the rows of the table, and the ways to time something."""

from .measuring import SAFSIM, Missing, Usage, best_seconds, command, isolated, on_cores, peak_mb, peer, run
from .table import Row, two_cores

__all__ = [
    "SAFSIM",
    "Missing",
    "Row",
    "Usage",
    "best_seconds",
    "command",
    "isolated",
    "on_cores",
    "peak_mb",
    "peer",
    "run",
    "two_cores",
]
