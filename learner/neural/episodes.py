"""Stretches of a driver's road, to be driven again in closed loop."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from ...entities.neural.networks import TOP_SHARE, WIDEST_OFFSET_M
from ...protocol.angles import wrapped
from ...protocol.observation import GREEN
from ..logs.track import Track
from ..road.curves import with_turns
from ..route import AFTER, BEFORE, Line, line_of, observe_route, route_of, with_route

# What is known at each metre of the line to be driven. It is `free` where nothing but the road set the speed.
_FIELDS = ("x", "y", "heading", "curvature", "speed", "limit", "turn_distance", "turn_angle", "free", "weight")
STATION = np.dtype([(name, "f8") for name in _FIELDS])

LIGHT_MATTERS_M = 60.0
LEADER_MATTERS_S = 2.5
QUEUE_GAP_M = 6.0

CORNER = np.radians(20)  # a waypoint with less than this says little about how the driver turns
AROUND_CORNER_M = 70
MOST_CORNERS, MOST_STRAIGHTS = 40, 8  # so that training takes no longer for a longer log
CRUISING_PERCENTILE = 75


Item = TypeVar("Item")


class Episode(NamedTuple):
    stations: np.ndarray  # STATION
    route: np.ndarray
    start: tuple[float, float, float]  # m left of the first station, rad left of its heading, m/s
    steering_lag: float = 0.0  # s

    @property
    def points(self) -> np.ndarray:
        return np.c_[self.stations["x"], self.stations["y"]]


class Style(NamedTuple):
    """What made-up episodes take from the driver."""

    ordered_speed: float  # m/s: the usual limit, or the cruising speed if the log has none
    cruising_share: float  # of the ordered speed
    top_share: float
    rounding: float  # m: the width of the Gaussian that cuts a corner as deep as the driver does
    side: float  # m left of the centre line on a straight
    grip: float  # m/s^2 sideways in a usual corner
    fastest_turning: float  # m^2/s^2: the greatest speed squared times angle of any corner


def stations_on(line: Line) -> np.ndarray:
    stations = np.full(len(line.points), np.nan, STATION)
    stations["x"], stations["y"] = line.points.T
    stations["heading"], stations["curvature"] = line.heading, np.gradient(line.heading)
    stations["free"] = stations["weight"] = 1
    return stations


def whole_drive(track: Track) -> Episode | None:
    """The track as one episode, or None if it has no line to follow."""
    line = line_of(track)
    if line is None:
        return None
    route, track, travelled = route_of(track, line), with_turns(with_route(track)), track.travelled()
    stations, metres = stations_on(line), np.arange(len(line.points))
    stations["speed"] = np.interp(metres, travelled, track["speed"])
    samples = np.searchsorted(travelled, metres, "right") - 1
    stations["limit"], stations["turn_angle"] = track["speed_limit"][samples], track["turn_angle"][samples]
    stations["turn_distance"] = np.maximum((track["turn_distance"] + travelled)[samples] - metres, 0)
    held_up = (track["light_state"] > GREEN) & (track["light_distance"] < LIGHT_MATTERS_M)
    held_up |= track["lead_gap"] < QUEUE_GAP_M + LEADER_MATTERS_S * track["speed"]
    stations["free"] = ~held_up[samples]
    return Episode(stations, route, (0.0, 0.0, float(track["speed"][0])))


def _corners(drive: Episode) -> Iterator[tuple[int, float, np.ndarray]]:
    """The station, angle and waypoint of each corner that was driven."""
    legs = observe_route(drive.route, drive.points)[0]
    for at in np.flatnonzero(np.diff(legs)).tolist():
        leg = drive.route[legs[at]]
        if abs(angle := float(wrapped(leg[AFTER] - leg[BEFORE]))) >= CORNER:
            yield at, angle, leg[:BEFORE]


def has_corner(drive: Episode) -> bool:
    return any(_corners(drive))


def style_of(drives: Sequence[Episode]) -> Style:
    stations = np.concatenate([drive.stations for drive in drives])
    stations = stations[stations["free"] > 0] if stations["free"].any() else stations
    limits = stations["limit"][stations["limit"] > 0]
    ordered = max(np.median(limits) if len(limits) else np.percentile(stations["speed"], CRUISING_PERCENTILE), 1.0)
    shares = stations["speed"] / np.where(stations["limit"] > 0, stations["limit"], ordered)
    cruising, top = np.clip(np.percentile(shares, [CRUISING_PERCENTILE, 99]), 0.1, TOP_SHARE)
    sides, roundings, grips, turnings = [np.zeros(1)], [], [], []
    for drive in drives:
        straight = np.ones(len(drive.stations), bool)
        for at, angle, waypoint in _corners(drive):
            straight[max(at - AROUND_CORNER_M, 0) : at + AROUND_CORNER_M] = False
            near = drive.stations[max(at - 3, 0) : at + 4]
            cut = np.hypot(near["x"] - waypoint[0], near["y"] - waypoint[1]).min()
            roundings.append(cut * np.sqrt(np.pi / 2) / np.sin(abs(angle) / 2))
            grips.append(np.mean(near["speed"] ** 2 * np.abs(near["curvature"])))
            turnings.append(near["speed"].max() ** 2 * abs(angle))
        sides.append(observe_route(drive.route, drive.points)[1]["centre_offset"][straight])
    side = np.median(np.concatenate(sides)).clip(-WIDEST_OFFSET_M / 2, WIDEST_OFFSET_M / 2)
    rounding, grip = np.clip(np.median(roundings), 3, 20), max(np.median(grips), 0.5)
    return Style(*(round(float(value), 3) for value in (ordered, cruising, top, rounding, side, grip, max(turnings))))


def own_episodes(drives: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """The driver's corners, and some straights, spread over the whole log."""
    corners, straights = [], []
    for drive in drives:
        legs, length = observe_route(drive.route, drive.points)[0], len(drive.stations)
        places = np.array([at for at, _, _ in _corners(drive)], int)
        borders = np.r_[0, (places[1:] + places[:-1]) // 2, length]
        starts = np.maximum(places - AROUND_CORNER_M, borders[:-1])
        stops = np.minimum(places + AROUND_CORNER_M, borders[1:])
        corners += [(drive, legs, start, stop) for start, stop in zip(starts, stops, strict=True) if stop - start > 1]
        for start, stop in zip([0, *stops], [*starts, length], strict=True):
            cuts = np.linspace(start, stop, round((stop - start) / (2 * AROUND_CORNER_M)) + 1).astype(int)
            straights += [(drive, legs, *piece) for piece in pairwise(cuts)]
    turning = [_piece(*piece) for piece in _spread(corners, MOST_CORNERS)]
    straight = [_piece(*piece) for piece in _spread(straights, MOST_STRAIGHTS)]
    return turning, straight


def _spread(items: list[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[at * len(items) // count] for at in range(count)]


def _piece(drive: Episode, legs: np.ndarray, start: int, stop: int) -> Episode:
    stations = drive.stations[start:stop].copy()
    return Episode(stations, drive.route[legs[start] : legs[stop - 1] + 2], (0.0, 0.0, stations["speed"][0]))
