"""Keeps a population up to strength: a vehicle that leaves is replaced, in its slot, by a new one at a gate."""

import numpy as np

from ...scenarios.maps.graph import Network
from .roster import Group

NEXT_IN_SLOT = 2**32  # added to a slot's id for each new vehicle


class Share:
    """The members of one population that a fleet owns. `members` are their numbers, and `entries` hold their slots."""

    def __init__(self, group: Group, members: np.ndarray, entries: np.ndarray, network: Network) -> None:
        self.starters = entries[entries["lane"] >= 0]
        entries["id"][entries["lane"] >= 0] += NEXT_IN_SLOT
        self._members, self._entries, self._gates = members, entries, group.gates
        self._places = max(len(group.gates), group.line.count, 1)
        limits = network.links["speed_limit"][network.lanes["first_link"][group.gates["lane"]]]
        self._chances = (limits / limits.max(initial=0.0)) ** 2  # side roads bring few

    def deal(self, random: np.random.Generator, is_vacant: np.ndarray) -> np.ndarray:
        """Entries for some vacant slots. Every fleet makes the same draws, so no gate is dealt to two members."""
        gate = (self._members + random.integers(self._places)) % self._places
        is_open = np.zeros(self._places, np.bool_)
        is_open[: len(self._gates)] = random.random(len(self._gates)) < self._chances
        dealt = is_open[gate] & is_vacant[self._entries["slot"]]
        entries = self._entries[dealt]
        for name in ("lane", "along", "moving"):
            entries[name] = self._gates[name][gate[dealt]]
        return entries

    def note_entries(self, slots: np.ndarray) -> None:
        self._entries["id"][np.isin(self._entries["slot"], slots)] += NEXT_IN_SLOT

    def close(self, slots: np.ndarray) -> None:
        """No vehicle is to take these slots again."""
        kept = ~np.isin(self._entries["slot"], slots)
        self._members, self._entries = self._members[kept], self._entries[kept]
