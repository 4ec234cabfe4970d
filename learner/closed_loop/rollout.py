"""The closed-loop kernel: perceive, decide, move, for a block of episodes at once.

Time cannot be vectorised in closed loop, but episodes can, so every inner loop runs over lanes without a branch.
Positions are float32 counted from each episode's start, where they resolve a tenth of a millimetre.
"""

from typing import NamedTuple

import numpy as np

from ...entities.motion import advance
from ...entities.programs.assembler import FIRST_ACTION_ROW, FIRST_MEMORY_ROW, Program
from ...entities.programs.interpreter import LANES, fill, new_rows, run
from ...entities.programs.primitives import F
from ...protocol import observation as seen
from ...protocol.jit import inner, kernel, scalar
from . import episodes as target
from .course import GREEN_AT, LINE_M, RED_AT, TRIGGER_M, YELLOW_AT
from .episodes import COMPARE_EVERY, LIGHT_CLOCK, Lanes

RESIDUALS = 3  # for each comparison: speed, position, and intrusion past the wall
WALL_WEIGHT = 3.0  # 1/s
TYPICAL_SPEED = 10.0  # m/s: comparisons by position count in proportion to the ground that they cover
OUTLIER_ERROR = 1.0  # (m/s)^2: an episode's mean square error counts by its root beyond this

# The rows of a machine's `world`, which are followed by a clock for each light slot.
POSITION, SQUARED_ERROR, PROFILE_SPEED, FIRST_CLOCK = range(4)


class Code(NamedTuple):
    """What kernels need of an assembled program."""

    address: int
    instructions: np.ndarray
    constants: np.ndarray
    first_constant_row: int
    rows: int


class Machine(NamedTuple):
    address: int
    first_constant_row: int
    rows: np.ndarray  # the interpreter's [n, LANES]; the observed speed is also the vehicle's state
    world: np.ndarray  # [n, LANES]


def code_of(program: Program) -> Code:
    return Code(program.address, program.code, program.constants, program.first_constant_row, program.rows)


@kernel
def new_machine(code: Code, spare_rows: int, light_slots: int) -> Machine:
    rows = new_rows(code.rows + spare_rows)
    for k in range(len(code.constants)):
        fill(rows, code.first_constant_row + k, code.constants[k])
    for row in range(len(seen.COLUMNS)):
        fill(rows, row, np.nan)
    return Machine(code.address, code.first_constant_row, rows, new_rows(FIRST_CLOCK + light_slots))


@scalar
def _place(machine: Machine, lanes: Lanes, block: int) -> None:
    """Put each vehicle at the start of its episode. The agents keep their memory."""
    fill(machine.world, POSITION, 0)
    for lane in range(LANES):
        machine.rows[seen.SPEED, lane] = lanes.start_speed[block, lane]
    for slot in range(lanes.lights.shape[1]):
        for lane in range(LANES):
            machine.world[FIRST_CLOCK + slot, lane] = lanes.lights[block, slot, LIGHT_CLOCK, lane]


@scalar
def _in_sight(distance: float) -> bool:
    return (distance >= F(0)) & (distance <= F(seen.SIGHT_M))


@scalar
def _see_limits(rows: np.ndarray, world: np.ndarray, limits: np.ndarray, block: int) -> None:
    for slot in range(limits.shape[1]):
        for lane in range(LANES):
            start, limit, earlier = (
                limits[block, slot, 0, lane],
                limits[block, slot, 1, lane],
                rows[seen.SPEED_LIMIT, lane],
            )
            rows[seen.SPEED_LIMIT, lane] = limit if world[POSITION, lane] >= start else earlier


@scalar
def _see_turns(rows: np.ndarray, world: np.ndarray, turns: np.ndarray, block: int) -> None:
    fill(rows, seen.TURN_DISTANCE, np.nan)
    fill(rows, seen.TURN_ANGLE, np.nan)
    for slot in range(turns.shape[1] - 1, -1, -1):  # backwards, so that the nearest is written last
        for lane in range(LANES):
            distance, angle = turns[block, slot, 0, lane] - world[POSITION, lane], turns[block, slot, 1, lane]
            other_distance, other_angle = rows[seen.TURN_DISTANCE, lane], rows[seen.TURN_ANGLE, lane]
            rows[seen.TURN_DISTANCE, lane] = distance if _in_sight(distance) else other_distance
            rows[seen.TURN_ANGLE, lane] = angle if _in_sight(distance) else other_angle


@scalar
def _see_lights(rows: np.ndarray, world: np.ndarray, lights: np.ndarray, block: int) -> None:
    fill(rows, seen.LIGHT_DISTANCE, np.nan)
    fill(rows, seen.LIGHT_STATE, np.nan)
    for slot in range(lights.shape[1] - 1, -1, -1):
        clock_row = np.uintp(FIRST_CLOCK + slot)
        for lane in range(LANES):
            distance = lights[block, slot, LINE_M, lane] - world[POSITION, lane]
            clock = world[clock_row, lane]
            clock += F(1) if (distance <= lights[block, slot, TRIGGER_M, lane]) | (clock >= F(0)) else F(0)
            world[clock_row, lane] = clock
            state = F(seen.YELLOW) if clock >= lights[block, slot, YELLOW_AT, lane] else F(seen.GREEN)
            state = F(seen.RED) if clock >= lights[block, slot, RED_AT, lane] else state
            state = F(seen.GREEN) if clock >= lights[block, slot, GREEN_AT, lane] else state
            other_distance, other_state = rows[seen.LIGHT_DISTANCE, lane], rows[seen.LIGHT_STATE, lane]
            rows[seen.LIGHT_DISTANCE, lane] = distance if _in_sight(distance) else other_distance
            rows[seen.LIGHT_STATE, lane] = state if _in_sight(distance) else other_state


@scalar
def _see_leader(rows: np.ndarray, world: np.ndarray, leader: np.ndarray, block: int, step: int) -> None:
    for lane in range(LANES):
        gap = leader[block, step, 0, lane] - world[POSITION, lane]
        rows[seen.LEAD_GAP, lane] = gap
        rows[seen.LEAD_SPEED, lane] = leader[block, step, 1, lane]


@scalar
def _perceive(machine: Machine, lanes: Lanes, block: int, step: int) -> None:
    _see_limits(machine.rows, machine.world, lanes.limits, block)
    _see_turns(machine.rows, machine.world, lanes.turns, block)
    _see_lights(machine.rows, machine.world, lanes.lights, block)
    if lanes.leader.shape[1]:
        _see_leader(machine.rows, machine.world, lanes.leader, block, step)


@scalar
def _move(rows: np.ndarray, world: np.ndarray) -> None:
    for lane in range(LANES):
        speed, covered = advance(rows[seen.SPEED, lane], rows[FIRST_ACTION_ROW, lane])
        rows[seen.SPEED, lane] = speed
        world[POSITION, lane] += covered


@scalar
def _outside(value: float, low: float, high: float) -> float:
    return value - min(max(value, low), high)


@scalar
def _compare(machine: Machine, lanes: Lanes, block: int, at: int, residuals: np.ndarray) -> None:
    rows, world, targets, profiles = machine.rows, machine.world, lanes.targets, lanes.profiles
    last_metre = F(profiles.shape[2] - 2)
    for lane in range(LANES):
        position = min(world[POSITION, lane], last_metre)
        metre = np.uint32(position)
        before, after = profiles[block, lane, metre], profiles[block, lane, metre + np.uint32(1)]
        world[PROFILE_SPEED, lane] = before + (after - before) * (position - F(metre))
    for lane in range(LANES):
        speed, position = rows[seen.SPEED, lane], world[POSITION, lane]
        by_position = targets[block, at, target.BY_POSITION, lane] > F(0)
        profile_speed, coverage = world[PROFILE_SPEED, lane], np.sqrt((speed + F(0.3)) * F(1 / TYPICAL_SPEED))
        unit = profile_speed if by_position else F(1)
        low, high = targets[block, at, target.SPEED_LOW, lane], targets[block, at, target.SPEED_HIGH, lane]
        speed_error = _outside(speed, low * unit, high * unit) * targets[block, at, target.SPEED_WEIGHT, lane]
        speed_error *= coverage if by_position else F(1)
        low, high = targets[block, at, target.POSITION_LOW, lane], targets[block, at, target.POSITION_HIGH, lane]
        position_error = _outside(position, low, high) * targets[block, at, target.POSITION_WEIGHT, lane]
        intrusion = max(position - targets[block, at, target.WALL, lane], F(0)) * F(WALL_WEIGHT)
        residuals[block, RESIDUALS * at, lane] = speed_error
        residuals[block, RESIDUALS * at + 1, lane] = position_error
        residuals[block, RESIDUALS * at + 2, lane] = intrusion
        world[SQUARED_ERROR, lane] += (
            speed_error * speed_error + position_error * position_error + intrusion * intrusion
        )


@scalar
def damping(squared_error: float, comparisons: int) -> float:
    """How many times less an episode's further errors count, since one odd choice must not outweigh all the rest."""
    return np.sqrt(F(1) + squared_error * F(1 / (OUTLIER_ERROR * comparisons)))


@scalar
def _block_loss(world: np.ndarray, lanes: Lanes) -> float:
    comparisons = lanes.targets.shape[1]
    for lane in range(LANES):
        world[PROFILE_SPEED, lane] = damping(world[SQUARED_ERROR, lane], comparisons) - F(1)
    total = 0.0
    for lane in range(LANES):  # in a fixed order, so that the sum is the same on every machine
        total += world[PROFILE_SPEED, lane]
    return 2 * OUTLIER_ERROR * comparisons * total * lanes.share


@inner
def new_residuals(lanes: Lanes) -> np.ndarray:
    blocks, rows = len(lanes.targets), RESIDUALS * lanes.targets.shape[1]
    return new_rows(blocks * rows).reshape(blocks, rows, LANES)


@kernel
def rollout(machine: Machine, instructions: np.ndarray, lanes: Lanes, residuals: np.ndarray, bound: float) -> float:
    """Drive every episode, fill residuals [blocks, RESIDUALS * comparisons, LANES], and return the loss in (m/s)^2.

    Once the loss is sure to pass `bound`, it gives up and returns infinity.
    """
    loss = 0.0
    for block in range(len(lanes.targets)):
        for row in range(FIRST_MEMORY_ROW, machine.first_constant_row):
            fill(machine.rows, row, 0)
        fill(machine.world, SQUARED_ERROR, 0)
        _place(machine, lanes, block)
        for at in range(lanes.targets.shape[1]):
            for step in range(at * COMPARE_EVERY, (at + 1) * COMPARE_EVERY):
                _perceive(machine, lanes, block, step)
                run(machine.address, instructions, machine.rows)
                _move(machine.rows, machine.world)
            _compare(machine, lanes, block, at, residuals)
            if at % 8 == 7 and loss + _block_loss(machine.world, lanes) > bound:
                return np.inf
        loss += _block_loss(machine.world, lanes)
    return loss if loss <= bound else np.inf


@kernel
def record(
    machine: Machine, instructions: np.ndarray, lanes: Lanes, seen_and_done: np.ndarray, positions: np.ndarray
) -> None:
    """Drive the first block with the memory that the machine has, keeping every step.

    It fills the interpreter's input and action rows [steps, FIRST_MEMORY_ROW, n] and the positions [steps, n] of the
    first n lanes, as they were when the agents decided.
    """
    _place(machine, lanes, 0)
    fill(machine.rows, seen.LEAD_GAP, np.nan)
    fill(machine.rows, seen.LEAD_SPEED, np.nan)
    for step in range(len(positions)):
        _perceive(machine, lanes, 0, step)
        run(machine.address, instructions, machine.rows)
        for lane in range(positions.shape[1]):
            positions[step, lane] = machine.world[POSITION, lane]
            for row in range(FIRST_MEMORY_ROW):
                seen_and_done[step, row, lane] = machine.rows[row, lane]
        _move(machine.rows, machine.world)


def score(program: Program, lanes: Lanes) -> tuple[float, np.ndarray]:
    """The loss, and the residuals [episodes and spare lanes, RESIDUALS * comparisons]."""
    machine = new_machine(code_of(program), 0, lanes.lights.shape[1])
    residuals = np.zeros((len(lanes.targets), RESIDUALS * lanes.targets.shape[1], LANES), np.float32)
    loss = rollout(machine, program.code, lanes, residuals, np.inf)
    return loss, residuals.transpose(0, 2, 1).reshape(-1, residuals.shape[1])
