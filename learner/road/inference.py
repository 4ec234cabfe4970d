"""Gives a track the columns of its road that its log lacks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..logs.track import Track
from .curves import with_turns
from .limits import limits_of
from .stops import at_signals, light_columns, stops_of


class Mapped(NamedTuple):
    """What a map says of the road under a track."""

    limits: np.ndarray  # m/s at each step; NaN off the map
    lines: np.ndarray  # m driven to each signal's stop line


def knows_traffic(track: Track) -> bool:
    """In a log of lights or leaders, those explain the slow driving, and what it does not show was not there."""
    return "light_distance" in track.columns or "lead_gap" in track.columns


def with_road(track: Track, mapped: Mapped | None = None) -> Track:
    """A track at 10 Hz with its turns, and unless its log knows of traffic, its stops and limits."""
    track = with_turns(track)
    if knows_traffic(track) and mapped is None:
        return track
    if not track.has("light_distance"):
        stops = [] if knows_traffic(track) else stops_of(track)
        stops = at_signals(stops, mapped.lines) if mapped else stops
        track = replace(track, columns=track.columns | light_columns(stops, track.travelled()))
    if track.has("speed_limit"):
        return track
    limits = limits_of(track)
    limits = np.where(np.isnan(mapped.limits), limits, mapped.limits) if mapped else limits
    return replace(track, columns=track.columns | {"speed_limit": limits})
