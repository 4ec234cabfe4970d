"""The ground that the largest vehicle covers along lanes and movements, and where two of them could touch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from . import curves
from .boxes import HEADROOM_M, boxes_overlap
from .curves import HEADING, X, Y, Z
from .graph import Body
from .layout import Layout, Movement, Strip

SAMPLE_M = 1.0
SIDE_MARGIN_M = 0.25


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
    first, second = touching(sweeps, sweeps, body)
    pairs, which = np.unique(sweeps.owner[first] * len(movements) + sweeps.owner[second], return_inverse=True)
    clear, stagger = np.full((2, len(pairs)), -np.inf)
    np.maximum.at(clear, which, sweeps.along[second] + SAMPLE_M)
    np.maximum.at(stagger, which, np.abs(sweeps.along[second] - sweeps.along[first]))
    found = {}
    for pair, metres, apart in zip(pairs.tolist(), clear.tolist(), stagger.tolist(), strict=True):
        one, other = divmod(pair, len(movements))
        if one != other:
            in_file = movements[one].start is movements[other].start and apart < body.length + body.width + SAMPLE_M
            found[one, other] = Clearance(metres, in_file)
    return found


def crossing_lanes(layout: Layout) -> list[tuple[Strip, Strip, np.ndarray]]:
    """Pairs of lanes that run over each other away from any junction, each with a place where they do."""
    spans = [np.arange(2.0, curves.length(lane.curve) - 2.0, 2.0) for lane in layout.lanes]
    boxes = boxes_along([lane.curve for lane in layout.lanes], spans, [0.0] * len(spans))
    first, second = KDTree(boxes.poses[:, :2]).query_pairs(1.8, output_type="ndarray").T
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
    paths, spans, run_ups = [], [], []
    for movement in movements:
        approach = curves.length(movement.start.curve)
        run_up = min(body.length / 2, approach)
        paths.append(curves.join(curves.cut(movement.start.curve, approach - run_up, approach), movement.curve))
        whole = curves.length(paths[-1])
        spans.append(np.linspace(0.0, whole, math.ceil(whole / SAMPLE_M) + 1))
        run_ups.append(run_up)
    boxes = boxes_along(paths, spans, [half_width_in(movement.start, body) for movement in movements])
    boxes.along -= np.array(run_ups)[boxes.owner]
    return boxes


def boxes_along(paths: Sequence[np.ndarray], spans: Sequence[np.ndarray], half_widths: Sequence[float]) -> Boxes:
    owner = np.repeat(np.arange(len(paths)), [len(span) for span in spans])
    poses = [curves.sample(path, span) for path, span in zip(paths, spans, strict=True)]
    along = np.concatenate([np.zeros(0), *spans])
    return Boxes(owner, along, np.concatenate([np.zeros((0, 4)), *poses]), np.array(half_widths)[owner])


def touching(some: Boxes, others: Boxes, body: Body) -> tuple[np.ndarray, np.ndarray]:
    half_length = (body.length + SAMPLE_M / 2) / 2
    reach = 2 * math.hypot(half_length, body.width / 2 + SIDE_MARGIN_M)
    near = KDTree(some.poses[:, :2]).sparse_distance_matrix(KDTree(others.poses[:, :2]), reach, output_type="ndarray")
    first, second = near["i"], near["j"]
    apart = others.poses[second] - some.poses[first]

    def side(boxes: Boxes, rows: np.ndarray) -> tuple[np.ndarray | float, ...]:
        headings = boxes.poses[:, HEADING]
        return np.cos(headings)[rows], np.sin(headings)[rows], half_length, boxes.half_width[rows]

    sides = side(some, first), side(others, second)
    touch = boxes_overlap(apart[:, X], apart[:, Y], *sides) & (np.abs(apart[:, Z]) < HEADROOM_M)
    return first[touch], second[touch]
