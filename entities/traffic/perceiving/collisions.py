"""Finds bodies that overlap, from their positions and sizes alone. It knows nothing of lanes or of the safety layer."""

import math

import numpy as np

from ....protocol.records import REMOVED
from ....scenarios.maps.boxes import HEADROOM_M, boxes_overlap
from ..world.arrays import Row, Table, is_a_body
from ..world.compiling import entry, inlined

CELL_M = 32.0  # at least the width of any body's bounding circle, which therefore touches at most four cells
MOST_RADIUS_M = CELL_M / 2 - 0.1
OCCUPANT = np.dtype([("x", "f4"), ("y", "f4"), ("radius", "f4"), ("state", "i4"), ("next", "i4")])

_boxes_overlap = inlined(boxes_overlap)


@entry
def find_contacts(states: np.ndarray, count: int, buckets: np.ndarray, occupants: Table, pairs: np.ndarray) -> int:
    """Fills `pairs` with rows of states that touch, some more than once, and returns how many there would be.

    `buckets` is a hash table of cells, with a power of two of entries. `occupants` has four rows for each state.
    """
    for bucket in range(len(buckets)):
        buckets[bucket] = -1
    used = found = 0
    for index in range(count):
        state = states[index]
        if state.flags & REMOVED or not is_a_body(state):
            continue
        x, y = np.float32(state.x), np.float32(state.y)
        radius = min(max(state.length, state.width) / 2 + min(state.length, state.width) / 4, MOST_RADIUS_M)
        for column in range(math.floor((x - radius) / CELL_M), math.floor((x + radius) / CELL_M) + 1):
            for row in range(math.floor((y - radius) / CELL_M), math.floor((y + radius) / CELL_M) + 1):
                bucket = (column * 7919 + row) & (len(buckets) - 1)
                at = buckets[bucket]
                while at >= 0:
                    other = occupants[at]
                    near = (other.x - x) ** 2 + (other.y - y) ** 2 < (other.radius + radius) ** 2
                    if near and other.state != index and _touch(state, states[other.state]):
                        if found < len(pairs):
                            pairs[found, 0], pairs[found, 1] = other.state, index
                        found += 1
                    at = other.next
                occupant = occupants[used]
                occupant.x, occupant.y, occupant.radius = x, y, radius
                occupant.state, occupant.next = index, buckets[bucket]
                buckets[bucket] = used
                used += 1
    return found


@inlined
def _touch(one: Row, other: Row) -> bool:
    if abs(one.z - other.z) >= HEADROOM_M:
        return False
    return _boxes_overlap(other.x - one.x, other.y - one.y, _box(one), _box(other))


@inlined
def _box(state: Row) -> tuple[float, float, float, float]:
    return math.cos(state.heading), math.sin(state.heading), state.length / 2, state.width / 2
