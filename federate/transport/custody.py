"""A federate's side of ownership: entities that it gives and takes, and the checkpoints that its heir would get."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from ...protocol.classes import ENTITIES, Handover
from ...protocol.messages import Checkpoint, Give, Malformed, Take
from ...protocol.records import REMOVED
from ...protocol.tables import find, lineage, pick
from .reflection import EntityReflection, LastHeard
from .session import Session


class Custody:
    def __init__(self, session: Session, reflection: EntityReflection) -> None:
        self._session, self._reflection = session, reflection
        self.arrived: deque[Take] = deque()
        self.taken = 0

    def give(self, handover: Handover, to: int, step: int, request: int = 0) -> None:
        """They are its new owner's from `step` on."""
        states = handover.states
        self._session.send(Give(to=to, step=step, request=request, states=states.tobytes(), luggage=handover.luggage))
        self._reflection.gave(pick(states, states["flags"] & REMOVED == 0), to)

    def take_due(self, step: int) -> Iterator[tuple[Take, Handover]]:
        """In the order in which they came, so that a count tells the RTI which a checkpoint includes."""
        while self.arrived and self.arrived[0].step <= step:
            take = self.arrived.popleft()
            self.taken += 1
            try:
                states = ENTITIES.unpack(bytearray(take.states))
            except Malformed as error:
                self._session.faults.malformed(error)
                continue
            if take.left_by is not None and (heard := self._reflection.last_heard(take.left_by, take.left_after)):
                _bring_up_to_date(states, heard._replace(whole=heard.whole and not take.unsure))
            self._reflection.took(pick(states, states["flags"] & REMOVED == 0))
            yield take, Handover(states, take.luggage)

    def checkpoint(self, handovers: Iterable[Handover]) -> None:
        """One at a time, so that a large fleet is never held twice. An empty one says that the set is whole."""
        sent = 0
        for states, luggage in handovers:
            self._session.send(Checkpoint(states=states.tobytes(), luggage=luggage, taken=self.taken))
            sent += 1
        self._session.send(Checkpoint(states=b"", taken=self.taken, completes=sent + 1))


def _bring_up_to_date(states: np.ndarray, heard: LastHeard) -> None:
    """A checkpoint is seconds old. Its owner's last word says where each entity was, and which had left."""
    is_older = states["time"] < heard.time
    known, rows = find(lineage(heard.states["id"]), lineage(states["id"]))
    states[known & is_older] = heard.states[rows[is_older[known]]]
    if heard.whole:
        states["flags"][~known & is_older] |= REMOVED
