"""The federation with nothing to simulate, beside HELICS. Every federate, and the RTI or broker, has its own process.

Each federate changes all of its entities in every step, and reads everybody else's, so none can run ahead. HELICS runs
on its ZeroMQ core, with a publication for each entity, as its users write it; and again with all packed into one.
Run it with `uv run --group benchmarks python benchmarks/federation.py`.
"""

import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from safsim.federate import ENTITIES, Federate, Rti

CASES = ((1, 4000, 4000), (100, 4000, 400), (1000, 4000, 40), (10_000, 1000, 0), (100_000, 150, 0))  # entities, steps
FEDERATES = (2, 4, 8, 16)
ENTITIES_EACH, SCALING_STEPS = 100, 300
REPEATS = 3
WARM_STEPS = 5

_spawn = multiprocessing.get_context("spawn")


class Timing(NamedTuple):
    steps_a_second: float
    latencies_s: np.ndarray  # from publishing to reading


class Stopwatch:
    def __init__(self) -> None:
        self._read_at: list[float] = []
        self._latencies_s: list[float] = []

    def read(self, states: np.ndarray, step: int, count: int) -> None:
        assert len(states) == count and states["x"].sum() == (step - 1) * count
        self._read_at.append(time.monotonic())
        self._latencies_s.append(self._read_at[-1] - states["y"][0])

    def timing(self) -> Timing:
        read_at = self._read_at[WARM_STEPS:]
        return Timing((len(read_at) - 1) / (read_at[-1] - read_at[0]), np.array(self._latencies_s[WARM_STEPS:]))


def stamped(states: np.ndarray, step: int) -> np.ndarray:
    """The clock is the machine's, so another process can tell how long a state took."""
    states["x"], states["y"] = step, time.monotonic()
    return states


class Member(Federate):
    publishes = subscribes = (ENTITIES,)

    def __init__(self, address: str, number: int, federates: int, entities: int) -> None:
        super().__init__(address, f"member-{number}")
        self._states, self._others = np.zeros(entities, ENTITIES.dtype), (federates - 1) * entities
        self.stopwatch = Stopwatch()

    def step(self) -> None:
        if self.now:
            self.stopwatch.read(self.objects(ENTITIES), self.now, self._others)
        self.publish(ENTITIES, stamped(self._states, self.now))


def safsim_member(results: SimpleQueue, address: str, number: int, federates: int, entities: int) -> None:
    member = Member(address, number, federates, entities)
    member.run()
    if number == 0:
        results.put(member.stopwatch.timing())


def helics_member(results: SimpleQueue, number: int, federates: int, entities: int, steps: int, values: int) -> None:
    """It publishes its entities as so many values."""
    import helics

    settings = helics.helicsCreateFederateInfo()
    settings.core_type, settings.core_init = "zmq", "--federates=1 --local_interface=127.0.0.1"
    helics.helicsFederateInfoSetTimeProperty(settings, helics.HELICS_PROPERTY_TIME_PERIOD, 1.0)
    helics.helicsFederateInfoSetFlagOption(settings, helics.HELICS_FLAG_UNINTERRUPTIBLE, True)
    federate = helics.helicsCreateValueFederate(f"member-{number}", settings)
    outputs = [federate.register_global_publication(f"{number}/{n}", "raw") for n in range(values)]
    peers = [peer for peer in range(federates) if peer != number]
    inputs = [federate.register_subscription(f"{peer}/{n}") for peer in peers for n in range(values)]
    states, stopwatch = np.zeros(entities, ENTITIES.dtype), Stopwatch()
    federate.enter_executing_mode()
    for step in range(steps + 1):
        if step:
            heard = np.frombuffer(b"".join(map(helics.helicsInputGetBytes, inputs)), ENTITIES.dtype)
            stopwatch.read(heard, step, len(peers) * entities)
        packed, size = stamped(states, step).tobytes(), states.nbytes // values
        for index, output in enumerate(outputs):
            helics.helicsPublicationPublishBytes(output, packed[index * size : (index + 1) * size])
        helics.helicsFederateRequestTime(federate, step + 1)
    federate.disconnect()
    if number == 0:
        results.put(stopwatch.timing())


def helics_broker(results: SimpleQueue, federates: int) -> None:
    import helics

    broker = helics.helicsCreateBroker("zmq", "", f"--federates={federates} --local_interface=127.0.0.1")
    helics.helicsBrokerWaitForDisconnect(broker, -1)


def together(jobs: list[tuple[Any, ...]], meanwhile: Callable[[], object] = lambda: None) -> Timing:
    results = _spawn.SimpleQueue()
    processes = [_spawn.Process(target=target, args=(results, *arguments)) for target, *arguments in jobs]
    for process in processes:
        process.start()
    meanwhile()
    result = results.get()
    for process in processes:
        process.join()
        assert process.exitcode == 0
    return result


def in_safsim(federates: int, entities: int, steps: int) -> Timing:
    rti = Rti(lockstep=True, last_step=steps, expect=[f"member-{number}" for number in range(federates)])
    return together([(safsim_member, rti.address, number, federates, entities) for number in range(federates)], rti.run)


def in_helics(federates: int, entities: int, steps: int, values: int) -> Timing:
    members = [(helics_member, number, federates, entities, steps, values) for number in range(federates)]
    return together([(helics_broker, federates), *members])


def medians(trials: dict[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """The systems take turns, so that a change in the machine's load falls on all of them."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(REPEATS)]
    return {name: sorted((each[name] for each in rounds), key=lambda run: run[0])[REPEATS // 2] for name in trials}


def two_federates(entities: int, steps: int, helics_steps: int) -> dict[str, Timing]:
    trials = {"safsim": lambda: in_safsim(2, entities, steps)}
    if helics_steps:
        trials["HELICS"] = lambda: in_helics(2, entities, helics_steps, entities)
    if 1 < entities <= 10_000:
        trials["HELICS, packed"] = lambda: in_helics(2, entities, steps // 2, 1)
    return medians(trials)


def many_federates(count: int) -> tuple[Timing, Timing]:
    helics_steps = max(2 * SCALING_STEPS // count**2, 3 * WARM_STEPS)
    return in_safsim(count, ENTITIES_EACH, SCALING_STEPS), in_helics(count, ENTITIES_EACH, helics_steps, ENTITIES_EACH)


def main() -> None:
    print(f"Two federates in lockstep, the median of {REPEATS} runs. Latency in ms: 50th, 95th and 99th percentile")
    print(f"{'each has':>9} {'':15} {'steps/s':>8} {'updates/s':>10} {'safsim is':>10}  latency")
    best: dict[str, float] = {}
    for entities, *steps in CASES:
        timings = two_federates(entities, *steps)
        for name, (rate, latencies_s) in timings.items():
            best[name] = max(best.get(name, 0.0), 2 * rate * entities)
            latency = " ".join(f"{1000 * each:.2f}" for each in np.percentile(latencies_s, [50, 95, 99]))
            ratio = timings["safsim"].steps_a_second / rate
            print(f"{entities:>9,} {name:15} {rate:>8,.0f} {2 * rate * entities:>10.2g} {ratio:>9.1f}x  {latency}")
    for name in list(best)[1:]:
        print(
            f"At the best size of each, safsim carries {best['safsim'] / best[name]:,.1f} times the updates of {name}"
        )

    print(f"\nEveryone publishes {ENTITIES_EACH} entities and reads all others, in steps/s")
    print(f"{'federates':>9} {'safsim':>8} {'HELICS':>8}")
    for count in FEDERATES:
        ours, theirs = (each.steps_a_second for each in many_federates(count))
        print(f"{count:>9} {ours:>8,.0f} {theirs:>8,.1f} {ours / theirs:>7.0f}x")


if __name__ == "__main__":
    main()
