"""The closed-loop kernel beside Operon, on the same programs and episodes, on one core.

    uv run --group benchmarks python benchmarks/kernel.py

Both drive car-following episodes: sensors, the program, dynamics, and the error against a log. Their final positions
must agree. Operon has no closed loop, so it is called once a step for all episodes, with numpy around it.
"""

import re
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyoperon
from safsim.entities.motion import BRAKE_LIMIT, THROTTLE_LIMIT
from safsim.entities.programs.assembler import assemble
from safsim.entities.programs.expression import Expression, size_of
from safsim.entities.programs.interpreter import LANES, assembly
from safsim.learner.closed_loop.course import drives_from
from safsim.learner.closed_loop.episodes import COMPARE_EVERY, Lanes, logged_episode, pack
from safsim.learner.closed_loop.rollout import POSITION, RESIDUALS, code_of, new_machine, rollout
from safsim.learner.logs.track import Track
from safsim.protocol.observation import STEP_S

PROGRAMS = 40
FUNCTIONS_EACH = 20
STEPS = 400
OPEN_LOOP_ROWS = 25_600
SENSORS = ("speed", "lead_gap", "lead_speed", "closing_speed")
# pyoperon 0.6 has these two names the wrong way round; the check of the final positions would show a change.
FUNCTIONS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "min": "Fmax", "max": "Fmin"}


def random_program(random: np.random.Generator, functions: int) -> Expression:
    if functions == 0:
        return str(random.choice(SENSORS)) if random.random() < 0.7 else float(np.float32(random.normal()))
    left = int(random.integers(functions))
    operands = random_program(random, left), random_program(random, functions - 1 - left)
    return (str(random.choice(list(FUNCTIONS))), *operands)


def made_up_episodes(random: np.random.Generator, count: int) -> Lanes:
    t = np.arange(STEPS + 1) * STEP_S
    tracks = []
    for _ in range(count):
        speed = random.uniform(8, 20) + 4 * np.sin(t / random.uniform(2, 6))
        tracks.append(Track("made up", "", {"t": t, "speed": speed, "lead_gap": 5 + speed, "lead_speed": speed}))
    return pack([logged_episode(drive, 0, STEPS + 1) for drive in drives_from(tracks)])


def safsim_runner(program: Expression, lanes: Lanes) -> tuple[Callable[[], np.ndarray], int]:
    """What drives the episodes, and how many of the program's functions it runs: it computes none twice."""
    assembled = assemble(
        {"commanded_acceleration": program, "haste": 0.0, "gap_spread": 0.0}, ("commanded_acceleration",)
    )
    machine = new_machine(code_of(assembled), 0, 0)
    residuals = np.zeros((len(lanes.targets), RESIDUALS * lanes.targets.shape[1], LANES), np.float32)

    def drive() -> np.ndarray:
        rollout(machine, assembled.code, lanes, residuals, np.inf)
        return machine.world[POSITION].copy()

    return drive, len(assembled.code)


def operon_tree(program: Expression, dataset: pyoperon.Dataset) -> pyoperon.Tree:
    def postfix(node: Expression) -> list[pyoperon.Node]:
        if isinstance(node, tuple):
            return [*postfix(node[2]), *postfix(node[1]), pyoperon.Node(getattr(pyoperon.NodeType, FUNCTIONS[node[0]]))]
        if isinstance(node, str):
            variable = pyoperon.Node.Variable(1.0)
            variable.HashValue = next(each.Hash for each in dataset.Variables if each.Index == SENSORS.index(node))
            return [variable]
        return [pyoperon.Node.Constant(node)]

    return pyoperon.Tree(postfix(program)).UpdateNodes()


def operon_runner(program: Expression, lanes: Lanes) -> Callable[[], np.ndarray]:
    leader = np.ascontiguousarray(lanes.leader.transpose(1, 2, 0, 3).reshape(STEPS, 2, -1))
    columns = np.zeros((leader.shape[2], len(SENSORS)), np.float32, order="F")
    dataset = pyoperon.Dataset(columns)  # a view, so nothing is copied at each step
    evaluate = partial(pyoperon.Evaluate, pyoperon.DispatchTable(), operon_tree(program, dataset), dataset)
    rows, (speed, gap, lead_speed, closing) = pyoperon.Range(0, len(columns)), columns.T
    dt = np.float32(STEP_S)

    def drive() -> np.ndarray:
        speed[:] = lanes.start_speed.ravel()
        position, error = np.zeros_like(speed), np.zeros_like(speed)
        own = speed.copy()
        for step, (rear, leader_speed) in enumerate(leader):
            np.minimum(own, 100, out=speed)
            np.minimum(np.maximum(rear - position, 0.1), 200, out=gap)
            lead_speed[:] = leader_speed
            np.subtract(speed, lead_speed, out=closing)
            new = np.maximum(own + np.minimum(np.maximum(evaluate(rows), BRAKE_LIMIT), THROTTLE_LIMIT) * dt, 0)
            position += (own + new) * (dt / 2)
            own = new
            if step % COMPARE_EVERY == 0:
                error += np.square(own - leader_speed)
        return position[-LANES:]

    return drive


def operon_open_loop(program: Expression) -> Callable[[], object]:
    columns = np.asfortranarray(np.random.default_rng(0).uniform(1, 20, (OPEN_LOOP_ROWS, len(SENSORS))), np.float32)
    dataset = pyoperon.Dataset(columns)
    arguments = pyoperon.DispatchTable(), operon_tree(program, dataset), dataset, pyoperon.Range(0, OPEN_LOOP_ROWS)
    return lambda _kept_alive=columns: pyoperon.Evaluate(*arguments)


def best_seconds(*works: Callable[[], object]) -> np.ndarray:
    """Each one's best of five, taken in turns so that all meet the same machine."""
    seconds = np.zeros((5, len(works)))
    for attempt, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        works[which]()
        seconds[attempt, which] = time.perf_counter() - start
    return seconds.min(axis=0)


def main() -> None:
    random = np.random.default_rng(0)
    programs = [random_program(random, FUNCTIONS_EACH) for _ in range(PROGRAMS)]
    nodes = sum(map(size_of, programs))
    print(f"{PROGRAMS} random programs of {nodes // PROGRAMS} nodes, {STEPS} steps; program nodes a second on one core")
    for episodes in (LANES, 10 * LANES):
        lanes = made_up_episodes(random, episodes)
        seconds, agreed, instructions = np.zeros(3), [], 0
        for program in programs:
            (ours, count), theirs = safsim_runner(program, lanes), operon_runner(program, lanes)
            agreed.append(np.isclose(ours(), theirs(), rtol=1e-3, atol=0.01).mean())
            seconds += best_seconds(ours, theirs, operon_open_loop(program))
            instructions += count
        assert np.mean(agreed) > 0.95, f"the two drove differently: {np.mean(agreed):.0%} of episodes agree"
        ours, stepped, batched = nodes * np.array([episodes * STEPS, episodes * STEPS, OPEN_LOOP_ROWS]) / seconds
        print(
            f"{episodes} episodes ({np.mean(agreed):.1%} end alike; {instructions / PROGRAMS:.1f} instructions a step)"
        )
        print(f"  safsim, closed loop            {ours:.2e}")
        print(f"  Operon, stepped in closed loop {stepped:.2e}   safsim is {ours / stepped:.1f} times that")
        print(f"  Operon, batched, open loop     {batched:.2e}   safsim is {ours / batched:.2f} times that")
    vectors = re.findall(r"\bv(?:add|sub|mul|div|min|max|sqrt)ps\b.*%([xyz]mm)", assembly())
    print(
        "Packed float instructions in the interpreter's assembly:", {name: vectors.count(name) for name in set(vectors)}
    )


if __name__ == "__main__":
    main()
