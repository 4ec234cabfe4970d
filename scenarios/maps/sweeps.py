"""The ground that the largest vehicle covers along lanes and movements, and where two of them could touch."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...protocol.tables import runs_of
from . import curves
from .boxes import HEADROOM_M, boxes_overlap
from .bundles import Bundle
from .curves import HEADING, X, Y, Z
from .graph import Body
from .layout import Layout, Movement, Strip

SAMPLE_M = 1.0
SIDE_MARGIN_M = 0.25
BLOCK_BOXES = 500  # compared at a time; each has a hundred or so near it


class Clearance(NamedTuple):
    metres: float  # past its line, beyond which the second's centre is clear of the first
    in_file: bool  # they leave one lane and only draw apart, so that their vehicles can simply follow each other


@dataclass
class Boxes:
    """Positions of the largest vehicle along some curves."""

    owner: np.ndarray  # the index of its curve
    along: np.ndarray
    poses: np.ndarray
    half_width: np.ndarray

    def where(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(self.owner[chosen], self.along[chosen], self.poses[chosen], self.half_width[chosen])


def clearances(movements: Sequence[Movement], body: Body) -> dict[tuple[int, int], Clearance]:
    """For each ordered pair that can touch, by index."""
    sweeps = sweeps_of(movements, body)
    found = {}
    for first, second in _touching_in_blocks(sweeps, sweeps, body):
        pairs, which = np.unique(sweeps.owner[first] * len(movements) + sweeps.owner[second], return_inverse=True)
        clear, stagger = np.full((2, len(pairs)), -np.inf)
        np.maximum.at(clear, which, sweeps.along[second] + SAMPLE_M)
        np.maximum.at(stagger, which, np.abs(sweeps.along[second] - sweeps.along[first]))
        is_level = stagger < body.length + body.width + SAMPLE_M
        for pair, metres, level in zip(pairs.tolist(), clear.tolist(), is_level.tolist(), strict=True):
            one, other = divmod(pair, len(movements))
            if one != other:
                found[one, other] = Clearance(metres, level and movements[one].start is movements[other].start)
    return found


def crossing_lanes(layout: Layout) -> list[tuple[Strip, Strip, np.ndarray]]:
    """Pairs of lanes that run over each other away from any junction, each with a place where they do."""
    spans = [np.arange(2.0, curves.length(lane.curve) - 2.0, 2.0) for lane in layout.lanes]
    boxes = boxes_along([lane.curve for lane in layout.lanes], spans, [0.0] * len(spans))
    first, second = KDTree(boxes.poses[:, :2], balanced_tree=False).query_pairs(1.8, output_type="ndarray").T
    apart = (boxes.owner[first] != boxes.owner[second]) | (np.abs(boxes.along[first] - boxes.along[second]) > 10.0)
    level = np.abs(boxes.poses[first, Z] - boxes.poses[second, Z]) < HEADROOM_M
    places = {
        (boxes.owner[a], boxes.owner[b]): a for a, b in zip(first[apart & level], second[apart & level], strict=True)
    }
    return [(layout.lanes[one], layout.lanes[other], boxes.poses[at]) for (one, other), at in sorted(places.items())]


def half_width_in(lane: Strip, body: Body) -> float:
    """A vehicle wider than its lane counts as just fitting, or nothing could ever pass it."""
    return min(body.width / 2 + SIDE_MARGIN_M, lane.width / 2 - 0.1)


def sweeps_of(movements: Sequence[Movement], body: Body) -> Boxes:
    """From the nose crossing the line until the centre is in the next lane. Distances count from the line."""
    lanes, ways = Bundle.of([each.start.curve for each in movements]), Bundle.of([each.curve for each in movements])
    run_up = np.minimum(body.length / 2, lanes.lengths)
    steps = np.ceil((run_up + ways.lengths) / SAMPLE_M - 1e-6).astype(int)
    owner, number = runs_of(steps + 1)
    along = ((run_up + ways.lengths) / steps)[owner] * number - run_up[owner]
    poses, before = ways.sample(owner, along), along < 0
    poses[before] = lanes.sample(owner[before], lanes.lengths[owner[before]] + along[before])
    return Boxes(owner, along, poses, np.array([half_width_in(each.start, body) for each in movements])[owner])


def boxes_along(paths: Sequence[np.ndarray], spans: Sequence[np.ndarray], half_widths: Sequence[float]) -> Boxes:
    owner = np.repeat(np.arange(len(paths)), [len(span) for span in spans])
    along = np.concatenate([np.zeros(0), *spans])
    return Boxes(owner, along, Bundle.of(paths).sample(owner, along), np.array(half_widths)[owner])


def touching(some: Boxes, others: Boxes, body: Body) -> np.ndarray:
    """The rows [2, n] of each pair that touch."""
    return np.concatenate([np.zeros((2, 0), int), *_touching_in_blocks(some, others, body)], axis=1)


def _touching_in_blocks(some: Boxes, others: Boxes, body: Body) -> Iterator[np.ndarray]:
    """So that memory does not grow with the map. A block has whole curves of `some`."""
    half_length = (body.length + SAMPLE_M / 2) / 2
    reach = 2 * math.hypot(half_length, body.width / 2 + SIDE_MARGIN_M)
    tree = KDTree(others.poses[:, :2], balanced_tree=False)
    ours, theirs = (
        np.array([*boxes.poses[:, :3].T, np.cos(heading := boxes.poses[:, HEADING]), np.sin(heading), boxes.half_width])
        for boxes in (some, others)
    )
    starts = np.unique(np.searchsorted(some.owner, some.owner[::BLOCK_BOXES]))
    for start, stop in itertools.pairwise([*starts, len(some.owner)]):
        near = KDTree(some.poses[start:stop, :2]).sparse_distance_matrix(tree, reach, output_type="ndarray")
        rows = np.array([near["i"] + start, near["j"]])
        one, other = ours.take(rows[0], axis=1), theirs.take(rows[1], axis=1)
        apart = other[:3] - one[:3]
        sides = ((cos, sin, half_length, half_width) for cos, sin, half_width in (one[3:], other[3:]))
        yield rows[:, boxes_overlap(apart[X], apart[Y], *sides) & (np.abs(apart[Z]) < HEADROOM_M)]
