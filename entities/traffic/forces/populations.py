"""Keeps a population up to strength: a vehicle that leaves is replaced by a new one, which queues at a gate."""

import numpy as np

from ....protocol.tables import lineage
from ..moving.arriving import draw_shares
from ..roster import Group
from ..world.arrays import World

REDRAW_STEPS = 300  # so that nobody waits for ever at a gate that is blocked


class Gates:
    def __init__(self, group: Group, world: World) -> None:
        self._gates, self._seed = group.gates, world.seed
        limits = world.links["speed_limit"][world.lanes["first_link"][group.gates["lane"]]]
        self._running_weights = np.cumsum(limits.astype(np.float64) ** 2)  # side roads bring few

    def __len__(self) -> int:
        return len(self._gates)

    def draw(self, ids: np.ndarray, step: int) -> np.ndarray:
        """The gate, as an ENTRY, at which each of these vehicles is to wait."""
        shares = np.empty(len(ids))
        draw_shares(self._seed, np.ascontiguousarray(ids), step, shares)
        return self._gates[np.searchsorted(self._running_weights, shares * self._running_weights[-1], "right")]


def first_in_line(papers: np.ndarray) -> np.ndarray:
    """Of those who wait, the row of the one that has waited longest at each gate."""
    order = np.lexsort((lineage(papers["id"]), papers["since"], papers["lane"]))
    return order[np.unique(papers["lane"][order], return_index=True)[1]]
