"""Made-up episodes in the driver's style, so that the networks hold the road outside their log."""

import numpy as np

from ...entities.neural.networks import CRAWL, TOP_SHARE, WIDEST_HEADING, WIDEST_OFFSET_M
from ..route import Line, route_through, smoothed, unit
from .episodes import AROUND_CORNER_M, Episode, Style, stations_on

MADE_UP_WEIGHT = 0.3  # of a metre that is a guess at what the driver would do
MADE_UP_ANGLES = np.radians(np.outer([1, -1], [10, 25, 45, 70, 90, 110, 135])).ravel()
MADE_UP_STRAIGHTS = 16

CORNER_WIDTHS = 2.5  # how far a corner reaches, as a multiple of the driver's rounding
STRAIGHT_M = 25  # on either side of that
BEYOND_M = 100  # to a waypoint that is to be out of reach
FASTEST = 40.0  # m/s
GENTLY = 1.2  # m/s^2, speeding up and slowing down
RECOVERY_M, RECOVERY_S = 40.0, 2.0  # to be back on the line after a middling bad start, whichever is longer
SLUGGISH_S = 0.25  # the steering lag in recoveries, which a network with too high a gain cannot bear
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # spreads the bad starts evenly over offset and heading


def made_up_for_steering(style: Style, random: np.random.Generator) -> list[Episode]:
    """Corners of every angle, and straights begun off the line and askew, each at any speed."""
    episodes, top_speed = [], min(TOP_SHARE * style.ordered_speed, FASTEST)
    approach = int(CORNER_WIDTHS * style.rounding) + STRAIGHT_M
    for angle in MADE_UP_ANGLES:
        for speed in random.uniform([CRAWL, top_speed / 2], [top_speed / 2, top_speed]):
            stations, route = _corner(style, random, approach, angle)
            stations["speed"] = speed
            episodes.append(Episode(stations, route, (0.0, 0.0, speed)))
    speeds = random.permutation(np.linspace(CRAWL, top_speed, MADE_UP_STRAIGHTS))
    for number, (severity, speed) in enumerate(zip(np.linspace(0, 1, MADE_UP_STRAIGHTS), speeds, strict=True)):
        stations, route = _straight(style, random)
        offset, heading = severity * unit(number * GOLDEN_ANGLE) * (0.8 * WIDEST_OFFSET_M, 0.9 * WIDEST_HEADING)
        recovery_m = (0.5 + severity) * max(RECOVERY_M, RECOVERY_S * speed)
        stations["speed"], stations["weight"] = speed, np.minimum(np.arange(len(stations)) / recovery_m, 1) ** 6
        episodes.append(Episode(stations, route, (offset, heading, speed), SLUGGISH_S))
    return episodes


def made_up_for_speed(style: Style, random: np.random.Generator) -> list[Episode]:
    """Corners of every angle at the driver's grip, and straights under other orders, begun too slow or too fast."""
    episodes = []
    for angle in MADE_UP_ANGLES:
        stations, route = _corner(style, random, AROUND_CORNER_M, angle)
        squared = np.minimum(stations["speed"] ** 2, style.grip / (np.abs(stations["curvature"]) + 1e-9))
        metres = np.arange(len(stations))
        stations["speed"] = np.sqrt((squared + 2 * GENTLY * np.abs(metres[:, None] - metres)).min(axis=1))
        episodes.append(Episode(stations, route, (0.0, 0.0, stations["speed"][0])))
    for start_share in np.linspace(-0.4, 1.4, MADE_UP_STRAIGHTS).clip(0):
        stations, route = _straight(style, random)
        order = random.uniform(0.5, 1.5)
        start_speed, metres = start_share * order * stations["speed"][0], np.arange(len(stations))
        slowest, fastest = np.sqrt(np.maximum(start_speed**2 + np.outer([-2, 2], GENTLY * metres), 0))
        speed = np.clip(order * stations["speed"], slowest, fastest)
        # How briskly it gets back to its cruising speed is for the log to say.
        stations["weight"] = np.where(speed == order * stations["speed"], 1, MADE_UP_WEIGHT**2)
        stations["speed"], stations["limit"] = speed, order * stations["limit"]
        episodes.append(Episode(stations, route, (0.0, 0.0, start_speed)))
    return episodes


def _corner(style: Style, random: np.random.Generator, approach_m: int, angle: float) -> tuple[np.ndarray, np.ndarray]:
    stations, route = _road(style, random, [approach_m, approach_m + BEYOND_M], [angle])
    stations["weight"][np.abs(np.arange(len(stations)) - approach_m) < CORNER_WIDTHS * style.rounding] = MADE_UP_WEIGHT
    return stations[: 2 * approach_m], route


def _straight(style: Style, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Half of them end at their waypoint."""
    stations, route = _road(style, random, [2 * AROUND_CORNER_M + random.choice([0, BEYOND_M])], [])
    return stations[: 2 * AROUND_CORNER_M], route


def _road(
    style: Style, random: np.random.Generator, legs_m: list[int], turns: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The stations and route of a road in any direction, with the driver's rounding and cruising speed."""
    headings = random.uniform(-np.pi, np.pi) + np.cumsum([0.0, *turns])
    centre_line = np.cumsum(np.r_[[[0.0, 0.0]], unit(np.repeat(headings, legs_m))], axis=0)
    rounded = smoothed(centre_line, style.rounding)
    along = np.r_[0, np.cumsum(np.hypot(*np.diff(rounded, axis=0).T))]
    metres = np.arange(round(along[-1]))
    stations = stations_on(Line.through(np.column_stack([np.interp(metres, along, values) for values in rounded.T])))
    stations["speed"], stations["limit"] = style.cruising_share * style.ordered_speed, style.ordered_speed
    return stations, route_through(centre_line[np.cumsum([0, *legs_m])])
