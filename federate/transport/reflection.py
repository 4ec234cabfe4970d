"""A subscriber's picture of other federates' objects."""

from abc import ABC, abstractmethod
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from ...protocol.areas import Area
from ...protocol.classes import ENTITIES, Batch, ObjectClass
from ...protocol.observation import STEP_S
from ...protocol.records import REMOVED
from ...protocol.tables import find, pick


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
        return self._class.joined([self._sets[key] for key in sorted(self._sets)])


class LastHeard(NamedTuple):
    """A federate's entities, at the last time that it spoke."""

    states: np.ndarray
    time: float  # s
    whole: bool = True  # these were all that it had


class EntityReflection(ABC):
    """Entities change hands, and only those in `area` are wanted."""

    def __init__(self) -> None:
        self.area: Area | None = None
        self.keeps_remains = False
        self.remains: dict[int, LastHeard] = {}  # of senders that have gone, whose entities it may have to adopt
        self._whole: set[int] = set()  # senders that are sending all of theirs, as they do to their heir
        self._steps: dict[int, int] = {}  # of each sender's last batch

    def hear(self, sender: int, batch: Batch) -> None:
        self._steps[sender] = batch.step
        if batch.partial:
            self._whole.discard(sender)
        elif batch.snapshot:
            self._whole.add(sender)
        self._hear(sender, batch)

    def keep_only(self, senders: Container[int]) -> None:
        for sender in [each for each in self._steps if each not in senders]:
            if self.keeps_remains and (heard := self.last_heard(sender)):
                self.remains[sender] = heard
            del self._steps[sender]
            self._drop(sender)

    def last_heard(self, sender: int, finished_step: int = 0) -> LastHeard | None:
        if sender in self._steps:
            time = self._steps[sender] * STEP_S
            return LastHeard(self._of(sender, time), time, sender in self._whole)
        return self.remains.get(sender)

    @abstractmethod
    def at(self, time: float) -> np.ndarray: ...

    @abstractmethod
    def gave(self, states: np.ndarray, to: int) -> None:
        """Stand in for their new owner until it publishes them."""

    @abstractmethod
    def took(self, states: np.ndarray) -> None:
        """Forget what their last owner published of them."""

    @abstractmethod
    def _hear(self, sender: int, batch: Batch) -> None: ...

    @abstractmethod
    def _of(self, sender: int, time: float) -> np.ndarray: ...

    @abstractmethod
    def _drop(self, sender: int) -> None: ...


class ExactEntities(EntityReflection):
    """In lockstep, where every state is sent in every step."""

    def __init__(self) -> None:
        super().__init__()
        self._sets: dict[int, tuple[str, np.ndarray]] = {}  # with their sender's name, which gives the order
        self._given: list[np.ndarray] = []
        self._taken: list[np.ndarray] = []

    def at(self, time: float) -> np.ndarray:
        sets = sorted(self._sets.items(), key=lambda item: item[1][0])
        parts = [_within(self.area, states) if sender in self._whole else states for sender, (_, states) in sets]
        if self._given:
            parts.append(self._of_step(self._given, time))
        if self._taken:
            ids = self._of_step(self._taken, time)["id"]
            parts = [pick(states, ~find(ids, states["id"])[0]) for states in parts]
        return _present(ENTITIES.joined(parts))

    def gave(self, states: np.ndarray, to: int) -> None:
        self._given.append(states)

    def took(self, states: np.ndarray) -> None:
        self._taken.append(states)

    def _hear(self, sender: int, batch: Batch) -> None:
        self._sets[sender] = batch.sender, batch.records

    def _of(self, sender: int, time: float) -> np.ndarray:
        return _present(self._sets[sender][1])

    def _drop(self, sender: int) -> None:
        del self._sets[sender]

    @staticmethod
    def _of_step(parts: list[np.ndarray], time: float) -> np.ndarray:
        """Drops those of earlier steps, which their new owner has published since."""
        parts[:] = [states for states in parts if len(states) and states["time"][0] > time - STEP_S / 2]
        return ENTITIES.joined(parts)


class ReckonedEntities(EntityReflection):
    """In real time, where they are updated one by one, and dead-reckoned in between."""

    def __init__(self) -> None:
        from ...protocol.dead_reckoning import Receiver, extrapolate  # they load numba, which many federates never need

        super().__init__()
        self._receiver, self._extrapolate = Receiver(), extrapolate
        self._receiver.at(0.0)  # compiles now, and not in the first step

    def at(self, time: float) -> np.ndarray:
        return self._receiver.at(time, self.area)

    def last_heard(self, sender: int, finished_step: int = 0) -> LastHeard | None:
        """A step in which it sent nothing is one in which its entities went as foreseen."""
        if (heard := super().last_heard(sender)) and heard.time < (time := finished_step * STEP_S):
            return LastHeard(self._extrapolate(heard.states, time), time, heard.whole)
        return heard

    def gave(self, states: np.ndarray, to: int) -> None:
        self._steps.setdefault(to, 0)
        self._receiver.hear(states, to)

    def took(self, states: np.ndarray) -> None:
        ended = states.copy()
        ended["flags"] |= REMOVED
        ended["time"] += STEP_S / 2  # so that it outranks their last owner's last word, which may still be on its way
        self._receiver.hear(ended)

    def _hear(self, sender: int, batch: Batch) -> None:
        if batch.snapshot:
            self._receiver.drop(sender)
        self._receiver.hear(batch.records, sender)

    def _of(self, sender: int, time: float) -> np.ndarray:
        states = self._receiver.of(sender, time)
        return states if sender in self._whole else _within(self.area, states)  # it stopped telling us of the rest

    def _drop(self, sender: int) -> None:
        self._receiver.drop(sender)


def _within(area: Area | None, states: np.ndarray) -> np.ndarray:
    return pick(states, area.holds(states["x"], states["y"])) if area else states


def _present(states: np.ndarray) -> np.ndarray:
    return pick(states, removed == 0) if np.count_nonzero(removed := states["flags"] & REMOVED) else states
