"""What a user may say about a log that its file cannot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Importing:
    """How to read logs. `columns` and `units` are keyed by the tidy log's names, `latitude` and `longitude`."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a header's text, a number from 1, or "none"
    units: Mapping[str, str] = field(default_factory=dict)
    keep_slow: bool = False  # keep what looks like walking or parking
    map: str | Path | None = None  # a map or a scenario, to take signals and limits from
    tell: Callable[[str], None] = lambda line: None  # hears what was understood and what was dropped
    warn: Callable[[str], None] = lambda line: None  # hears only what was dropped, split or doubted


AS_WRITTEN = Importing()
