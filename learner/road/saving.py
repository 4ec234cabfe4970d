"""Writes a drive's road as a scenario: one lane, with its limits and lights, and one vehicle on it."""

import json
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ...protocol.errors import InputError
from ...protocol.observation import LIGHT_STATES, STEP_S
from ...scenarios.maps.tables import MAX_EXTENT_M
from ..closed_loop.course import GREEN_AT, LINE_M, TRIGGER_M, YELLOW_AT, Drive, usual_limit
from ..route import Line, line_of, smoothed, unit

SHORTEST_ROAD_M, LONGEST_ROAD_M = 60, 500_000
STEERING_M = 4.0  # headings are smoothed over this, so that a car can take even a reversal
FOLLOWING_M = 50.0  # and the road is drawn back to the track over this
POINT_EVERY_M, POINT_EVERY_RAD = 100, 0.06
LONGEST_PIECE_M = 9000  # a written road's points are limited
JOINT_ROOM_M = 20  # between two signals or changes of limit, and from the ends
CORNER_RADIUS_M = 500.0  # larger than most bends, so that each is as round as its points allow
OVERLAP_M, OVERLAP_AFTER_M = 5.0, 12  # the road runs over itself if it comes this near after this far
CLEARANCE_M, RAMP_M = 7.0, 100


def scenario_text(drive: Drive, driver: str, source: object) -> str:
    """`driver` is an agent file or a doctrine, as the scenario is to name it."""
    line = line_of(drive.track)
    if line is None or not SHORTEST_ROAD_M <= len(line.points) <= LONGEST_ROAD_M:
        cause = f"a road needs a drive with positions, from {SHORTEST_ROAD_M} m to {LONGEST_ROAD_M // 1000} km long"
        raise InputError(source, cause)
    points, driven = _drivable(line)
    if np.abs(points).max() > MAX_EXTENT_M:  # such as UTM's
        points -= points[0]
    points = np.c_[points, _heights(points)]
    end = len(points) - 1
    lights = {
        round(float(np.interp(light[LINE_M], driven, np.arange(end + 1)))): light for light in drive.course.lights
    }
    signals = _spaced(list(lights), [0, end])
    changes = np.searchsorted(driven, drive.course.limits[1:, 0]).tolist()
    changes = _spaced([*changes, *range(LONGEST_PIECE_M, end, LONGEST_PIECE_M)], [0, end, *signals], nudge=True)
    corners = _corners(points, [*signals, *changes])

    def place(metre: int) -> list[float]:
        """On the straight between two corners, so that a joint needs no room for a bend."""
        return [round(float(np.interp(metre, corners, axis[corners])), 2) for axis in points.T]

    parts = [
        f"# The road of {json.dumps(drive.track.run)}, as one drive along it shows it.\nversion = 1",
        f"duration = {round(1.5 * len(drive.track) * STEP_S) + 30}",
    ]
    if drive.track.origin:
        parts.append("\n[origin]\nlatitude = {:.8f}\nlongitude = {:.8f}".format(*drive.track.origin))
    parts.append(f"\n[[populations]]\ncount = 1\nroute = [{place(0)[:2]}]")
    parts.append(f"drivers = {{ {json.dumps(driver, ensure_ascii=False)} = 1 }}")
    for metre in signals:
        trigger = np.clip(lights[metre][TRIGGER_M], 1, 1000)
        phases = json.dumps(_phases(lights[metre]))
        parts.append(f"\n[[map.signals]]\nat = {place(metre)[:2]}\ntrigger = {trigger:.1f}\nphases = {phases}")
    limits = np.nan_to_num(drive.course.limits, nan=usual_limit([drive]))
    for first, last in pairwise([0, *changes, end]):
        limit = limits[np.searchsorted(limits[:, 0], driven[(first + last) // 2]) - 1, 1]
        metres = [first, *corners[(corners > first) & (corners < last)].tolist(), last]
        rows = "".join(f"    {place(metre)},\n" for metre in metres)
        parts.append(f"\n[[map.roads]]\none_way = true\ncorner_radius = {CORNER_RADIUS_M}")
        parts.append(f"speed_limit = {np.clip(limit, 0.5, 70):.2f}\npoints = [\n{rows}]")
    return "\n".join(parts) + "\n"


def _drivable(line: Line) -> tuple[np.ndarray, np.ndarray]:
    """Points a metre apart with no bend too tight for a car, and the metres that the driver had driven at each."""
    lengths = np.r_[0, np.cumsum(np.hypot(*np.diff(line.points, axis=0).T))]
    driven = np.interp(np.arange(lengths[-1]), lengths, np.arange(len(lengths)))
    track = np.column_stack([np.interp(driven, np.arange(len(lengths)), axis) for axis in line.points.T])
    heading = gaussian_filter1d(Line.through(track).heading, STEERING_M, mode="nearest")
    steered = np.cumsum(unit(heading), axis=0)
    return steered + smoothed(track - steered, FOLLOWING_M), driven


def _heights(points: np.ndarray) -> np.ndarray:
    """Roads may not cross on the level without a junction, so this one climbs wherever it comes back over itself."""
    sparse = np.arange(0, len(points), 2)
    earlier, later = sparse[KDTree(points[sparse]).query_pairs(OVERLAP_M, output_type="ndarray")].T
    crossed, heights = np.full(len(points), -1), np.zeros(len(points))
    apart = later - earlier > OVERLAP_AFTER_M
    np.maximum.at(crossed, later[apart], earlier[apart])
    level = 0  # heights are final up to here, and stay the same beyond
    for at in np.flatnonzero(crossed >= 0).tolist():
        heights[level : at + 1], level = heights[level], at
        if (rise := heights[crossed[at]] + CLEARANCE_M - heights[at]) > 0:
            foot = max(crossed[at] + 2, at - RAMP_M)
            heights[foot : at + 1] += np.linspace(0, rise, at + 1 - foot)
    heights[level:] = heights[level]
    return heights


def _spaced(metres: list[int], taken: list[int], nudge: bool = False) -> list[int]:
    """Those that have room beside the others. With `nudge`, one that has none is tried a little further on."""
    kept: list[int] = []
    for metre in metres:
        tries = (metre, metre + 2 * JOINT_ROOM_M) if nudge else (metre,)
        free = [at for at in tries if at < taken[1] and all(abs(at - other) >= JOINT_ROOM_M for other in taken + kept)]
        kept += free[:1]
    return sorted(kept)


def _corners(points: np.ndarray, joints: list[int]) -> np.ndarray:
    """The metres at which the written road has a point: few on a straight, and none close to a joint."""
    steps = np.diff(points, axis=0)
    bend = np.hypot(np.diff(Line.through(points[:, :2]).heading), np.gradient(steps[:, 2]))
    progress = np.cumsum(bend / POINT_EVERY_RAD + 1 / POINT_EVERY_M)
    is_corner = np.r_[True, np.diff(np.floor(progress), prepend=0) > 0]
    for joint in joints:
        is_corner[joint - 5 : joint + 6] = [True, *[False] * 9, True]
    is_corner[-2:] = False, True
    return np.flatnonzero(is_corner)


def _phases(light: np.ndarray) -> list[tuple[str, float]]:
    """From the trigger on. The light shows the first of them until then."""
    changes = light[YELLOW_AT : GREEN_AT + 1]
    seconds = np.diff(np.clip(changes * STEP_S, 0, 3600), prepend=0).round(1).tolist()
    shown = [(state, lasts) for state, lasts, ends in zip(LIGHT_STATES, seconds, changes, strict=True) if ends >= 0]
    return [*shown, ("green", 0)]
