"""What every benchmark shares: the rows of the table, and the ways to time something."""

from .measuring import (
    SPAWN,
    Missing,
    Usage,
    best_seconds,
    command,
    isolated,
    on_cores,
    peer,
    run,
    timed,
    under_way,
    use_opendis,
)
from .table import Row, growth, two_cores

__all__ = [
    "SPAWN",
    "Missing",
    "Row",
    "Usage",
    "best_seconds",
    "command",
    "growth",
    "isolated",
    "on_cores",
    "peer",
    "run",
    "timed",
    "two_cores",
    "under_way",
    "use_opendis",
]
