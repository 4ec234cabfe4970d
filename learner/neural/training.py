"""From tracks at 10 Hz to networks, and to the calibrated follower that they are compared with."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ...entities.agent_file import AgentFile, DoctrineSteering
from ...entities.cxbr.contexts import Habits
from ...entities.doctrine import Doctrine, WaypointSteering
from ...entities.neural.networks import INPUTS, ROW, UNITS, Network, NeuralSpeed, NeuralSteering, Variant
from ...entities.programs.assembler import ACTIONS, Listing, Program, assemble
from ..logs.track import Track
from .backpropagation import back_propagate, evaluate, patterns_of
from .driving import LATERAL, SPEED, packed
from .episodes import CORNER, Episode, has_corner, own_episodes, style_of, whole_drive
from .made_up import made_up_for_speed, made_up_for_steering
from .refinement import Fit, Problem

WEIGHT_NAMES = tuple(f"weight_{k}" for k in range((UNITS + 1) * ROW))
STEERING_REACH = 4.0  # times the driver's rounding of corners
SPEED_REACH_M = 70.0
SWITCH_DISTANCES_M = np.geomspace(2, 40, 32).round(1).tolist()
DECAY = 3e-4  # m^2 or (m/s)^2 for each squared weight: small weights extrapolate gently
SPEED_INPUT_DECAY = 1e-2  # the line depends on speed only as far as the log insists
LOPSIDED_DECAY = 1e-3  # and so does a left turn differ from a right one
START_SPREAD = 0.7
SIDED_INPUTS = {"difference": ("Rcl", "HRab", "HRbc"), "ratio": ("Rcl",)}  # those that a mirror negates
BACKSTOP_MARGIN = 1.2  # doctrine slows a speed network in a turn only beyond this times the driver's greatest grip
MOST_GRIP = 7.0  # m/s^2: and always beyond what tyres give


class Effort(NamedTuple):
    restarts: int
    first_passes: int  # for each restart
    last_passes: int  # for the better two


STEERING_EFFORT, SPEED_EFFORT = Effort(6, 25, 60), Effort(4, 10, 20)


def _drives(tracks: Sequence[Track]) -> list[Episode]:
    drives = [drive for drive in map(whole_drive, tracks) if drive is not None]
    if not drives:
        raise ValueError("it has no positions of a moving vehicle, and steering is learned from x and y")
    if not any(map(has_corner, drives)):
        raise ValueError(f"it has no turn of {np.degrees(CORNER):.0f} degrees or more to learn steering from")
    return drives


def why_no_steering(tracks: Sequence[Track]) -> str | None:
    """What the tracks lack for steering to be learned from them, or None."""
    try:
        _drives(tracks)
    except ValueError as error:
        return str(error)
    return None


def learn_steering(
    tracks: Sequence[Track], seed: int = 0, variant: Variant = "difference", threads: int | None = None
) -> NeuralSteering:
    """The heading network. One seed gives one network on any number of threads."""
    return _Lesson(tracks, seed, threads).steering(variant)


def learn_networks(
    tracks: Sequence[Track], seed: int = 0, variant: Variant = "difference", threads: int | None = None
) -> AgentFile:
    """An agent with both networks. The speed network learns with the finished heading network at the wheel."""
    lesson = _Lesson(tracks, seed, threads)
    steering = lesson.steering(variant)
    return AgentFile(name=tracks[0].driver, habits=lesson.habits, speed=lesson.speed(steering), steering=steering)


def calibrate_follower(tracks: Sequence[Track]) -> DoctrineSteering:
    """The waypoint follower with the settings that keep it nearest to the driver's line."""
    corners, straights = own_episodes(_drives(tracks))
    episodes, stock = packed(corners + straights, own_speed=False), WaypointSteering()
    names, rule = ("look_ahead", "gain"), stock.yaw_rate({name: name for name in WaypointSteering.model_fields})

    def settings(values: np.ndarray) -> np.ndarray:
        return np.exp(values.clip(-5, 5))

    def fit_with(switch_distance: float) -> Fit:
        program = _program(stock.model_dump() | {"switch_distance": switch_distance, "yaw_rate": rule})
        problem = Problem(program, names, settings, episodes, LATERAL, np.zeros((2, 2)))
        return problem.refine(np.log([stock.look_ahead, stock.gain]), 15)

    # The switch is a threshold, whose effect a nudge cannot measure, so each distance is tried in turn.
    fits = {distance: fit_with(distance) for distance in SWITCH_DISTANCES_M}
    best = min(fits, key=lambda distance: fits[distance].loss)
    look_ahead, gain = settings(fits[best].values).round(3).tolist()
    return DoctrineSteering(switch_distance=best, look_ahead=look_ahead, gain=gain)


def _program(listing: Listing) -> Program:
    return assemble(listing, tuple(action for action in ACTIONS if action in listing))


def _mirror(sided: np.ndarray, output_is_sided: bool) -> np.ndarray:
    """The matrix that takes a network's weights to those of its mirror image.

    The first four units change places in pairs and the last is its own image, so that a network which drives left
    and right alike can be left unchanged.
    """
    index, signs = np.arange(len(WEIGHT_NAMES)).reshape(-1, ROW), np.ones((UNITS + 1, ROW))
    partners = [1, 0, 3, 2, 4]
    index[:UNITS], index[UNITS, :UNITS] = index[partners], index[UNITS, partners]
    signs[:UNITS, :INPUTS] = np.where(sided, -1, 1)
    if output_is_sided:
        signs[UNITS, : UNITS - 1] = -1
        signs[UNITS - 1] *= -1  # sigmoid(-a) is 1 - sigmoid(a)
    return np.eye(index.size)[index.ravel()] * signs.reshape(-1, 1)


class _Lesson:
    """What both networks learn from."""

    def __init__(self, tracks: Sequence[Track], seed: int, threads: int | None) -> None:
        drives = _drives(tracks)
        self._random = np.random.default_rng(seed)
        self._threads = threads or os.cpu_count()
        self._style = style_of(drives)
        self._corners, self._straights = own_episodes(drives)
        self.habits = Habits(usual_limit=self._style.ordered_speed)

    def steering(self, variant: Variant) -> NeuralSteering:
        reach = round(STEERING_REACH * self._style.rounding, 1)
        model = NeuralSteering(variant=variant, reach=reach, ordered_speed=self._style.ordered_speed)
        network = self._train(model, {"yaw_rate": model.yaw_rate(WEIGHT_NAMES)}, LATERAL, STEERING_EFFORT)
        return model.model_copy(update={"network": network})

    def speed(self, steering: NeuralSteering) -> NeuralSpeed:
        stock, style = Doctrine(), self._style
        grip = np.clip(BACKSTOP_MARGIN * style.fastest_turning / stock.turn_length, stock.turn_grip, MOST_GRIP)
        doctrine = Doctrine(limit_factor=style.top_share, turn_grip=round(float(grip), 2))
        model = NeuralSpeed(variant=steering.variant, reach=SPEED_REACH_M, doctrine=doctrine)
        listing: Listing = {"commanded_acceleration": model.acceleration(WEIGHT_NAMES), "yaw_rate": steering.yaw_rate()}
        return model.model_copy(update={"network": self._train(model, listing, SPEED, SPEED_EFFORT)})

    def _train(self, model: NeuralSteering | NeuralSpeed, listing: Listing, measure: int, effort: Effort) -> Network:
        made_up = made_up_for_speed if measure == SPEED else made_up_for_steering
        episodes = self._corners + self._straights + made_up(self._corners, self._style, self._random)
        observations, curvature, acceleration, free = patterns_of(episodes, self._random)
        inputs = evaluate(model.inputs().values(), self.habits.model_dump(), observations)
        inputs, targets = (inputs[free], acceleration[free]) if measure == SPEED else (inputs, curvature)
        sided = np.array([name in SIDED_INPUTS[model.variant] for name in model.inputs()])
        centre, spread, size = np.where(sided, 0, inputs.mean(axis=0)), inputs.std(axis=0) + 0.01, targets.std()
        lopsided = (np.eye(len(WEIGHT_NAMES)) - _mirror(sided, measure == LATERAL)) / 2

        def weights(values: np.ndarray) -> np.ndarray:
            """Training works on standardised inputs and output; the file's weights take the paper's own."""
            rows = values.reshape(-1, UNITS + 1, ROW).copy()
            rows[:, :UNITS, :INPUTS] /= spread
            rows[:, :UNITS, INPUTS] -= (rows[:, :UNITS, :INPUTS] * centre).sum(axis=-1)
            rows[:, UNITS] *= size
            return rows.reshape(values.shape)

        decay = np.full((UNITS + 1, ROW), DECAY)
        if measure == LATERAL:
            decay[:UNITS, list(model.inputs()).index("Rs")] = SPEED_INPUT_DECAY
        penalty = np.diag(decay.ravel()) + LOPSIDED_DECAY * lopsided
        program = _program(self.habits.model_dump() | dict.fromkeys(WEIGHT_NAMES, 0.0) | listing)
        problem = Problem(program, WEIGHT_NAMES, weights, packed(episodes, measure == SPEED), measure, penalty)

        def restart(random: np.random.Generator) -> Fit:
            start = random.normal(0, START_SPREAD, len(WEIGHT_NAMES))
            values = back_propagate(
                start - (lopsided * start).sum(axis=1), (inputs - centre) / spread, targets / size, random
            )
            return problem.refine(values, effort.first_passes)

        with ThreadPoolExecutor(self._threads) as pool:
            fits = sorted(pool.map(restart, self._random.spawn(effort.restarts)), key=lambda fit: fit.loss)
            finalists = pool.map(lambda fit: problem.refine(fit.values, effort.last_passes), fits[:2])
            return Network.from_weights(weights(min(finalists, key=lambda fit: fit.loss).values))
