"""DIS names an entity by site, application and number. Here the three are one id, above any that safsim gives out."""

import numpy as np

OUTSIDE = 1 << 48  # every outside id is still under 2**53, so JavaScript holds it exactly
ALL = 0xFFFF  # in a part of an address
LAST_NUMBER = 0xFFFD  # the two above it are reserved

_SHIFTS = np.array([32, 16, 0], np.uint64)


def to_ids(triples: np.ndarray) -> np.ndarray:
    site, application, number = np.moveaxis(np.asarray(triples, np.uint64), -1, 0)
    return OUTSIDE | site << 32 | application << 16 | number


def to_triples(ids: np.ndarray) -> np.ndarray:
    return (np.asarray(ids, np.uint64)[..., None] >> _SHIFTS).astype(np.uint16)


def is_outside(ids: np.ndarray) -> np.ndarray:
    return ids >> 48 == 1


def application_of(ids: np.ndarray) -> np.ndarray:
    """One number for each pair of a site and an application."""
    return ids >> 16


def id_text(entity: int) -> str:
    """Such as 1:3001:105."""
    return ":".join(str(entity >> shift & ALL) for shift in _SHIFTS.tolist())


def parse_pattern(text: str) -> tuple[int, int]:
    """An id and a mask from such as 1:3001:105 or 1:3001:*. An id matches if `id & mask` equals the first."""
    parts = [part.strip() for part in text.split(":")]
    if len(parts) != 3 or not all(part == "*" or (part.isdecimal() and int(part) <= ALL) for part in parts):
        raise ValueError(f"{text!r} is not site:application:entity, such as 1:3001:105 or 1:3001:*")
    given = [(int(part), shift) for part, shift in zip(parts, _SHIFTS.tolist(), strict=True) if part != "*"]
    return OUTSIDE | sum(part << shift for part, shift in given), OUTSIDE | sum(ALL << shift for _, shift in given)
