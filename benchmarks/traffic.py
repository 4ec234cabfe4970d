"""Vehicle updates a second in `city`, beside libsumo on a grid of the same size.

An exercise runs as users run it: in lockstep, each role in its own process, with a subscriber that decodes every
state. libsumo runs in one process with its default driver, and has each vehicle's position, heading and speed read
out. Both are timed once the traffic has had as long to settle.
"""

import functools
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from harness import Missing, Row, command, growth, isolated, peer, two_cores
from inputs.maps import sumo_city
from safsim.entities.traffic import Exercise
from safsim.federate import ENTITIES, Federate
from safsim.federate.launcher import run_exercise
from safsim.protocol.observation import STEP_S
from safsim.scenarios import load_scenario

SETTLING_STEPS = 200
TIMED_STEPS = {100: 3000, 10_000: 600}  # by the number of vehicles; libsumo runs a tenth as many
LEARNED = ("stand-in-careful", "stand-in-average", "stand-in-hasty")
LEAST_RATIO = 25  # at the larger size, and half of it with learned agents


class Subscriber(Federate):
    subscribes = (ENTITIES,)
    updates, speeds, began, ended = 0, 0.0, 0.0, 0.0

    def step(self) -> None:
        speeds = self.objects(ENTITIES)["speed"]
        if self.now <= SETTLING_STEPS:
            self.began = time.perf_counter()
        else:
            self.updates += len(speeds)
            self.speeds += float(speeds.sum())
            self.ended = time.perf_counter()


def in_exercise(vehicles: int, agents: Sequence[str]) -> tuple[float, float]:
    """Updates a second, and the mean speed."""
    duration = (SETTLING_STEPS + TIMED_STEPS[vehicles]) * STEP_S
    scenario, joined = load_scenario("city", vehicles=vehicles, agents=agents, duration=duration), []
    with ThreadPoolExecutor(1) as thread:

        def join(address: str) -> None:
            joined.append(thread.submit(isolated, subscribe, address))

        run_exercise(scenario, lockstep=True, expect=["subscriber"], on_address=join)
    return joined[0].result()


def subscribe(address: str) -> tuple[float, float]:
    subscriber = Subscriber(str(address), "subscriber")
    subscriber.run()
    return subscriber.updates / (subscriber.ended - subscriber.began), subscriber.speeds / subscriber.updates


def in_python(vehicles: int) -> float:
    exercise, updates = Exercise(load_scenario("city", vehicles=vehicles)), 0
    for _ in range(SETTLING_STEPS):
        exercise.step()
    began = time.perf_counter()
    for _ in range(TIMED_STEPS[vehicles]):
        exercise.step()
        updates += len(exercise.states)
    return updates / (time.perf_counter() - began)


def in_libsumo(vehicles: int) -> tuple[float, float]:
    import libsumo

    read = libsumo.vehicle
    libsumo.start([*sumo_city(load_scenario("city", vehicles=vehicles)), "--no-warnings"])
    for _ in range(SETTLING_STEPS):
        libsumo.simulationStep()
    updates, speeds, began = 0, 0.0, time.perf_counter()
    for _ in range(TIMED_STEPS[vehicles] // 10):
        libsumo.simulationStep()
        states = [(read.getPosition(name), read.getAngle(name), read.getSpeed(name)) for name in read.getIDList()]
        updates += len(states)
        speeds += sum(state[2] for state in states)
    seconds = time.perf_counter() - began
    libsumo.close()
    return updates / seconds, speeds / updates


def beside_libsumo() -> Iterator[Row]:
    for vehicles in TIMED_STEPS:
        theirs, size, against = peer(isolated, in_libsumo, vehicles), f"{vehicles:,} vehicles", ""
        if not isinstance(theirs, Missing):
            theirs, against = theirs[0], f", against {theirs[1]:.1f}"
        yield Row("a fleet, on one thread", "Python", size, in_python(vehicles), "updates/s", "libsumo", theirs)
        for name, agents, least in (("doctrine", (), LEAST_RATIO), ("learned agents", LEARNED, LEAST_RATIO / 2)):
            ours, speed = in_exercise(vehicles, agents)
            figures = ours, "updates/s", "libsumo", theirs
            least, note = least if vehicles == max(TIMED_STEPS) else None, f"mean speed {speed:.1f} m/s{against}"
            yield Row(f"an exercise, {name}", "Python", size, *figures, least_ratio=least, note=note)


def scaling() -> Iterator[Row]:
    city = functools.partial(command, "run", "city", "--lockstep", "--json", "--duration", 20, "--vehicles")
    small, large = city(10_000), city(100_000)
    yield from growth("run --lockstep", "100,000 vehicles for 20 s", small, large)
    rates = [(run := json.loads(each.output))["vehicle_steps"] / run["stepping_seconds"] for each in (large, small)]
    yield Row("run --lockstep", "command", "100,000 vehicles", rates[0], "updates/s", "with 10,000", rates[1])

    def stepping_s() -> float:
        return json.loads(city(50_000).output)["stepping_seconds"]

    yield two_cores("run --lockstep", "command", "50,000 vehicles, stepping", stepping_s, repeats=3)


CASES = (beside_libsumo, scaling)
