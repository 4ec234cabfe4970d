"""The classes that federates publish and subscribe to: a name, and the layout of a packed record."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .errors import InputError
from .events import DATAGRAM_BYTE, EVENT, FRAME
from .messages import Malformed
from .records import COLLISION, ENTITY_STATE, OBSERVATION, SIGNAL_STATE


@dataclass(init=False, eq=False)
class RecordClass:
    name: str
    dtype: np.dtype
    layout: str  # such as "id:u8,position:f4*3,label:S16"

    def __init__(self, name: str, fields: DTypeLike) -> None:
        """`fields` is anything that makes a structured numpy dtype of numbers and fixed-length bytes."""
        given: Any = np.dtype(fields)
        if not given.names or not given.itemsize or any(given[field].base.kind not in "biufS" for field in given.names):
            raise InputError(f"class {name}", "needs named fields of numbers or fixed-length bytes")
        self.name = name
        self.dtype = np.dtype([(field, given[field].newbyteorder("<")) for field in given.names])
        self.layout = ",".join(_describe(field, given[field]) for field in given.names)

    def unpack(self, data: bytes | bytearray | memoryview) -> np.ndarray:
        """The records in these bytes, uncopied."""
        if len(data) % self.dtype.itemsize:
            raise Malformed(f"{len(data)} bytes is not a whole number of {self.name} records")
        return np.frombuffer(data, self.dtype)

    def joined(self, parts: list[np.ndarray]) -> np.ndarray:
        """One array of them all. Joining bytes is many times quicker than numpy's copying field by field."""
        if len(parts) == 1:
            return parts[0]
        return np.frombuffer(bytearray().join(part.view(np.uint8).data for part in parts), self.dtype)


class ObjectClass(RecordClass):
    """Things that last. A federate publishes all that it has; subscribers keep the newest, and latecomers get it."""


class InteractionClass(RecordClass):
    """Things that happen. Each is delivered once, to those who subscribe at the time."""


class Batch(NamedTuple):
    """The records of one class that one federate published in one step."""

    step: int
    records: np.ndarray
    snapshot: bool = False  # all of the sender's objects, not only those that changed
    sender: str = ""
    stream: int = 0  # observations only: the id that the sender had when it first joined
    first: int = 0  # observations only: how many records of that stream came before these
    missed: int = 0  # messages from this sender that were lost just before this one
    partial: bool = False  # entities only: just those of the area that is watched


class Handover(NamedTuple):
    """Entities on their way to another owner."""

    states: np.ndarray
    luggage: bytes = b""  # what else a SAF knows of them; any other owner gives it back unchanged


def _describe(name: str, field: np.dtype) -> str:
    count = field.itemsize // field.base.itemsize
    return f"{name}:{field.base.str[1:]}" + (f"*{count}" if field.shape else "")


ENTITIES = ObjectClass("entity_state", ENTITY_STATE)
SIGNALS = ObjectClass("signal_state", SIGNAL_STATE)
COLLISIONS = InteractionClass("collision", COLLISION)
EVENTS = InteractionClass("event", EVENT)
FRAMES = InteractionClass("frame", FRAME)
DATAGRAMS = InteractionClass("datagram", DATAGRAM_BYTE)
OBSERVATIONS = RecordClass("observation", OBSERVATION)  # numbered, and kept until they are on disk
BUILT_IN = {each.name: each for each in (ENTITIES, SIGNALS, COLLISIONS, EVENTS, FRAMES, DATAGRAMS, OBSERVATIONS)}
