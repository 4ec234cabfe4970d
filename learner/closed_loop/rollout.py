"""The closed-loop kernel: perceive, decide, move, for a block of episodes at once.

Time cannot be vectorised in closed loop, but episodes can, so every inner loop runs over lanes without a branch.
Positions are float32 counted from each episode's start, where they resolve a tenth of a millimetre.
"""

from typing import NamedTuple

import numpy as np

from ...entities.motion import advance
from ...entities.programs.assembler import FIRST_ACTION_ROW, FIRST_MEMORY_ROW, Program
from ...entities.programs.interpreter import run
from ...entities.programs.primitives import F
from ...entities.programs.rows import LANES, each_lane, fill, new_rows, rows_at, rows_from, sum_of_row
from ...protocol import observation as seen
from ...protocol.jit import in_place, kernel, scalar
from . import episodes as target
from .course import GREEN_AT, LINE_M, RED_AT, TRIGGER_M, YELLOW_AT
from .episodes import COMPARE_EVERY, LIGHT_CLOCK, Lanes

RESIDUALS = 3  # for each comparison: speed, position, and intrusion past the wall
WALL_WEIGHT = 3.0  # 1/s
TYPICAL_SPEED = 10.0  # m/s: comparisons by position count in proportion to the ground that they cover
TYPICAL_PERSISTENCE = 0.92  # of a speed error from one comparison to the next; it keeps discounted losses in scale
OUTLIER_ERROR = 1.0  # (m/s)^2: an episode's mean square error counts by its root beyond this

# The rows of a machine's `world`.
POSITION, SQUARED_ERROR, LAST_ERROR, SCRATCH = range(4)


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
    world: np.ndarray  # [4, LANES]
    clocks: np.ndarray  # [light slots, LANES]: steps since each light's trigger, or -1


def code_of(program: Program) -> Code:
    return Code(program.address, program.code, program.constants, program.first_constant_row, program.rows)


def lanes_for(program: Program, lanes: Lanes) -> Lanes:
    """The lanes without the events that a program cannot see, which saves perceiving them."""
    rows = {"turns": seen.TURN_DISTANCE, "lights": seen.LIGHT_DISTANCE}
    unseen = [name for name, row in rows.items() if not np.isin((row, row + 1), program.code[:, 2:]).any()]
    return lanes._replace(**{name: getattr(lanes, name)[:, :0].copy() for name in unseen})


@kernel
def new_machine(code: Code, spare_rows: int, light_slots: int) -> Machine:
    rows = new_rows(code.rows + spare_rows)
    for k in range(len(code.constants)):
        fill(rows, code.first_constant_row + k, code.constants[k])
    return Machine(code.address, code.first_constant_row, rows, new_rows(4), new_rows(light_slots))


@in_place
def _place(machine: Machine, lanes: Lanes, block: int) -> None:
    """Put each vehicle at the start of its episode, knowing only the limit. The agents keep their memory."""
    fill(machine.world, POSITION, 0)
    for row in range(len(seen.COLUMNS)):
        fill(machine.rows, row, np.nan)
    for lane in each_lane():
        machine.rows[seen.SPEED, lane] = lanes.start_speed[block, lane]
        machine.rows[seen.SPEED_LIMIT, lane] = lanes.limits[block, 0, 1, lane]
    for slot in range(lanes.lights.shape[1]):
        for lane in each_lane():
            machine.clocks[slot, lane] = lanes.lights[block, slot, LIGHT_CLOCK, lane]


@scalar
def _see_limit(rows: np.ndarray, world: np.ndarray, limit: np.ndarray) -> None:
    for lane in each_lane():
        start, speed, earlier = limit[0, lane], limit[1, lane], rows[seen.SPEED_LIMIT, lane]
        rows[seen.SPEED_LIMIT, lane] = speed if world[POSITION, lane] >= start else earlier


@scalar
def _sight(rows: np.ndarray, distance_row: int, lane: int, distance: float, value: float, first: bool) -> None:
    """Observe a turn or a light, whose other column follows its distance, over any further one."""
    further = F(np.nan) if first else rows[distance_row, lane]
    further_value = F(np.nan) if first else rows[distance_row + 1, lane]
    in_sight = (distance >= F(0)) & (distance <= F(seen.SIGHT_M))
    rows[distance_row, lane] = distance if in_sight else further
    rows[distance_row + 1, lane] = value if in_sight else further_value


@scalar
def _see_turn(rows: np.ndarray, world: np.ndarray, turn: np.ndarray, first: bool) -> None:
    for lane in each_lane():
        _sight(rows, seen.TURN_DISTANCE, lane, turn[0, lane] - world[POSITION, lane], turn[1, lane], first)


@scalar
def _see_light(rows: np.ndarray, world: np.ndarray, light: np.ndarray, clocks: np.ndarray, first: bool) -> None:
    for lane in each_lane():
        distance, clock = light[LINE_M, lane] - world[POSITION, lane], clocks[0, lane]
        clock += F((distance <= light[TRIGGER_M, lane]) | (clock >= F(0)))
        clocks[0, lane] = clock
        state = F(clock >= light[YELLOW_AT, lane]) + F(clock >= light[RED_AT, lane])  # as the states are numbered
        _sight(rows, seen.LIGHT_DISTANCE, lane, distance, state * F(clock < light[GREEN_AT, lane]), first)


@scalar
def _see_leader(rows: np.ndarray, world: np.ndarray, leader: np.ndarray) -> None:
    for lane in each_lane():
        rows[seen.LEAD_GAP, lane] = leader[0, lane] - world[POSITION, lane]
        rows[seen.LEAD_SPEED, lane] = leader[1, lane]


@scalar
def _move(rows: np.ndarray, world: np.ndarray) -> None:
    for lane in each_lane():
        speed, covered = advance(rows[seen.SPEED, lane], rows[FIRST_ACTION_ROW, lane])
        rows[seen.SPEED, lane] = speed
        world[POSITION, lane] += covered


@scalar
def _drive(machine: Machine, instructions: np.ndarray, lanes: Lanes, block: int, start: int, stop: int) -> None:
    """Perceive, decide and move, from step `start` to `stop`."""
    rows, world = rows_from(machine.rows, 0), rows_from(machine.world, 0)
    limits, turns, lights, leader, clocks = lanes.limits, lanes.turns, lanes.lights, lanes.leader, machine.clocks
    for step in range(start, stop):
        for slot in range(1, limits.shape[1]):
            _see_limit(rows, world, rows_at(limits, block, slot))
        for slot in range(turns.shape[1]):  # from the furthest, so that the nearest is written last
            _see_turn(rows, world, rows_at(turns, block, turns.shape[1] - 1 - slot), slot == 0)
        for slot in range(lights.shape[1]):
            nearer = lights.shape[1] - 1 - slot
            _see_light(rows, world, rows_at(lights, block, nearer), rows_from(clocks, nearer), slot == 0)
        if leader.shape[1]:
            _see_leader(rows, world, rows_at(leader, block, step))
        run(machine.address, instructions, rows)
        _move(rows, world)


@scalar
def _outside(value: float, low: float, high: float) -> float:
    return value - min(max(value, low), high)


@scalar
def _look_up(world: np.ndarray, profiles: np.ndarray, block: int) -> None:
    """The driver's speed at each agent's position."""
    last_metre = F(profiles.shape[2] - 2)
    for lane in each_lane():
        position = min(world[POSITION, lane], last_metre)
        metre = np.uint32(position)
        before, after = profiles[block, lane, metre], profiles[block, lane, metre + np.uint32(1)]
        world[SCRATCH, lane] = before + (after - before) * (position - F(metre))


@scalar
def _compare(rows: np.ndarray, world: np.ndarray, targets: np.ndarray, residuals: np.ndarray, discount: float) -> None:
    kept, gain = F(discount), F(1 / np.sqrt(1 - discount * (2 - discount) * TYPICAL_PERSISTENCE))
    for lane in each_lane():
        speed, position, profile_speed = rows[seen.SPEED, lane], world[POSITION, lane], world[SCRATCH, lane]
        by_position = targets[target.BY_POSITION, lane] > F(0)
        coverage = np.sqrt((speed + F(0.3)) * F(1 / TYPICAL_SPEED))
        unit, weight = (profile_speed, coverage) if by_position else (F(1), F(1))
        low, high = targets[target.SPEED_LOW, lane] * unit, targets[target.SPEED_HIGH, lane] * unit
        error, last_error = _outside(speed, low, high) * weight, world[LAST_ERROR, lane]
        world[LAST_ERROR, lane] = error
        error = (error - kept * last_error) * gain if by_position & (low == high) else error
        residuals[0, lane] = error * targets[target.SPEED_WEIGHT, lane]
        low, high = targets[target.POSITION_LOW, lane], targets[target.POSITION_HIGH, lane]
        residuals[1, lane] = _outside(position, low, high) * targets[target.POSITION_WEIGHT, lane]
        residuals[2, lane] = max(position - targets[target.WALL, lane], F(0)) * F(WALL_WEIGHT)
    add_products(world, SQUARED_ERROR, residuals, residuals)


@scalar
def add_products(sums: np.ndarray, row: int, a: np.ndarray, b: np.ndarray) -> None:
    """Add the products of one comparison's residuals to a row. Sums stay within lanes, so none is reordered."""
    for lane in each_lane():
        sums[row, lane] += a[0, lane] * b[0, lane] + a[1, lane] * b[1, lane] + a[2, lane] * b[2, lane]


@scalar
def damping(squared_error: float, comparisons: int) -> float:
    """How many times less an episode's further errors count, since one odd choice must not outweigh all the rest."""
    return np.sqrt(F(1) + squared_error * F(1 / (OUTLIER_ERROR * comparisons)))


@in_place
def _block_loss(world: np.ndarray, comparisons: int, share: float) -> float:
    world = rows_from(world, 0)
    for lane in each_lane():
        world[SCRATCH, lane] = damping(world[SQUARED_ERROR, lane], comparisons) - F(1)
    return 2 * OUTLIER_ERROR * comparisons * sum_of_row(world, SCRATCH) * share


@scalar
def residual_rows(lanes: Lanes) -> int:
    """How many rows a rollout fills: block by block, RESIDUALS for each comparison."""
    return lanes.targets.shape[0] * lanes.targets.shape[1] * RESIDUALS


@in_place
def rollout(machine: Machine, instructions: np.ndarray, lanes: Lanes, residuals: np.ndarray, bound: float) -> float:
    """Drive every episode, fill the rows of `residuals`, and return the loss in (m/s)^2.

    Once the loss is sure to pass `bound`, it gives up and returns infinity.
    """
    rows, world, comparisons = rows_from(machine.rows, 0), rows_from(machine.world, 0), lanes.targets.shape[1]
    loss = 0.0
    for block in range(len(lanes.targets)):
        for row in range(FIRST_MEMORY_ROW, machine.first_constant_row):
            fill(rows, row, 0)
        fill(world, SQUARED_ERROR, 0)
        fill(world, LAST_ERROR, 0)
        _place(machine, lanes, block)
        for at in range(comparisons):
            _drive(machine, instructions, lanes, block, at * COMPARE_EVERY, (at + 1) * COMPARE_EVERY)
            if lanes.profiles.shape[2]:
                _look_up(world, lanes.profiles, block)
            here = rows_from(residuals, (block * comparisons + at) * RESIDUALS)
            _compare(rows, world, rows_at(lanes.targets, block, at), here, lanes.discount)
            if at % 4 == 3 and bound < np.inf and loss + _block_loss(world, comparisons, lanes.share) > bound:
                return np.inf
        loss += _block_loss(world, comparisons, lanes.share)
    return loss if loss <= bound else np.inf


@kernel
def record(machine: Machine, instructions: np.ndarray, lanes: Lanes, until_m: float, steps: np.ndarray) -> int:
    """Drive the first lane with the memory that the machine has, until a position, and return the steps taken.

    Each row of `steps` gets the interpreter's input and action rows, as the agent decided, then the position.
    """
    _place(machine, lanes, 0)
    for step in range(len(steps)):
        speed, position = machine.rows[seen.SPEED, 0], machine.world[POSITION, 0]
        if position >= until_m:
            return step
        _drive(machine, instructions, lanes, 0, step, step + 1)
        for row in range(FIRST_MEMORY_ROW):
            steps[step, row] = machine.rows[row, 0]
        steps[step, seen.SPEED], steps[step, FIRST_MEMORY_ROW] = speed, position
    return len(steps)


@kernel
def _score(code: Code, lanes: Lanes, residuals: np.ndarray) -> float:
    return rollout(new_machine(code, 0, lanes.lights.shape[1]), code.instructions, lanes, residuals, np.inf)


def score(program: Program, lanes: Lanes) -> tuple[float, np.ndarray]:
    """The loss, and the residuals [episodes and spare lanes, RESIDUALS * comparisons]."""
    blocks, comparisons = lanes.targets.shape[:2]
    residuals = np.zeros((blocks * comparisons * RESIDUALS, LANES), np.float32)
    loss = _score(code_of(program), lanes, residuals)
    return loss, residuals.reshape(blocks, -1, LANES).transpose(0, 2, 1).reshape(blocks * LANES, -1)
