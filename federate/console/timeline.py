"""What has happened in this run, or in the recording that is being replayed."""

from typing import Any

import numpy as np

from ...protocol.classes import EVENTS
from ...protocol.errors import InputError
from ...protocol.events import BOOKMARK, COLLIDED, DETONATION, EVENT, EVENT_KINDS, FIRE, GAP, TEXT_BYTES, event_at

SHOWN_KINDS = (BOOKMARK, COLLIDED, FIRE, DETONATION, GAP)
LIMIT_PER_KIND = 500  # the newest are kept, so that no barrage can push a bookmark out


class Timeline:
    def __init__(self) -> None:
        self._live = {kind: np.zeros(0, EVENT) for kind in SHOWN_KINDS}
        self._recorded = np.zeros(0, EVENT)
        self.changed = True

    def add(self, events: np.ndarray) -> None:
        for kind, kept in self._live.items():
            if len(new := events[(events["kind"] == kind) & np.isfinite(events["time"])]):
                self._live[kind], self.changed = EVENTS.joined([kept, new])[-LIMIT_PER_KIND:], True

    def set_recorded(self, marks: np.ndarray) -> None:
        if marks.tobytes() != self._recorded.tobytes():
            self._recorded, self.changed = marks, True

    def marks(self) -> list[dict[str, Any]]:
        events = EVENTS.joined([self._recorded, *self._live.values()])
        return marks_of(events[np.argsort(events["time"], kind="stable")])


def marks_of(events: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "time": time,
            "kind": EVENT_KINDS[kind],
            "entities": [str(each) for each in (entity, other) if each],
            "x": x,
            "y": y,
            "text": text.decode(errors="ignore"),
        }
        for time, entity, other, x, y, kind, text in events[np.isin(events["kind"], SHOWN_KINDS)].tolist()
    ]


def bookmark(time: float, text: str, entity: int = 0, place: tuple[float, float] | None = None) -> np.ndarray:
    if (size := len(text.encode(errors="replace"))) > TEXT_BYTES:
        raise InputError("bookmark", f"its text has {size} bytes, and the limit is {TEXT_BYTES}")
    return event_at(time, BOOKMARK, text, entity, place)
