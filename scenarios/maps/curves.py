"""Plane curves with height. A curve is an array with a row for each point: x, y, z and the unwrapped heading there."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

X, Y, Z, HEADING = range(4)
ARC_STEP_RAD = math.radians(7.5)  # chords then stay within 3 cm of a 12 m arc
SAME_POINT_M = 0.01


def distances(curve: np.ndarray) -> np.ndarray:
    """Metres from the start to each point, in plan."""
    along, steps = np.zeros(len(curve)), curve[1:, :2] - curve[:-1, :2]  # numpy's diff costs more than the sums
    np.hypot(steps[:, X], steps[:, Y]).cumsum(out=along[1:])
    return along


def length(curve: np.ndarray) -> float:
    return float(distances(curve)[-1])


def turn_between(before: float, after: float) -> float:
    return math.remainder(after - before, math.tau)


def sample(curve: np.ndarray, at: np.ndarray) -> np.ndarray:
    along = distances(curve)
    return np.array([np.interp(at, along, column) for column in curve.T]).T


def cut(curve: np.ndarray, start: float, stop: float) -> np.ndarray:
    along = distances(curve)
    between = along[(along > start + SAME_POINT_M) & (along < stop - SAME_POINT_M)]
    return sample(curve, np.concatenate([[start], between, [stop]]))


def subdivided(curve: np.ndarray, longest: float) -> np.ndarray:
    """The same curve, with no two points further apart than `longest`."""
    along = distances(curve)
    parts = [
        np.linspace(start, stop, math.ceil((stop - start) / longest), endpoint=False)
        for start, stop in itertools.pairwise(along)
    ]
    return sample(curve, np.concatenate([*parts, along[-1:]]))


def join(*curves: np.ndarray) -> np.ndarray:
    whole = without_repeats(np.concatenate(curves))
    heading = whole[:, HEADING]
    heading[1:] -= math.tau * np.rint((heading[1:] - heading[:-1]) / math.tau).cumsum()
    return whole


def without_repeats(points: np.ndarray) -> np.ndarray:
    along, is_new = distances(points), np.ones(len(points), bool)
    is_new[1:] = along[1:] - along[:-1] > SAME_POINT_M / 10
    return points[is_new]


def reverse(curve: np.ndarray) -> np.ndarray:
    return curve[::-1] + np.array([0.0, 0.0, 0.0, math.pi])


def shift_left(curve: np.ndarray, metres: float) -> np.ndarray:
    shifted = curve.copy()
    shifted[:, X] -= metres * np.sin(curve[:, HEADING])
    shifted[:, Y] += metres * np.cos(curve[:, HEADING])
    return shifted


def ending_at(curve: np.ndarray, point: np.ndarray, over: float) -> np.ndarray:
    """The curve, eased sideways over its last metres so that it ends at a nearby point."""
    eased = subdivided(curve, 2.0)
    along = distances(eased)
    over = min(over, along[-1])
    share = ((along - along[-1]) / over + 1).clip(min=0.0)
    shift = point[:3] - eased[-1, :3]
    leftward = shift[Y] * np.cos(eased[:, HEADING]) - shift[X] * np.sin(eased[:, HEADING])
    eased[:, :3] += (share * share * (3 - 2 * share))[:, None] * shift
    eased[:, HEADING] += np.arctan(leftward * 6 * share * (1 - share) / over)
    return eased


def rounded(points: np.ndarray, radius: float) -> np.ndarray:
    """A polyline of x, y and z with an arc in each corner: of this radius, or the largest that its legs allow."""
    if len(points) == 2:
        east, north, _ = points[1] - points[0]
        return np.column_stack([points, [math.atan2(north, east)] * 2])
    along = distances(points)
    legs = np.diff(along)
    steps = np.diff(points, axis=0)
    headings = np.unwrap(np.arctan2(steps[:, Y], steps[:, X]))
    turns = np.diff(headings)
    wanted = np.concatenate([[0.0], radius * np.tan(np.abs(turns) / 2), [0.0]])  # m of each leg that a corner takes
    fits = np.minimum(1.0, legs / np.maximum(wanted[:-1] + wanted[1:], 1e-9))
    pieces: list = [[(*points[0], headings[0])]]
    for corner, turn in enumerate(turns, 1):
        before = headings[corner - 1]
        taken = wanted[corner] * min(fits[corner - 1], fits[corner])
        if taken < SAME_POINT_M:
            pieces.append([(*points[corner], before)])
            continue
        signed_radius = taken / math.tan(turn / 2)
        share = np.linspace(0.0, 1.0, 2 * math.ceil(abs(turn) / ARC_STEP_RAD / 2) + 1)
        heading = before + turn * share
        x = points[corner, X] - taken * math.cos(before) + signed_radius * (np.sin(heading) - math.sin(before))
        y = points[corner, Y] - taken * math.sin(before) - signed_radius * (np.cos(heading) - math.cos(before))
        z = np.interp(along[corner] + taken * (2 * share - 1), along, points[:, Z])
        pieces.append(np.column_stack([x, y, z, heading]))
    return without_repeats(np.concatenate([*pieces, [(*points[-1], headings[-1])]]))


def project(points: np.ndarray, place: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """How far a place is from a polyline, and how far along the polyline its nearest point lies."""
    steps = np.diff(points[:, :2], axis=0)
    to_place = np.subtract(place, points[:-1, :2])
    share = ((to_place * steps).sum(axis=1) / (steps * steps).sum(axis=1)).clip(0.0, 1.0)
    apart = np.hypot(*(to_place - share[:, None] * steps).T)
    leg = apart.argmin()
    return float(apart[leg]), float(distances(points)[leg] + share[leg] * np.hypot(*steps[leg]))
