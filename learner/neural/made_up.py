"""Made-up episodes in the driver's style, so that the networks hold the road outside their log."""

from itertools import pairwise, product

import numpy as np

from ...entities.neural.networks import CRAWL, TOP_SHARE, WIDEST_HEADING, WIDEST_OFFSET_M
from ..route import WAYPOINT_Y, Line, route_through, smoothed, unit
from .episodes import AROUND_CORNER_M, Episode, Style, stations_on

GUESS_WEIGHT = 0.3  # of a metre that is a guess at what the driver would do
ANGLES = np.radians(np.outer([1, -1], [5, 20, 45, 70, 90, 110, 135])).ravel()
# Offset and heading, as shares of the widest that a network is given; and speed, as a share of the cruising speed.
BAD_STARTS = np.array([(0.95, 0), (0.95, -0.9), (0.5, 0.4), (0, 0.9), (0.3, 0), (0, 0)])
START_SHARES = np.linspace(-0.4, 1.4, 12).clip(0)
JOLT_M, JOLT_RAD = 1.0, 0.1

CORNER_WIDTHS = 2.5  # how far a corner reaches, as a multiple of the driver's rounding
STRAIGHT_M = 25  # on either side of that
OPEN_ROAD, FASTEST = 25.0, 40.0  # m/s: the least and the most that straights are practised up to
GENTLY = 1.2  # m/s^2, speeding up and slowing down
RECOVERY_M, RECOVERY_S = 40.0, 2.0  # to be back on the line after a bad start, whichever is longer
LAG_S = 0.25  # of the steering in recoveries, which a network with too high a gain cannot bear


def made_up_for_steering(corners: list[Episode], style: Style, random: np.random.Generator) -> list[Episode]:
    """The driver's corners jolted and mirrored, corners of every angle, and straights begun far off the line."""
    top_speed = min(TOP_SHARE * style.ordered_speed, FASTEST)
    episodes = [_jolted(episode, random) for episode in corners + _mirrored(corners, style)]
    for angle, (slowest, fastest) in product(ANGLES, pairwise([CRAWL, top_speed / 2, top_speed])):
        stations, route = _corner(style, random, int(CORNER_WIDTHS * style.rounding) + STRAIGHT_M, angle)
        stations["speed"] = speed = random.uniform(slowest, fastest)
        episodes.append(_jolted(Episode(stations, route, (0.0, 0.0, speed)), random))
    for angle in ANGLES[np.abs(ANGLES) < 2]:
        # A leg too short for the driver's usual line, before a corner and after it.
        short_m = round(random.uniform(0.5, 1.5) * style.rounding + 3)
        tighter = style._replace(rounding=short_m / CORNER_WIDTHS)
        stations, route = _road(tighter, random, [short_m, short_m + STRAIGHT_M], [angle])
        stations["speed"] = speed = random.uniform(CRAWL, top_speed / 2)
        stations["weight"][: 2 * short_m] = GUESS_WEIGHT
        episodes.append(Episode(stations, route, (0.0, 0.0, speed)))
    for offset, heading in np.r_[BAD_STARTS, -BAD_STARTS] * (WIDEST_OFFSET_M, WIDEST_HEADING):
        for speed in (2 * CRAWL, random.uniform(0.5, 1) * max(top_speed, OPEN_ROAD)):
            recovery_m = max(RECOVERY_M, RECOVERY_S * speed) if offset or heading else 1.0
            stations, route = _road(style, random, [round(recovery_m + RECOVERY_M)], [])
            stations["speed"], stations["weight"] = speed, np.minimum(np.arange(len(stations)) / recovery_m, 1) ** 6
            episodes.append(Episode(stations, route, (offset, heading, speed), LAG_S))
    return episodes


def made_up_for_speed(corners: list[Episode], style: Style, random: np.random.Generator) -> list[Episode]:
    """The driver's corners mirrored, corners of every angle at the driver's grip, and straights under other orders."""
    episodes = _mirrored(corners, style)
    for angle in ANGLES:
        stations, route = _corner(style, random, AROUND_CORNER_M, angle)
        squared = np.minimum(stations["speed"] ** 2, style.grip / (np.abs(stations["curvature"]) + 1e-9))
        metres = np.arange(len(stations))
        stations["speed"] = np.sqrt((squared + 2 * GENTLY * np.abs(metres[:, None] - metres)).min(axis=1))
        # As when a light or a leader has held it up.
        late = random.integers(AROUND_CORNER_M // 2, AROUND_CORNER_M - 5)
        episodes += [_begun_at(1, stations, route), _begun_at(random.uniform(0, 0.8), stations[late:], route)]
    for start_share in START_SHARES:
        stations, route = _road(style, random, [2 * AROUND_CORNER_M], [])
        order = random.uniform(0.5, 1.5)
        stations["speed"] *= order
        stations["limit"] *= order
        episodes.append(_begun_at(start_share, stations, route))
    return episodes


def _mirrored(corners: list[Episode], style: Style) -> list[Episode]:
    """Every other corner the other way round, still on the driver's side of the road."""
    images = []
    for corner in corners[::2]:
        stations, route = corner.stations.copy(), corner.route.copy()
        for name in ("y", "heading", "curvature", "turn_angle"):
            stations[name] *= -1
        route[:, WAYPOINT_Y:] *= -1
        stations["weight"] *= GUESS_WEIGHT
        images.append(Episode(_moved_left(stations, 2 * style.side), route, corner.start))
    return images


def _moved_left(stations: np.ndarray, metres: float) -> np.ndarray:
    stations["x"] -= metres * np.sin(stations["heading"])
    stations["y"] += metres * np.cos(stations["heading"])
    return stations


def _jolted(episode: Episode, random: np.random.Generator) -> Episode:
    """Begun somewhere before the corner, a little off the line.

    Otherwise a network learns to tell one turn from another by how it began, and so to magnify small errors.
    """
    stations = episode.stations[int(random.uniform(0, 0.45) * len(episode.stations)) :]
    offset, heading = random.normal(0, [JOLT_M, JOLT_RAD])
    return Episode(stations, episode.route, (offset, heading, stations["speed"][0]))


def _begun_at(share: float, stations: np.ndarray, route: np.ndarray) -> Episode:
    """From a share of the first station's speed. How briskly it gets back to speed is mostly for the log to say."""
    stations, start_speed = stations.copy(), share * stations["speed"][0]
    slowest, fastest = np.sqrt(np.maximum(start_speed**2 + np.outer([-2, 2], GENTLY * np.arange(len(stations))), 0))
    speed = np.clip(stations["speed"], slowest, fastest)
    stations["weight"][speed != stations["speed"]] = GUESS_WEIGHT**2
    stations["speed"] = speed
    return Episode(stations, route, (0.0, 0.0, start_speed))


def _corner(style: Style, random: np.random.Generator, approach_m: int, angle: float) -> tuple[np.ndarray, np.ndarray]:
    stations, route = _road(style, random, [approach_m, approach_m], [angle])
    stations["weight"][np.abs(np.arange(len(stations)) - approach_m) < CORNER_WIDTHS * style.rounding] = GUESS_WEIGHT
    return stations, route


def _road(
    style: Style, random: np.random.Generator, legs_m: list[int], turns: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The stations and route of a road in any direction, with the driver's line and cruising speed."""
    headings = random.uniform(-np.pi, np.pi) + np.cumsum([0.0, *turns])
    centre_line = np.cumsum(np.r_[[[0.0, 0.0]], unit(np.repeat(headings, legs_m))], axis=0)
    rounded = smoothed(centre_line, style.rounding)
    along = np.r_[0, np.cumsum(np.hypot(*np.diff(rounded, axis=0).T))]
    metres = np.arange(round(along[-1]))
    stations = stations_on(Line.through(np.column_stack([np.interp(metres, along, values) for values in rounded.T])))
    stations["speed"], stations["limit"] = style.cruising_share * style.ordered_speed, style.ordered_speed
    return _moved_left(stations, style.side), route_through(centre_line[np.cumsum([0, *legs_m])])
