"""Packed records of what happens around the driving: marks on the timeline, a station's frames, and raw DIS."""

from collections.abc import Sequence

import numpy as np

EVENT_KINDS = ("bookmark", "collision", "fire", "detonation", "input device", "gap")
BOOKMARK, COLLIDED, FIRE, DETONATION, INPUT_DEVICE, GAP = range(len(EVENT_KINDS))
TEXT_BYTES = 200

EVENT = np.dtype(
    [
        ("time", "<f8"),
        ("id", "<u8"),  # the entity concerned, or 0
        ("other_id", "<u8"),
        ("x", "<f8"),  # NaN if it has no place
        ("y", "<f8"),
        ("kind", "u1"),  # an index into EVENT_KINDS
        ("text", f"S{TEXT_BYTES}"),  # UTF-8, which may be cut within a character
    ]
)

FRAME = np.dtype(
    [
        ("time", "<f8"),  # when the station heard of it
        ("id", "<u8"),  # the station's entity
        ("interval", "<f4"),  # s since its page drew the frame before
    ]
)

DATAGRAM_BYTE = np.dtype([("byte", "u1")])  # a batch is whole datagrams, each after its length as a little-endian u2


def event_at(time: float, kind: int, text: str, entity: int = 0, place: Sequence[float] | None = None) -> np.ndarray:
    """An array of one."""
    return np.array([(time, entity, 0, *(place or (np.nan, np.nan)), kind, text.encode(errors="replace"))], EVENT)


def collision_events(collisions: np.ndarray) -> np.ndarray:
    events, shared = np.zeros(len(collisions), EVENT), ["time", "id", "other_id", "x", "y"]
    events[shared], events["kind"] = collisions[shared], COLLIDED
    events["text"] = np.char.mod(b"closing at %.1f m/s", collisions["closing_speed"])
    return events


def is_driven(observations: np.ndarray) -> np.ndarray:
    """Which observations are an operator's own driving. Every operator has a brake, if no other control."""
    return np.isfinite(observations["brake"])
