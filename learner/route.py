"""The route that a track followed: its line, turns and waypoints, read from the log or inferred from positions."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..entities.neural.operations import SHARPEST_CORNER
from ..protocol.angles import wrapped
from ..protocol.jit import kernel, scalar
from .logs.track import Track, spells

ROUTE_COLUMNS = ("waypoint_distance", "centre_offset", "segment_heading", "next_heading")
# A route is an array of legs: each one's waypoint, and the directions before and after it.
WAYPOINT_X, WAYPOINT_Y, BEFORE, AFTER = range(4)

SHORTEST_TRACK_M = 10
JITTER_M = 1.5  # positions are smoothed over this
WOBBLE_M = 5.0  # and curvature over this, before turns are looked for
WIDEST_TURN_RADIUS_M = 150.0
SMALLEST_TURN = np.radians(25)  # more than a change of lane takes
DEEPEST_CUT_M = 12.0  # a turn gets another waypoint if one would lie further from the track, or be too sharp
STRAIGHT_WITHIN_M = 2.0  # a stretch gets another waypoint where it strays this far from a straight line
SHORTEST_LEG_M = 25  # unless that makes a leg shorter than this
SHORTEST_LINE_M = 6  # of track, to take a direction from
TAIL_M = 20.0  # a driver is still straightening up this far from a turn
SAME_WAYPOINT_M = 8.0  # logged sightings that agree within this are of one waypoint
SAME_HEADING = 0.05  # rad
SIGHTINGS = 50  # the last of a logged waypoint, which place it


class Line(NamedTuple):
    """A line on the ground, with a point for each metre driven."""

    points: np.ndarray  # [n, 2]
    heading: np.ndarray  # rad, unwrapped

    @classmethod
    def through(cls, points: np.ndarray) -> "Line":
        east, north = np.gradient(points, axis=0).T
        return cls(points, np.unwrap(np.arctan2(north, east)))


class Turn(NamedTuple):
    """Places are metres along a line."""

    start: int
    stop: int
    angle: float  # rad, left positive


class _Straight(NamedTuple):
    point: np.ndarray
    heading: float


def unit(heading: float | np.ndarray) -> np.ndarray:
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def smoothed(points: np.ndarray, width_m: float) -> np.ndarray:
    """Points a metre apart under a Gaussian. The ends stay where they are."""
    margin = int(4 * width_m) + 1
    padded = np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, width_m, axis=0)[margin:-margin]


def line_of(track: Track) -> Line | None:
    """The line that was driven, or None if the track has no positions or hardly moves."""
    placed = np.isfinite(track["x"]) & np.isfinite(track["y"])
    travelled, x, y = track.travelled(), track["x"][placed], track["y"][placed]
    if not placed.any() or not min(travelled[-1], np.hypot(np.ptp(x), np.ptp(y))) >= SHORTEST_TRACK_M:
        return None
    metres = np.arange(int(travelled[-1]) + 1)
    points = np.column_stack([np.interp(metres, travelled[placed], values) for values in (x, y)])
    return Line.through(smoothed(points, JITTER_M))


def turns_of(line: Line) -> list[Turn]:
    heading = gaussian_filter1d(line.heading, WOBBLE_M, mode="nearest")
    curvature, turns = np.gradient(heading), []
    for side in (1, -1):
        for start, stop in spells(side * curvature > 1 / WIDEST_TURN_RADIUS_M).tolist():
            if abs(heading[stop - 1] - heading[start]) >= SMALLEST_TURN:
                angle = float(line.heading[stop - 1] - line.heading[start])
                turns.append(Turn(start, stop, angle))
    return sorted(turns)


def _half_way_round(heading: np.ndarray, start: int, stop: int) -> int:
    return start + int(np.abs(heading[start:stop] - (heading[start] + heading[stop - 1]) / 2).argmin())


def route_of(track: Track, line: Line) -> np.ndarray:
    """The legs [n, 4] of the route that the log gives, or else of the one that its line suggests."""
    known = np.isfinite(sum((track[name] for name in ROUTE_COLUMNS[:3]), track["x"] + track["y"]))
    return _logged_route(track.part(known)) if known.any() else route_through(_inferred_waypoints(line))


def route_through(waypoints: np.ndarray) -> np.ndarray:
    """The legs from the first of these points [n, 2] to the last."""
    east, north = np.diff(waypoints, axis=0).T
    heading = np.arctan2(north, east)
    return np.column_stack([waypoints[1:], heading, np.r_[heading[1:], heading[-1]]])


def _logged_route(track: Track) -> np.ndarray:
    before, after, offset = track["segment_heading"], track["next_heading"], track["centre_offset"]
    ahead = np.sqrt(np.maximum(track["waypoint_distance"] ** 2 - offset**2, 0))
    abreast = np.c_[track["x"], track["y"]] - offset[:, None] * unit(before + np.pi / 2)
    waypoint = abreast + ahead[:, None] * unit(before)
    moved = np.hypot(*np.diff(waypoint, axis=0).T) > SAME_WAYPOINT_M
    turned = np.diff(np.round(np.unwrap([before, np.nan_to_num(after)]) / SAME_HEADING)).any(axis=0)
    legs = []
    for first, stop in pairwise([0, *(np.flatnonzero(moved | turned) + 1), len(track)]):
        last = stop - 1
        if stop < len(track) and ahead[last] > SHORTEST_LEG_M:  # the road curved away, or the route was changed
            legs.append((*abreast[last], before[(first + last) // 2], before[stop]))
        else:
            onward = after[last] if np.isfinite(after[last]) else before[min(stop, len(track) - 1)]
            legs.append((*np.median(waypoint[max(first, stop - SIGHTINGS) : stop], axis=0), before[last], onward))
    return np.array(legs)


def _inferred_waypoints(line: Line) -> np.ndarray:
    """Straights are fitted between the turns, and each turn's entry and exit lines meet at its waypoint."""
    points, turns = line.points, turns_of(line)
    ends = [0, *(place for turn in turns for place in (turn.start, turn.stop - 1)), len(points) - 1]
    stretches = [_kinks(points, start, stop) for start, stop in zip(ends[::2], ends[1::2], strict=True)]
    waypoints = [_foot(_fit(points, *stretches[0][:2]), points[0]), *points[stretches[0][1:-1]]]
    for turn, (before, after) in zip(turns, pairwise(stretches), strict=True):
        waypoints += _corner(line, _fit(points, *before[-2:]), _fit(points, *after[:2]), turn.start, turn.stop)
        waypoints += list(points[after[1:-1]])
    return np.array([*waypoints, _foot(_fit(points, *stretches[-1][-2:]), points[-1])])


def _kinks(points: np.ndarray, start: int, stop: int) -> list[int]:
    """The ends of a stretch and the places between at which it bends, by Douglas and Peucker's method."""
    kinks, pending = [start], [stop]
    while pending:
        first, last = kinks[-1], pending[-1]
        chord, between = points[last] - points[first], np.arange(first + SHORTEST_LEG_M, last - SHORTEST_LEG_M)
        stray = np.abs(_cross(chord, points[between] - points[first]))
        if len(between) and stray.max() > STRAIGHT_WITHIN_M * np.hypot(*chord):
            pending.append(int(between[stray.argmax()]))
        else:
            kinks.append(pending.pop())
    return kinks


def _fit(points: np.ndarray, start: int, stop: int) -> _Straight:
    """The straight nearest to a stretch, trusting its points less the closer they are to the bends that end it."""
    if stop - start < SHORTEST_LINE_M:
        start = max(min((start + stop - SHORTEST_LINE_M) // 2, len(points) - 1 - SHORTEST_LINE_M), 0)
        stop = start + SHORTEST_LINE_M
    stretch, metres = points[start : stop + 1], np.arange(stop + 1 - start)
    since = metres + (1 if start > 0 else TAIL_M)
    until = metres[::-1] + (1 if stop < len(points) - 1 else TAIL_M)
    weights = np.minimum(since, until).clip(max=TAIL_M) ** 2
    centre, along = np.average(stretch, 0, weights), metres - np.average(metres, 0, weights)
    east, north = np.average((stretch - centre) * along[:, None], 0, weights)
    return _Straight(centre, float(np.arctan2(north, east)))


def _foot(straight: _Straight, point: np.ndarray) -> np.ndarray:
    along = unit(straight.heading)
    return straight.point + along * np.sum((point - straight.point) * along)


def _corner(line: Line, entry: _Straight, exit_: _Straight, start: int, stop: int) -> list[np.ndarray]:
    """Where two straights meet. A turn too long for one waypoint is halved by its tangent."""
    into, out = unit(entry.heading), unit(exit_.heading)
    if abs(line.heading[stop - 1] - line.heading[start]) < SHARPEST_CORNER and abs(_cross(into, out)) > 0.05:
        meeting = entry.point + into * _cross(exit_.point - entry.point, out) / _cross(into, out)
        if np.hypot(*(line.points[start:stop] - meeting).T).min() < DEEPEST_CUT_M:
            return [meeting]
    middle = _half_way_round(line.heading, start, stop)
    if min(middle - start, stop - middle) < SHORTEST_LINE_M / 2:
        return [line.points[middle]]
    tangent = _Straight(line.points[middle], line.heading[middle])
    return _corner(line, entry, tangent, start, middle + 1) + _corner(line, tangent, exit_, middle, stop)


@scalar
def leg_at(route: np.ndarray, leg: int, x: float, y: float) -> int:
    """The paper's rule for people: the waypoint changes once the next leg is nearer, across the corner's bisector."""
    while leg + 1 < len(route):
        before, after = route[leg, BEFORE], route[leg, AFTER]
        east, north = x - route[leg, WAYPOINT_X], y - route[leg, WAYPOINT_Y]
        if east * (np.cos(before) + np.cos(after)) + north * (np.sin(before) + np.sin(after)) <= 0:
            break
        leg += 1
    return leg


@scalar
def sight(east: float, north: float, cosine: float, sine: float) -> tuple[float, float]:
    """The waypoint distance and centre offset, at a place relative to the waypoint of a leg with this direction."""
    return np.sqrt(east * east + north * north), north * cosine - east * sine


@kernel
def _observe(route: np.ndarray, points: np.ndarray, legs: np.ndarray, seen: np.ndarray) -> None:
    leg = 0
    for at in range(len(points)):
        x, y = points[at, 0], points[at, 1]
        leg = legs[at] = leg_at(route, leg, x, y) if np.isfinite(x + y) else leg
        before = route[leg, BEFORE]
        east, north = x - route[leg, WAYPOINT_X], y - route[leg, WAYPOINT_Y]
        seen[0, at], seen[1, at] = sight(east, north, np.cos(before), np.sin(before))
        seen[2, at], seen[3, at] = before, route[leg, AFTER]


def observe_route(route: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The leg and the route's columns at each of the points [n, 2] of a drive."""
    legs, seen = np.zeros(len(points), np.int64), np.zeros((len(ROUTE_COLUMNS), len(points)))
    _observe(np.ascontiguousarray(route), np.ascontiguousarray(points), legs, seen)
    return legs, dict(zip(ROUTE_COLUMNS, seen, strict=True))


def with_route(track: Track) -> Track:
    """The track with the heading and route columns that it lacks, inferred from its positions if it has any."""
    line = None if all(map(track.has, ("heading", *ROUTE_COLUMNS))) else line_of(track)
    if line is None:
        return track
    travelled, columns = track.travelled(), dict(track.columns)
    if not track.has("heading"):
        columns["heading"] = wrapped(np.interp(travelled, np.arange(len(line.heading)), line.heading))
    if not all(map(track.has, ROUTE_COLUMNS)):
        columns |= observe_route(route_of(track, line), np.c_[track["x"], track["y"]])[1]
    return replace(track, columns=columns)
