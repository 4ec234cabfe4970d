"""What a replay changes about the entities that it plays: their ids, their speeds and their time."""

from typing import Any

import numpy as np

from ...protocol.dis.ids import is_outside
from ...protocol.progress import REPLAYS
from ..base import Federate


class Playing:
    """The replay in an exercise at this moment, if there is one."""

    def __init__(self, federate: Federate) -> None:
        self._record = next(iter(federate.objects(REPLAYS)), None)
        self.is_replay = self._record is not None
        self.time = federate.time if self._record is None else float(self._record["time"])  # s, as pages show it

    def is_replayed(self, states: np.ndarray) -> np.ndarray:
        if self._record is None:
            return np.zeros(len(states), np.bool_)
        return (states["id"] >= self._record["id_offset"]) | is_outside(states["id"])  # which may keep their ids

    def scales(self, states: np.ndarray) -> np.ndarray:
        """What each one's speed has been multiplied by. NaN while it is paused, as its speed is then unknown."""
        speed = 1.0 if self._record is None else self._record["speed"] or np.nan
        return np.where(self.is_replayed(states), speed, 1.0).astype(np.float32)

    def fields(self) -> dict[str, Any] | None:
        if (record := self._record) is None:
            return None
        numbers = {name: float(record[name]) for name in ("time", "begins", "ends", "speed")}
        return {**numbers, "idOffset": str(record["id_offset"])}
