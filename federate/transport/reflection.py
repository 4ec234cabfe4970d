"""A subscriber's picture of other federates' objects."""

from collections.abc import Container, Iterable

import numpy as np

from ...protocol.classes import ENTITIES, Batch, ObjectClass, RecordClass
from ...protocol.records import REMOVED


class Reflection:
    """Each sender's newest set of objects of one class."""

    def __init__(self, object_class: ObjectClass) -> None:
        self._class = object_class
        self._sets: dict[tuple[str, int], np.ndarray] = {}

    def hear(self, sender: int, batch: Batch) -> None:
        self._sets[batch.sender, sender] = batch.records

    def keep_only(self, senders: Container[int]) -> None:
        self._sets = {key: records for key, records in self._sets.items() if key[1] in senders}

    def at(self, time: float) -> np.ndarray:
        records = self._class.joined([self._sets[key] for key in sorted(self._sets)])
        if self._class is ENTITIES and np.count_nonzero(removed := records["flags"] & REMOVED):
            return records.view(np.dtype((np.void, records.itemsize)))[removed == 0].view(records.dtype)
        return records


class ReckonedReflection:
    """Entities in real time: updated one by one, and dead-reckoned in between."""

    def __init__(self) -> None:
        from ...protocol.dead_reckoning import Receiver  # it loads numba, which most federates never need

        self._new_receiver = Receiver
        self._receivers: dict[int, Receiver] = {}
        Receiver().at(0.0)  # compiles now, and not in the first step

    def hear(self, sender: int, batch: Batch) -> None:
        if batch.snapshot or sender not in self._receivers:
            self._receivers[sender] = self._new_receiver()
        self._receivers[sender].hear(batch.records)

    def keep_only(self, senders: Container[int]) -> None:
        self._receivers = {sender: each for sender, each in self._receivers.items() if sender in senders}

    def at(self, time: float) -> np.ndarray:
        return ENTITIES.joined([receiver.at(time) for receiver in self._receivers.values()])


def reflections_for(
    classes: Iterable[RecordClass], lockstep: bool
) -> dict[RecordClass, Reflection | ReckonedReflection]:
    return {
        each: ReckonedReflection() if each is ENTITIES and not lockstep else Reflection(each)
        for each in classes
        if isinstance(each, ObjectClass)
    }
