"""The curves of a road, from the shape of the track alone."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from ...protocol.angles import wrapped
from ...protocol.observation import SIGHT_M
from ..logs.track import Track
from ..route import SMALLEST_TURN, Line, line_of, smoothed

WOBBLE_M = 2.5  # the line is smoothed over this
CURVE_M = 44  # a curve's angle is what it turns within this length, so that a wide one counts as a gentle turn
APART_M = 30  # from any sharper place in the same bend
GENTLEST_TURN = 0.15  # rad; a radius of about 300 m
# Noise and changes of lane bend a line too, but do not turn it for good.
LASTING_M, LASTING_TURN = 50, 0.25
# A driver sees one turn at a time, so an easy one just before a sharp one is left out.
HIDING_M, HIDING_SHARE = 60.0, 0.6


def curves_of(track: Track) -> np.ndarray:
    """Rows of the metres driven to a curve's sharpest place, and its angle. A long bend has several."""
    if (line := line_of(track)) is None:
        return np.zeros((0, 2))
    line = Line.through(smoothed(line.points, WOBBLE_M))
    metres, places = np.arange(len(line.points)), line.points @ (1, 1j)

    def shifted(values: np.ndarray, by: int) -> np.ndarray:
        return values[np.clip(metres + by, 0, len(values) - 1)]

    angle = shifted(line.heading, CURVE_M // 2) - shifted(line.heading, -CURVE_M // 2)
    lasting = wrapped(np.angle(shifted(places, LASTING_M) - places) - np.angle(places - shifted(places, -LASTING_M)))
    bending = gaussian_filter1d(np.gradient(line.heading), CURVE_M / 4, mode="constant")
    sharpest = []
    for side in (1, -1):
        is_peak = side * bending == maximum_filter1d(side * bending, 2 * APART_M + 1)
        is_curve = side * angle >= np.where(side * lasting >= LASTING_TURN, GENTLEST_TURN, SMALLEST_TURN)
        found = np.flatnonzero(is_peak & is_curve)
        sharpest.append(found[np.diff(found, prepend=-np.inf) > APART_M])
    middles = np.sort(np.concatenate(sharpest))
    angles = np.clip(angle[middles], -np.pi, np.pi)
    hides = (np.diff(middles, append=np.inf) < HIDING_M) & (np.abs(angles) < HIDING_SHARE * np.abs(np.roll(angles, -1)))
    return np.c_[middles, angles][~hides]


def next_in_sight(places: np.ndarray, travelled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each step, the distance to the next of some places, or NaN if none is in sight, and its index, or -1."""
    ahead = np.searchsorted(places, travelled)
    distance = np.r_[places, np.inf][ahead] - travelled
    return np.where(distance <= SIGHT_M, distance, np.nan), np.where(distance <= SIGHT_M, ahead, -1)


def with_turns(track: Track) -> Track:
    """The track with the columns for turns, inferred if it has positions and no such columns."""
    if "turn_distance" in track.columns or not track.has("x"):
        return track
    middles, angles = curves_of(track).T
    distance, which = next_in_sight(middles, track.travelled())
    seen = {"turn_distance": distance, "turn_angle": np.r_[angles, np.nan][which]}
    return replace(track, columns=track.columns | seen)
