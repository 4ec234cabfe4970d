"""What a gateway dropped and why, since that is what its user needs to know when nothing arrives."""

from collections import Counter

from ...protocol.text import counted
from ..logs import log


class Tally:
    """A count for each of a fixed set of reasons, with words about the latest case. Each reason is logged once."""

    def __init__(self, federate: str) -> None:
        self.counts: Counter[str] = Counter()
        self._federate = federate
        self._words: dict[str, str] = {}

    def note(self, reason: str, count: int, words: str, warn: bool = True) -> None:
        """The words have a place for the count, which is `{} PDUs`."""
        if count:
            is_first = reason not in self.counts
            self.counts[reason] += int(count)
            self._words[reason] = words
            if is_first and warn:
                log.warning(self._line(reason), federate=self._federate)

    def lines(self) -> list[str]:
        return [self._line(reason) for reason, _ in self.counts.most_common()]

    def _line(self, reason: str) -> str:
        return self._words[reason].replace("{} PDUs", counted(self.counts[reason], "PDU"), 1)
