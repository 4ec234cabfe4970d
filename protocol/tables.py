"""Picking and finding rows in arrays of records."""

import functools

import numpy as np

NEXT_IN_LINE = 2**32  # a population's vehicle that leaves is replaced by one whose id is greater by this


def whole(records: np.ndarray) -> np.ndarray:
    """A view in which each record is one value. numpy moves those with memcpy, but records field by field."""
    return records.view(_opaque(records.itemsize))


@functools.cache
def _opaque(size_bytes: int) -> np.dtype:
    return np.dtype((np.void, size_bytes))


def pick(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`records[rows]`, several times as fast."""
    return whole(records)[rows].view(records.dtype)


def lineage(ids: np.ndarray) -> np.ndarray:
    """What a SAF's vehicle has in common with those that replace it."""
    return ids % np.uint64(NEXT_IN_LINE)


def find(known_ids: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `ids` are known, and the rows of those that are."""
    if not len(known_ids):
        return np.zeros(len(ids), np.bool_), np.zeros(0, np.intp)
    known_ids = np.ascontiguousarray(known_ids)
    order = np.argsort(known_ids, kind="stable")
    rows = order[np.searchsorted(known_ids, ids, sorter=order).clip(max=len(order) - 1)]
    known = known_ids[rows] == ids
    return known, rows[known]


def runs_of(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: the run that each row is in, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths, dtype=np.int64) - lengths)[run]
