"""The first stage of training: the paper's back-propagation, one pattern at a time, in open loop."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...entities.agent import ACTION_ROWS, YAW_RATE
from ...entities.neural import operations
from ...entities.neural.networks import INPUTS, ROW, UNITS, WIDEST_HEADING, WIDEST_OFFSET_M
from ...entities.programs.assembler import Listing, assemble
from ...entities.programs.expression import Expression
from ...entities.programs.lanes import NO_DRAWS, decide_lanes
from ...entities.programs.primitives import F
from ...protocol.jit import kernel, scalar
from ...protocol.observation import COLUMNS
from ..route import observe_route, unit
from .episodes import Episode

PRESENTATIONS = 400_000
LEARNING_RATE = 0.03

# Each pattern is pushed off the driver's line and speed by about this much, and its target leads back.
OFFSET_M, HEADING_RAD, SPEED_SHARE = 1.0, 0.15, 0.15
FAR_SHARE, FAR_OFF = 0.1, np.array([[WIDEST_OFFSET_M], [WIDEST_HEADING]])  # and some as far as a network is ever given
RETURN_M, RETURN_S = 10.0, 2.0

_sigmoid = scalar(operations.sigmoid)


class Patterns(NamedTuple):
    observations: np.ndarray  # [len(COLUMNS), n]
    curvature: np.ndarray  # rad/m
    acceleration: np.ndarray  # m/s^2
    free: np.ndarray  # true where the acceleration was the road's doing


def patterns_of(episodes: Sequence[Episode], random: np.random.Generator) -> Patterns:
    """A pattern for each metre. A log alone never shows how to get back to the line, so each is pushed off it."""
    parts = []
    for episode in episodes:
        stations = episode.stations
        offset, heading, haste = random.normal(0, [OFFSET_M, HEADING_RAD, SPEED_SHARE], (len(stations), 3)).T
        far = random.random(len(stations)) < FAR_SHARE
        offset, heading = np.where(far, random.uniform(-1, 1, (2, len(far))) * FAR_OFF, (offset, heading))
        points = episode.points + offset[:, None] * unit(stations["heading"] + np.pi / 2)
        columns = observe_route(episode.route, points)[1] | {"heading": stations["heading"] + heading}
        columns |= {"speed": stations["speed"] * (1 + haste), "speed_limit": stations["limit"]}
        observations = np.array([columns.get(name, np.full(len(stations), np.nan)) for name in COLUMNS], np.float32)
        curvature = stations["curvature"] - (2 * heading + offset / RETURN_M) / RETURN_M
        acceleration = stations["speed"] * (np.gradient(stations["speed"]) - haste / RETURN_S)
        parts.append((observations, curvature.clip(-0.3, 0.3), acceleration.clip(-4, 4), stations["free"] > 0))
    return Patterns(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))


def evaluate(expressions: Iterable[Expression], habits: Listing, observations: np.ndarray) -> np.ndarray:
    """The values [n, expressions] that an agent would compute from each observation."""
    count, values = observations.shape[1], []
    for expression in expressions:
        program = assemble(habits | {"yaw_rate": expression}, ("yaw_rate",))
        memory, actions = np.zeros((len(program.memory), count), np.float32), np.zeros((ACTION_ROWS, count), np.float32)
        decide_lanes(*program.layout, np.ascontiguousarray(observations), NO_DRAWS, memory, actions, 0, count)
        values.append(actions[YAW_RATE])
    return np.column_stack(values).astype(float)


def back_propagate(
    start: np.ndarray, inputs: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Weights that fit inputs [n, INPUTS] and targets [n] of about unit size."""
    weights = start.reshape(UNITS + 1, ROW).copy()
    _descend(weights, inputs, targets, random.integers(len(targets), size=PRESENTATIONS))
    return weights.ravel()


@kernel
def _descend(weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, order: np.ndarray) -> None:
    """The paper's equations 7 to 9, 14 and 15, with a rate that falls to zero."""
    hidden = np.zeros(UNITS)
    for count in range(len(order)):
        pattern, output = order[count], weights[UNITS, UNITS]
        for j in range(UNITS):
            net = weights[j, INPUTS]
            for k in range(INPUTS):
                net += inputs[pattern, k] * weights[j, k]
            hidden[j] = _sigmoid(F(net))
            output += hidden[j] * weights[UNITS, j]
        step = LEARNING_RATE * (1 - count / len(order)) * (targets[pattern] - output)
        weights[UNITS, UNITS] += step
        for j in range(UNITS):
            back = step * hidden[j] * (1 - hidden[j]) * weights[UNITS, j]
            weights[UNITS, j] += step * hidden[j]
            weights[j, INPUTS] += back
            for k in range(INPUTS):
                weights[j, k] += back * inputs[pattern, k]
