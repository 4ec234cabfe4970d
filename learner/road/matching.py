"""Matches tracks to a map's lanes with a hidden Markov model, and takes their limits and signals from it."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from ...protocol.errors import InputError
from ...protocol.geodesy import Frame
from ...protocol.jit import kernel
from ...scenarios import Scenario, load_scenario
from ...scenarios.maps.graph import Network
from ...scenarios.network import build_network
from ..logs.track import Track
from ..route import line_of, unit
from .inference import Mapped, with_road

EVERY_M = 4  # along the track, and along each link
CANDIDATES = 48  # the nearest points of links; those of one lane lie on each other
METRES_PER_RADIAN = 15.0  # how much a wrong direction counts beside a wrong place
FIX_ERROR_M = 8.0
OFF_MAP_M = 25.0  # further than this from any lane, a track is on a road that the map lacks
OTHER_LINK_COST, JUMP_COST = 0.3, 25.0  # in squares of FIX_ERROR_M
LEAST_SHARE = 0.1  # of the driving that must lie on the map

_frame = functools.lru_cache(8)(Frame)  # a file's vehicles share one


def on_map(drivers: dict[str, list[Track]], source: str | Path, tell: Callable[[str], None]) -> dict[str, list[Track]]:
    """Tracks at 10 Hz with their roads. Metres with no place on the earth are taken as the map's own."""
    scenario = load_scenario(source)
    drivers = {name: [_in_frame_of(scenario, track) for track in tracks] for name, tracks in drivers.items()}
    tracks = [track for tracks in drivers.values() for track in tracks]
    lanes = _Lanes(build_network(scenario))
    found = [lanes.match(track) for track in tracks]
    speeds = np.concatenate([track["speed"] for track in tracks])
    share = speeds[np.isfinite(np.concatenate([each.limits for each in found]))].sum() / max(speeds.sum(), 1e-9)
    if share < LEAST_SHARE:
        cause = f"only {share:.0%} of the driving lies on its roads"
        raise InputError(source, f"{cause}; a log needs latitudes and longitudes, or x and y in this map's metres")
    tell(f"  {share:.0%} of the driving lies on {source}. Signals: {sum(len(each.lines) for each in found)}.")
    roads = iter(map(with_road, tracks, found))
    return {name: [next(roads) for _ in own] for name, own in drivers.items()}


def _in_frame_of(scenario: Scenario, track: Track) -> Track:
    if track.origin is None:
        return track
    origin = scenario.origin.latitude, scenario.origin.longitude
    places = _frame(*origin).from_geodetic(*_frame(*track.origin).to_geodetic(track["x"], track["y"]))
    x, y = np.where(np.isfinite(places), places, np.nan)
    return replace(track, columns=track.columns | {"x": x, "y": y}, origin=origin)


class _Lanes:
    """Points along every link, in a tree by place and direction."""

    def __init__(self, network: Network) -> None:
        self._links, roads = network.links, network.lanes["road"]
        self._roads = np.c_[roads[self._links["lane"]], np.r_[roads, -1][self._links["next_lane"]]].astype(np.int64)
        alongs = [np.arange(0, length, EVERY_M) for length in self._links["length"].tolist()]
        poses = []
        for link, along in zip(self._links, alongs, strict=True):
            points = network.points_of(link)
            x, y, heading = (np.interp(along, points["along"], points[name]) for name in ("x", "y", "heading"))
            poses.append(np.c_[x + link["x"], y + link["y"], METRES_PER_RADIAN * unit(heading)])
        self._link, self._along = np.repeat(np.arange(len(alongs)), list(map(len, alongs))), np.concatenate(alongs)
        self._tree = KDTree(np.concatenate(poses))

    def match(self, track: Track) -> Mapped:
        if (line := line_of(track)) is None:
            return Mapped(np.full(len(track), np.nan), np.zeros(0))
        poses = np.c_[line.points, METRES_PER_RADIAN * unit(line.heading)][::EVERY_M]
        apart, nearest = self._tree.query(poses, CANDIDATES, distance_upper_bound=2 * OFF_MAP_M)
        # The last candidate is always "off the map".
        nearest = np.c_[np.where(np.isfinite(apart), nearest, -1), np.full(len(poses), -1)]
        costs = (np.c_[apart, np.full(len(poses), OFF_MAP_M)] / FIX_ERROR_M) ** 2
        chosen = _likeliest(costs, np.where(nearest >= 0, self._link[nearest], -1), self._roads)
        point = nearest[np.arange(len(poses)), chosen]
        links, on = self._links[self._link[point]], point >= 0
        limits = np.where(on, links["speed_limit"], np.nan)
        at_step = np.minimum(np.rint(track.travelled() / EVERY_M).astype(int), len(poses) - 1)
        # Each road is left by the last link that the track had on it.
        road = np.where(on, self._roads[self._link[point], 0], -1)
        lines = np.arange(len(poses)) * EVERY_M + links["line"] - self._along[point]
        visit = np.cumsum(np.diff(road, prepend=-2) != 0)
        last = np.flatnonzero(np.diff(visit, append=-1))
        by_nearness = np.lexsort((np.abs(links["line"] - self._along[point]), visit))
        at_line = by_nearness[np.r_[0, last[:-1] + 1]]
        reached = np.abs(links["line"] - self._along[point])[at_line] < OFF_MAP_M
        return Mapped(limits[at_step], np.unique(lines[at_line[on[last] & (links["signal"][last] >= 0) & reached]]))


@kernel
def _likeliest(costs: np.ndarray, links: np.ndarray, roads: np.ndarray) -> np.ndarray:
    """Viterbi's path through candidates [places, n]. `roads` has each link's own road and the one that it leads to."""
    places, count = costs.shape
    totals, came_from = np.zeros((places, count)), np.zeros((places, count), np.int64)
    for place in range(places):
        for to in range(count):
            best = np.inf if place else 0.0
            for start in range(count if place else 0):
                before, after = links[place - 1, start], links[place, to]
                joined = min(before, after) >= 0 and roads[after, 0] in (roads[before, 0], roads[before, 1])
                total = totals[place - 1, start] + (0 if before == after else OTHER_LINK_COST if joined else JUMP_COST)
                if total < best:
                    best, came_from[place, to] = total, start
            totals[place, to] = best + costs[place, to]
    chosen = np.zeros(places, np.int64)
    for to in range(count):
        chosen[-1] = to if totals[-1, to] < totals[-1, chosen[-1]] else chosen[-1]
    for place in range(places - 1, 0, -1):
        chosen[place - 1] = came_from[place, chosen[place]]
    return chosen
