"""Between datagrams and arrays of PDU records, many at a time.

Datagrams travel *packed*: one after another, each after its length as a little-endian u2. Recordings keep them so.
"""

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..jit import kernel
from ..tables import runs_of
from .pdus import HEADER, PART, TYPES, VERSIONS, PduType

DATAGRAM_LIMIT_BYTES = 1472  # what an Ethernet frame carries whole

# What can be wrong. After any but TOO_SHORT, the rest of the datagram cannot be found.
SOUND, NO_HEADER, OTHER_VERSION, LENGTH_UNDER_HEADER, LENGTH_PAST_END, TOO_SHORT = range(6)

FOUND = np.dtype(
    [
        ("start", "i8"),
        ("datagram", "i8"),
        ("length", "u2"),
        *((name, "u1") for name in ("version", "exercise", "type", "fault")),
    ],
    align=True,
)

_HEADER_BYTES, _PART_BYTES = HEADER.itemsize, PART.itemsize
_OLDEST, _NEWEST = min(VERSIONS), max(VERSIONS)


class Pdus(NamedTuple):
    """The PDUs in some datagrams: where each lies and what its header says, or what is wrong there."""

    data: np.ndarray
    found: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pdus":
        return Pdus(self.data, self.found if chosen.all() else self.found[chosen])

    def of(self, pdu_type: PduType) -> "Pdus":
        return self.where((self.found["type"] == pdu_type.code) & (self.found["fault"] == SOUND))

    def decode(self, pdu_type: PduType) -> np.ndarray:
        """The records of those that are sound and of this type."""
        return _gathered(self.data, self.of(pdu_type).found["start"], pdu_type.dtype)

    def decode_parts(self, pdu_type: PduType) -> np.ndarray:
        """Their variable records, in order. Each PDU's `parts` says how many are its own."""
        starts = self.of(pdu_type).found["start"]
        counts = self.data[starts + _parts_offset(pdu_type.dtype)]
        return _gathered(self.data, _part_starts(starts + pdu_type.dtype.itemsize, counts), PART)


def pack(datagrams: Sequence[bytes]) -> bytes:
    """Each after its length."""
    parts = [b""] * (2 * len(datagrams))
    parts[::2], parts[1::2] = map(struct.Struct("<H").pack, map(len, datagrams)), datagrams
    return b"".join(parts)


def split(packed: bytes | np.ndarray) -> Pdus:
    """Finds the PDUs in packed datagrams. It raises nothing, whatever the bytes are."""
    data = np.frombuffer(packed, np.uint8)
    data.flags.writeable = False  # or numba would compile once for each kind of buffer
    found = np.empty(len(data) // 128 + 1, FOUND)
    while (count := _split(data, _least_sizes(), found)) > len(found):
        found = np.empty(count, FOUND)
    return Pdus(data, found[:count])


def encode(records: np.ndarray, parts: np.ndarray | None = None) -> np.ndarray:
    """The bytes of these PDUs, one after another. It sets each record's `length`."""
    size = records.dtype.itemsize
    counts = records["parts"] if _parts_offset(records.dtype) else np.zeros(len(records), np.uint8)
    given = np.zeros(0, PART) if parts is None else parts
    if counts.sum() != len(given):
        raise ValueError(f"the PDUs declare {counts.sum()} variable records, and {len(given)} were given")
    lengths = size + _PART_BYTES * counts.astype(np.int64)
    records["length"] = lengths
    starts, data = np.cumsum(lengths) - lengths, np.empty(lengths.sum(), np.uint8)
    _scatter(_rows(records), starts, _byte_order(records.dtype), data)
    if len(given):
        _scatter(_rows(given), _part_starts(starts + size, counts), _byte_order(PART), data)
    return data


def to_datagrams(records: np.ndarray, bundle: bool = False) -> list[bytes]:
    """A datagram for each PDU, or bundles. Version 7 starts bundled PDUs on 8-byte boundaries, so some go alone."""
    data, size = encode(records).tobytes(), records.dtype.itemsize
    if bundle and size % 8 == 0:
        size *= DATAGRAM_LIMIT_BYTES // size
    return [data[start : start + size] for start in range(0, len(data), size)]


def _gathered(data: np.ndarray, starts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    records = np.empty(len(starts), dtype)
    _gather(data, np.array(starts), _byte_order(dtype), _rows(records))
    return records


def _rows(records: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(records).view(np.uint8).reshape(len(records), records.dtype.itemsize)


def _part_starts(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    pdu, place = runs_of(counts)
    return firsts[pdu] + _PART_BYTES * place


def _parts_offset(dtype: np.dtype) -> int:
    """Where the count of variable records lies, or 0 if the PDU has none."""
    return dtype.fields["parts"][1] if dtype.fields and "parts" in dtype.fields else 0


@functools.cache
def _byte_order(dtype: np.dtype) -> np.ndarray:
    """For each byte of a record, the byte of the big-endian PDU that holds it. The reverse is the same."""
    return np.arange(dtype.itemsize, dtype=np.uint8).view(dtype).byteswap().view(np.uint8)


@functools.cache
def _least_sizes() -> np.ndarray:
    """By PDU type: its size without variable records, and where their count lies."""
    sizes = np.zeros((256, 2), np.int64)
    for code, pdu_type in TYPES.items():
        sizes[code] = pdu_type.dtype.itemsize, _parts_offset(pdu_type.dtype)
    return sizes


@kernel
def _split(data: np.ndarray, least_sizes: np.ndarray, found: np.ndarray) -> int:
    """Fills `found` as far as it goes, and returns how many rows it needs."""
    count = datagram = end = 0
    while end + 2 <= len(data):
        at = first = end + 2
        end = min(first + data[end] + 256 * data[end + 1], len(data))
        while True:
            pdu = found[min(count, len(found) - 1)]
            pdu.start, pdu.datagram, pdu.fault = at, datagram, NO_HEADER
            pdu.version = pdu.exercise = pdu.type = pdu.length = 0
            count += 1
            if end - at < _HEADER_BYTES:
                break
            length = 256 * data[at + 8] + data[at + 9]
            pdu.version, pdu.exercise, pdu.type, pdu.length = data[at], data[at + 1], data[at + 2], length
            if not _OLDEST <= pdu.version <= _NEWEST:
                pdu.fault = OTHER_VERSION
                break
            if not _HEADER_BYTES <= length <= end - at:
                pdu.fault = LENGTH_UNDER_HEADER if length < _HEADER_BYTES else LENGTH_PAST_END
                break
            size, count_at = least_sizes[pdu.type, 0], least_sizes[pdu.type, 1]
            if count_at and length >= size:
                size += _PART_BYTES * data[at + count_at]
            pdu.fault = SOUND if length >= size else TOO_SHORT
            at += length
            while at < end and data[at] == 0:  # padding, since no version is 0
                at += 1
            if at == end:
                break
        datagram += 1
    return count


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, order: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(starts)):
        start = np.uint64(starts[row])  # numba checks a signed index for being negative
        for byte in range(len(order)):
            rows[row, byte] = data[start + np.uint64(order[byte])]


@kernel
def _scatter(rows: np.ndarray, starts: np.ndarray, order: np.ndarray, data: np.ndarray) -> None:
    for row in range(len(starts)):
        start = np.uint64(starts[row])
        for byte in range(len(order)):
            data[start + np.uint64(byte)] = rows[row, order[byte]]
