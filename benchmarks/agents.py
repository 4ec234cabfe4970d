"""Running and scoring agents, learning the models that are not evolved, and studies. The drivers are simulated."""

import functools
import timeit
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from harness import Row, command, timed, two_cores
from inputs.drivers import city_log
from safsim import scenarios
from safsim.entities import Agent, doctrine_agent, load_agent
from safsim.learner import evaluate, learn
from safsim.learner.report.agent import agent_page

EVOLVED = Path(scenarios.__file__).parent / "bundled" / "stand-in-average.json"
KILOMETRES = (3, 15)
STEP_US = 10.0  # the target, beyond an empty call
STUDY_EFFORT = 0.2
STUDY_KILOMETRES = 3


@functools.cache
def drive(kilometres: int) -> tuple[Path, str, tuple[str, float]]:
    """A log, its size, and as a baseline the least that any command takes with it."""
    log = city_log(f"{kilometres}.csv", kilometres, seed=kilometres)
    return log, f"{kilometres} km in town", ("convert", command("convert", log, f"tidy-{log}").seconds)


def observations_in(log: Path) -> list[dict]:
    rows = pl.read_csv(log, infer_schema_length=None).drop("driver", "run", "t", "x", "y").to_dicts()
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def call_us(step: object, observations: list[dict]) -> float:
    loop = "for observation in observations: step(observation, 0.1)"
    seconds = timeit.repeat(loop, number=1, repeat=7, globals={"step": step, "observations": observations})
    return 1e6 * min(seconds) / len(observations)


def agent_step() -> Iterator[Row]:
    log = drive(KILOMETRES[0])[0]
    observations = observations_in(log)
    empty_us = call_us(lambda observation, dt: None, observations)
    agents: dict[str, Agent] = {"doctrine": doctrine_agent(), "evolved": load_agent(EVOLVED)}
    agents["networks"] = learn(log, model="nn")
    for name, agent in agents.items():
        beyond_us, beside = call_us(agent.step, observations) - empty_us, f"beyond an empty call's {empty_us:.2f}"
        yield Row("agent.step", "Python", name, beyond_us, "µs", beside, most=STEP_US)


def learning() -> Iterator[Row]:
    for model in ("idm", "nn"):
        learn(drive(KILOMETRES[0])[0], model=model)  # so that no compiling is timed
        for log, size, baseline in map(drive, KILOMETRES):
            ours = command("learn", log, "--model", model, "--out", "agent.json", "--overwrite")
            yield Row(f"learn {model}", "command", size, ours.seconds, "s", *baseline, note=ours.memory)
            in_python_s = timed(functools.partial(learn, log, model=model))[0]
            yield Row(f"learn {model}", "Python", size, in_python_s, "s", "the command", ours.seconds)


def evaluation() -> Iterator[Row]:
    agent = load_agent(EVOLVED)
    agent_page("", agent, evaluate(agent, drive(KILOMETRES[0])[0]), EVOLVED)  # so that no compiling is timed
    for log, size, baseline in map(drive, (KILOMETRES[0], 10 * KILOMETRES[1])):
        ours = command("evaluate", EVOLVED, log, "--trace", "trace.csv", "--overwrite")
        yield Row("evaluate --trace", "command", size, ours.seconds, "s", *baseline, note=ours.memory)
        (seconds, fit), observations = timed(evaluate, agent, log), observations_in(log)
        loop_s = timed(list, map(agent.step, observations))[0]
        yield Row("evaluate", "Python", size, seconds, "s", "agent.step for each row", loop_s)
        page_s = timed(agent_page, "", agent, fit, EVOLVED)[0]
        yield Row("an agent's report", "Python", size, page_s, "s", "evaluate", seconds)


def study_s(drivers: int) -> float:
    for seed in range(drivers):
        (folder := Path(f"study-{drivers}", f"simulated-{seed}")).mkdir(parents=True, exist_ok=True)
        for road_seed, part in enumerate(("training", "validation")):
            city_log(folder / f"{part}.csv", STUDY_KILOMETRES, seed, road_seed)
    options = "--out", f"results-{drivers}", "--effort", STUDY_EFFORT, "--overwrite"
    return command("study", folder.parent, *options).seconds


def study() -> Iterator[Row]:
    log = city_log("one.csv", STUDY_KILOMETRES)
    learn(log, effort=0.01)  # so that no compiling is timed
    one_s = command("learn", log, "--out", "one.json", "--effort", STUDY_EFFORT).seconds
    sizes = {drivers: f"{drivers} × {STUDY_KILOMETRES} km, effort {STUDY_EFFORT}" for drivers in (1, 3)}
    yield Row("study", "command", sizes[1], study_s(1), "s", "learn for each driver", one_s)
    yield (both := two_cores("study", "command", sizes[3], functools.partial(study_s, 3)))
    yield Row("study", "command", sizes[3], both.ours, "s", "learn for each driver", 3 * one_s)


CASES = (agent_step, learning, evaluation, study)
