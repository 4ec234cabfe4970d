"""Regroups a stream of records by entity, through a temporary file, in memory that does not grow with the stream."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...protocol.tables import pick

BLOCK_BYTES = 16 * 2**20


class _Block(NamedTuple):
    """Records in the file, in order of id."""

    ids: np.ndarray  # the distinct ones
    edges: np.ndarray  # the byte at which each id's records begin, and then the block's end


def by_entity(parts: Iterable[np.ndarray], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Each entity's records in order of time, from the lowest id on."""
    with tempfile.SpooledTemporaryFile(BLOCK_BYTES) as file:
        blocks = [_write(file, np.frombuffer(data, dtype)) for data in _gathered(parts)]
        for first, last in _id_ranges(blocks):
            data = bytearray()
            for block in blocks:
                start, stop = block.edges[[block.ids.searchsorted(first), block.ids.searchsorted(last, "right")]]
                file.seek(start)
                data += file.read(stop - start)
            records = _in_order(np.frombuffer(data, dtype))
            yield from np.split(records, np.flatnonzero(np.diff(records["id"])) + 1)


def _gathered(parts: Iterable[np.ndarray]) -> Iterator[bytearray]:
    data = bytearray()
    for part in parts:
        data += part.tobytes()
        if len(data) >= BLOCK_BYTES:
            yield data
            data = bytearray()
    if data:
        yield data


def _in_order(records: np.ndarray) -> np.ndarray:
    return pick(records, np.lexsort((records["time"], records["id"])))
