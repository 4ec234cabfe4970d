"""The layouts of the PDUs, as numpy records in the machine's byte order. Units are metres, seconds and radians."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

VERSIONS = (5, 6, 7)
HOUR_S = 3600.0
TICK_S = HOUR_S / 2**31  # of a timestamp

_HEADER = [
    *((name, "u1") for name in ("version", "exercise", "type", "family")),
    ("timestamp", "u4"),
    ("length", "u2"),
    ("status", "u1"),
    ("header_padding", "u1"),
]
HEADER = np.dtype(_HEADER)

# A variable record. The names are those of an articulated part; the other kinds pass through them unchanged.
PART = np.dtype(
    [("kind", "u1"), ("changes", "u1"), ("parent", "u2"), ("parameter", "u4"), ("value", "f4"), ("padding", "u4")]
)


class PduType(NamedTuple):
    code: int
    family: int
    dtype: np.dtype  # a field called `parts` counts the variable records that follow

    def blank(self, count: int, version: int = 7, exercise: int = 1) -> np.ndarray:
        """Records whose headers are right, and whose other fields are zero."""
        records = np.zeros(count, self.dtype)
        records["version"], records["exercise"], records["length"] = version, exercise, self.dtype.itemsize
        records["type"], records["family"] = self.code, self.family
        return records


TYPES: dict[int, PduType] = {}
_ID, _VECTOR, _LOCATION = "3u2", "3f4", "3f8"
_ENTITY_TYPE = "u8"  # kind to extra, read as one big-endian number


def _pdu(code: int, family: int, **fields: Any) -> PduType:
    TYPES[code] = PduType(code, family, np.dtype([*_HEADER, *fields.items()]))
    return TYPES[code]


def _management(code: int, **fields: Any) -> PduType:
    return _pdu(code, 5, sender=_ID, receiver=_ID, **fields, request="u4")


_MOTION = {"velocity": _VECTOR, "location": _LOCATION, "orientation": _VECTOR, "appearance": "u4"}
_ENGAGEMENT = {"entity": _ID, "other": _ID, "munition": _ID, "event": _ID}
_BURST = {"munition_type": _ENTITY_TYPE, "warhead": "u2", "fuse": "u2", "quantity": "u2", "rate": "u2"}

STATE = _pdu(
    1,
    1,
    entity=_ID,
    force="u1",
    parts="u1",
    entity_type=_ENTITY_TYPE,
    alternative_type=_ENTITY_TYPE,
    **_MOTION,
    algorithm="u1",
    other_parameters="15u1",
    acceleration=_VECTOR,
    angular_velocity=_VECTOR,
    character_set="u1",
    marking="S11",
    capabilities="u4",
)
STATE_UPDATE = _pdu(67, 1, entity=_ID, padding="u1", parts="u1", **_MOTION)
COLLISION = _pdu(
    4, 1, entity=_ID, other=_ID, event=_ID, kind="u1", padding="u1", velocity=_VECTOR, mass="f4", place=_VECTOR
)
FIRE = _pdu(2, 2, **_ENGAGEMENT, mission="u4", location=_LOCATION, **_BURST, velocity=_VECTOR, range="f4")
DETONATION = _pdu(
    3,
    2,
    **_ENGAGEMENT,
    velocity=_VECTOR,
    location=_LOCATION,
    **_BURST,
    place=_VECTOR,
    result="u1",
    parts="u1",
    padding="u2",
)
CREATE_ENTITY = _management(11)
REMOVE_ENTITY = _management(12)
START = _management(13, real_hour="i4", real_timestamp="u4", simulation_hour="i4", simulation_timestamp="u4")
STOP = _management(14, real_hour="i4", real_timestamp="u4", reason="u1", behaviour="u1", padding="u2")
ACKNOWLEDGE = _management(15, what="u2", response="u2")

ASCII = 1
ABLE, UNABLE = 1, 2  # responses

# Bits of an appearance. The last three mean the same for every kind of entity.
IMMOBILISED = 1 << 1
BRAKE_LIGHTS = 1 << 14
ENGINE_ON = 1 << 22
DESTROYED = 3 << 3  # both bits
FROZEN = 1 << 21
DEACTIVATED = 1 << 23


def timestamp(seconds: ArrayLike, absolute: bool = False) -> np.ndarray:
    """The stamps for readings of a clock. Only the time past the hour is kept."""
    ticks = np.rint(np.mod(seconds, HOUR_S) / TICK_S).astype(np.int64) % 2**31
    return (ticks * 2 + absolute).astype(np.uint32)
