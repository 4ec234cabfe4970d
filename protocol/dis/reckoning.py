"""The nine dead-reckoning algorithms of DIS, on arrays of Entity States."""

from typing import NamedTuple

import numpy as np

from ..geodesy import rotation
from .pdus import FROZEN

STATIC, FPW, RPW, RVW, FVW, FPB, RPB, RVB, FVB = range(1, 10)

_LEAST_TURN_RAD = 1e-3  # the closed forms divide by the angle; under this they equal their limits to 1e-7
_RESTING_M_S, _RESTING_M_S2 = 0.01, 0.1


def _only(*algorithms: int) -> np.ndarray:
    return np.isin(np.arange(256), algorithms)


_MOVES = _only(*range(FPW, FVB + 1))  # an unknown algorithm is static
_ACCELERATES = _only(RVW, FVW, RVB, FVB)
_TURNS = _only(RPW, RVW, RPB, RVB)
_IN_BODY_AXES = _only(FPB, RPB, RVB, FVB)


class Motion(NamedTuple):
    """A row for each entity, all in ECEF axes."""

    location: np.ndarray
    forward: np.ndarray  # the body's x axis
    velocity: np.ndarray
    acceleration: np.ndarray
    angular_velocity: np.ndarray


def reckon(states: np.ndarray, seconds: np.ndarray) -> Motion:
    """Where each entity is so long after its state, by the algorithm that it names. A frozen one stays."""
    algorithm = np.where(states["appearance"] & FROZEN, STATIC, states["algorithm"])[:, None]
    time = seconds[:, None]
    attitude = rotation(*states["orientation"].T)
    spin = turned(attitude, states["angular_velocity"])
    velocity = np.where(_MOVES[algorithm], states["velocity"], 0).astype(float)
    acceleration = np.where(_ACCELERATES[algorithm], states["acceleration"], 0).astype(float)
    shift, speed = velocity * time + acceleration * time**2 / 2, velocity + acceleration * time

    if len(body := np.flatnonzero(_IN_BODY_AXES[algorithm])):
        t, w, turn = time[body], spin[body], _Turn(spin[body] * time[body])
        initial = turned(attitude[body], velocity[body])
        # The field is the whole acceleration, so the part that only turns the velocity is taken out of it.
        gain = (turned(attitude[body], acceleration[body]) - np.cross(w, initial)) * _ACCELERATES[algorithm[body]]
        shift[body] = turn.mean(initial) * t + turn.moment(gain) * t**2
        speed[body] = turn.apply(initial + gain * t)
        acceleration[body] = turn.apply(gain) + np.cross(w, speed[body])

    spin *= _TURNS[algorithm]
    forward = _Turn(spin * time).apply(attitude[:, :, 0])
    return Motion(states["location"] + shift, forward, speed, acceleration, spin)


def moves_between_updates(states: np.ndarray) -> np.ndarray:
    return _MOVES[states["algorithm"]]


def is_at_rest(states: np.ndarray) -> np.ndarray:
    """Frozen, or standing and not pulling away."""
    pulls_away = _ACCELERATES[states["algorithm"]] & (np.abs(states["acceleration"]) > _RESTING_M_S2).any(axis=1)
    stands = (np.abs(states["velocity"]) < _RESTING_M_S).all(axis=1) & ~pulls_away
    return stands | (states["appearance"] & FROZEN > 0)


def turned(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)


class _Turn:
    """Rodrigues' formula for rotation vectors, and its integrals as the turn is made evenly over s from 0 to 1."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors
        self._squared = np.maximum(np.einsum("ni,ni->n", vectors, vectors), _LEAST_TURN_RAD**2)[:, None]
        angle = np.sqrt(self._squared)
        self._sine = np.sin(angle) / angle
        self._versine = 2 * np.sin(angle / 2) ** 2 / self._squared
        self._excess = (1 - self._sine) / self._squared

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + self._series(vectors, self._sine, self._versine)

    def mean(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + self._series(vectors, self._versine, self._excess)

    def moment(self, vectors: np.ndarray) -> np.ndarray:
        """The integral of s times the turned vector."""
        second = (0.5 - self._sine + self._versine) / self._squared
        return vectors / 2 + self._series(vectors, self._versine - self._excess, second)

    def _series(self, vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        across = np.cross(self._vectors, vectors)
        return first * across + second * np.cross(self._vectors, across)
