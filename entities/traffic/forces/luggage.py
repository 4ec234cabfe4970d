"""What only its owner knows of a SAF's vehicle, packed for a transfer or a checkpoint."""

import zlib
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np

from ....protocol.errors import SafsimError
from ..world.arrays import VEHICLE
from .route_book import Page

FREE, WAITING, DRIVING = range(3)
CREATED = -1  # in place of a group

PAPERS = np.dtype(
    [
        ("id", "u8"),
        ("x", "f8"),  # where it waits; so do the lane, along and moving
        ("y", "f8"),
        ("since", "i4"),  # the step from which it has waited
        ("lane", "i4"),
        ("along", "f4"),
        ("goal", "i4"),  # with which it enters
        ("crew", "i4"),
        ("moving", "?"),
        ("status", "u1"),
    ],
    align=True,
)


class Crew(NamedTuple):
    """What vehicles must share to use the same slots."""

    group: int  # an index into the populations and then the convoys, or CREATED
    agent: str  # a name that the scenario gives it, or the text of its file
    vehicle: str
    observed: bool
    marking: str


class Luggage(NamedTuple):
    """The arrays have a row for each vehicle."""

    step: int
    papers: np.ndarray  # PAPERS, whose crew is a key of `crews`
    vehicles: np.ndarray  # VEHICLE
    sequences: np.ndarray  # of each one's next observation
    memory: np.ndarray  # float32: its agent's, with the active contexts
    crews: dict[int, Crew]
    pages: list[Page]
    marches: dict[int, Any]  # by group

    def pack(self) -> bytes:
        packed: Any = msgpack.packb([each.tobytes() if isinstance(each, np.ndarray) else each for each in self])
        return zlib.crc32(packed).to_bytes(4) + packed

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """The kernels trust these rows, so they must be just as a fleet packed them."""
        packed = memoryview(data)[4:]
        if not packed or zlib.crc32(packed).to_bytes(4) != data[:4]:
            raise SafsimError("that is not a SAF's vehicle with its luggage")
        step, papers, vehicles, sequences, memory, crews, pages, marches = msgpack.unpackb(packed, strict_map_key=False)
        papers = np.frombuffer(papers, PAPERS)
        memory = np.frombuffer(memory, np.float32).reshape(len(papers), -1 if len(papers) else 0)
        rows = papers, np.frombuffer(vehicles, VEHICLE), np.frombuffer(sequences, np.uint64), memory
        return cls(step, *rows, {key: Crew(*crew) for key, crew in crews.items()}, pages, marches)
