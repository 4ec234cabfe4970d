"""The driving that the live learner holds."""

from dataclasses import dataclass, field

import numpy as np

from ...protocol.classes import OBSERVATIONS
from ...protocol.events import is_driven
from ...protocol.observation import STEP_S

HELD_LIMIT = 360_000  # observations of all drivers together: ten hours, in 37 MB
MOVING_M_S = 1.0

Seat = tuple[str, int]  # a federate's name, and the entity of its operator


@dataclass
class _Drive:
    packed: bytearray = field(default_factory=bytearray)
    moving_steps: int = 0


class Driving:
    """What was driven at each seat in each run. Past the limit, the drive that began first is forgotten, bit by bit."""

    def __init__(self, limit: int = HELD_LIMIT) -> None:
        self._room = limit
        self._drives: dict[tuple[Seat, int], _Drive] = {}

    @property
    def seats(self) -> set[Seat]:
        return {seat for seat, _ in self._drives}

    def add(self, sender: str, run: int, observations: np.ndarray) -> None:
        driven = observations[is_driven(observations)]
        for entity in set(driven["id"].tolist()):
            own = driven[driven["id"] == entity]
            drive = self._drives.setdefault(((sender, entity), run), _Drive())
            drive.packed += own.tobytes()
            drive.moving_steps += _moving_steps(own)
        self._room -= len(driven)
        while self._room < 0:
            self._forget(-self._room)

    def moving_s(self, seats: set[Seat]) -> float:
        return sum(drive.moving_steps for (seat, _), drive in self._drives.items() if seat in seats) * STEP_S

    def drives(self, seats: set[Seat]) -> list[bytes]:
        """Packed observations, the earliest drive first."""
        return [bytes(drive.packed) for (seat, _), drive in self._drives.items() if seat in seats]

    def _forget(self, count: int) -> None:
        key, drive = next(iter(self._drives.items()))
        forgotten = OBSERVATIONS.unpack(bytes(drive.packed[: count * OBSERVATIONS.dtype.itemsize]))
        del drive.packed[: forgotten.nbytes]
        drive.moving_steps -= _moving_steps(forgotten)
        self._room += len(forgotten)
        if not drive.packed:
            del self._drives[key]


def _moving_steps(observations: np.ndarray) -> int:
    return int(np.count_nonzero(observations["speed"] > MOVING_M_S))
