"""Regroups a stream of records by entity, through a temporary file, in memory that does not grow with the stream."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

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


def _write(file: IO[bytes], records: np.ndarray) -> _Block:
    records = _in_order(records)
    ids, rows = np.unique(records["id"], return_index=True)
    block = _Block(ids, file.tell() + np.append(rows, len(records)) * records.itemsize)
    file.write(records.view(np.uint8).data)
    return block


def _id_ranges(blocks: list[_Block]) -> Iterator[tuple[np.uint64, np.uint64]]:
    """The first and last ids of groups that each fill about one block."""
    if not blocks:
        return
    ids = blocks[0].ids
    for block in blocks[1:]:
        ids = np.union1d(ids, block.ids)
    sizes = np.zeros(len(ids), np.int64)
    for block in blocks:
        sizes[ids.searchsorted(block.ids)] += np.diff(block.edges)
    for group in np.split(ids, np.flatnonzero(np.diff(np.cumsum(sizes) // BLOCK_BYTES)) + 1):
        yield group[0], group[-1]
