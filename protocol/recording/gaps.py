"""What a recording lacks, and the ledger that keeps its observations from being doubled."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from ..classes import Batch

SAME_MOMENT_S = 1.0  # a stream whose first observation is this near the recording's start lacks nothing
LAG_S = 5.0  # a sender whose last observation is older than this had stopped making them


class Gap(NamedTuple):
    """Something is missing from between two times."""

    after_s: float
    before_s: float  # infinite if the recording was cut short, or the sender was lost
    sender: str = ""  # whose, or everybody's
    missing: int = 0  # how many observations or messages; 0 if nobody was there to count
    stream: int = 0  # of the observations; 0 for a gap in all other classes
    first: int = 0  # the number in that stream of the first that is missing

    @property
    def is_open(self) -> bool:
        return self.before_s == math.inf

    def __str__(self) -> str:
        if self.is_open and self.stream:
            return f"{self.sender} was lost, and any observations that it made after {self.after_s:.1f} s are missing"
        if self.is_open:
            return f"it was cut short at {self.after_s:.1f} s, and has no states or events after that"
        when = f"between {self.after_s:.1f} s and {self.before_s:.1f} s"
        if self.stream:
            return f"{self.missing:,} of {self.sender}'s observations are missing {when}"
        if self.missing:
            return f"states and events of {self.sender} are missing {when}, when {self.missing:,} messages were dropped"
        return f"states and events are missing {when}, when no recorder was running"

    def fields(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._asdict().items()} | {"text": str(self)}

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        numbers = (int(fields[name]) for name in ("missing", "stream", "first"))
        return cls(float(fields["after_s"]), float(fields["before_s"]), fields["sender"], *numbers)


@dataclass
class _Stretch:
    """Observations of one stream with none missing."""

    first: int
    end: int
    first_s: float
    last_s: float


class Ledger:
    """Which observations of each stream a recording has."""

    def __init__(self) -> None:
        self._streams: dict[int, list[_Stretch]] = {}
        self._senders: dict[int, str] = {}
        self.lost: set[str] = set()  # senders that may have held more, until they are heard from again

    def admit(self, batch: Batch) -> list[Batch]:
        """The parts of a batch that are new. From now on they are not."""
        if not batch.stream:
            return [batch]
        self._senders[batch.stream] = batch.sender
        stretches = self._streams.setdefault(batch.stream, [])
        end, times = batch.first + len(batch.records), batch.records["time"]
        if stretches and end >= stretches[-1].end:
            self.lost.discard(batch.sender)
        edges = [0, *(edge for each in stretches for edge in (each.first, each.end)), end]
        parts = []
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            first, stop = max(first, batch.first), min(stop, end)
            if first < stop:
                rows = slice(first - batch.first, stop - batch.first)
                parts.append(batch._replace(records=batch.records[rows], first=first))
                ends_s = (float(times[row]) for row in (rows.start, rows.stop - 1))
                # A gap is withdrawn by an equal one, and NaN equals nothing
                stretches.append(_Stretch(first, stop, *(0.0 if math.isnan(each) else each for each in ends_s)))
        self._streams[batch.stream] = _joined(stretches)
        return parts

    def senders_at(self, time_s: float) -> set[str]:
        """Those that were still sending then."""
        ends = ((stream, stretches[-1].last_s) for stream, stretches in self._streams.items() if stretches)
        return {self._senders[stream] for stream, last_s in ends if last_s > time_s - LAG_S}

    def gaps(self, began_s: float) -> Iterator[Gap]:
        for stream, stretches in self._streams.items():
            if stretches and (sender := self._senders[stream]) in self.lost:
                yield Gap(stretches[-1].last_s, math.inf, sender, 0, stream, stretches[-1].end)
            if stretches and stretches[0].first and stretches[0].first_s > began_s + SAME_MOMENT_S:
                stretches = [_Stretch(0, 0, began_s, began_s), *stretches]
            for one, other in itertools.pairwise(stretches):
                yield Gap(one.last_s, other.first_s, self._senders[stream], other.first - one.end, stream, one.end)


def _joined(stretches: list[_Stretch]) -> list[_Stretch]:
    joined: list[_Stretch] = []
    for stretch in sorted(stretches, key=lambda each: each.first):
        if joined and joined[-1].end == stretch.first:
            joined[-1].end, joined[-1].last_s = stretch.end, stretch.last_s
        else:
            joined.append(stretch)
    return joined
