"""The federation with nothing to simulate, beside HELICS. Every federate, and the RTI or broker, has its own process.

One publisher changes every entity in every step, and one subscriber reads each. HELICS runs on its ZeroMQ core, with a
publication for each entity, as its users write it; and again with all entities packed by hand into one.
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


def timing(latencies_s: list[float], read_at: list[float]) -> Timing:
    steps = len(read_at) - 1 - WARM_STEPS
    return Timing(steps / (read_at[-1] - read_at[WARM_STEPS]), np.array(latencies_s[WARM_STEPS:]))


def stamped(states: np.ndarray, step: int) -> np.ndarray:
    """The clock is the machine's, so another process can tell how long a state took."""
    states["x"], states["y"] = step, time.monotonic()
    return states


class Member(Federate):
    def __init__(self, address: str, number: int, publishes: int, reads: int) -> None:
        super().__init__(address, f"member-{number}")
        self.publishes, self.subscribes = (ENTITIES,) * bool(publishes), (ENTITIES,) * bool(reads)
        self._states, self._reads = np.zeros(publishes, ENTITIES.dtype), reads
        self.latencies_s: list[float] = []
        self.read_at: list[float] = []

    def step(self) -> None:
        if self._reads and self.now:
            states = self.objects(ENTITIES)
            assert states["x"].sum() == (self.now - 1) * self._reads
            self.read_at.append(time.monotonic())
            self.latencies_s.append(self.read_at[-1] - states["y"][0])
        if self.publishes:
            self.publish(ENTITIES, stamped(self._states, self.now))


def safsim_member(results: SimpleQueue, address: str, number: int, publishes: int, reads: int) -> None:
    member = Member(address, number, publishes, reads)
    member.run()
    if number == 0:
        results.put(timing(member.latencies_s, member.read_at))


def helics_member(results: SimpleQueue, number: int, steps: int, entities: int, values: int, peers: list[int]) -> None:
    """It publishes its entities as so many values, and reads those of its peers."""
    import helics

    settings = helics.helicsCreateFederateInfo()
    settings.core_type, settings.core_init = "zmq", "--federates=1 --local_interface=127.0.0.1"
    helics.helicsFederateInfoSetTimeProperty(settings, helics.HELICS_PROPERTY_TIME_PERIOD, 1.0)
    helics.helicsFederateInfoSetFlagOption(settings, helics.HELICS_FLAG_UNINTERRUPTIBLE, True)
    federate = helics.helicsCreateValueFederate(f"member-{number}", settings)
    outputs = [federate.register_global_publication(f"{number}/{n}", "raw") for n in range(values if entities else 0)]
    inputs = [federate.register_subscription(f"{peer}/{n}") for peer in peers for n in range(values)]
    states, latencies_s, read_at = np.zeros(entities, ENTITIES.dtype), [], []
    federate.enter_executing_mode()
    for step in range(steps + 1):
        if inputs and step:
            heard = np.frombuffer(b"".join(map(helics.helicsInputGetBytes, inputs)), ENTITIES.dtype)
            assert heard["x"].min() >= step - 1
            read_at.append(time.monotonic())
            latencies_s.append(read_at[-1] - heard["y"][0])
        packed, size = stamped(states, step).tobytes(), states.nbytes // values
        for index, output in enumerate(outputs):
            helics.helicsPublicationPublishBytes(output, packed[index * size : (index + 1) * size])
        helics.helicsFederateRequestTime(federate, step + 1)
    federate.disconnect()
    if number == 0:
        results.put(timing(latencies_s, read_at))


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


def in_safsim(steps: int, members: list[tuple[int, int]]) -> Timing:
    """Each member publishes so many entities, and reads so many."""
    rti = Rti(lockstep=True, last_step=steps, expect=[f"member-{number}" for number in range(len(members))])
    return together([(safsim_member, rti.address, number, *each) for number, each in enumerate(members)], rti.run)


def in_helics(steps: int, values: int, members: list[tuple[int, list[int]]]) -> Timing:
    jobs = [(helics_member, number, steps, count, values, peers) for number, (count, peers) in enumerate(members)]
    return together([(helics_broker, len(members)), *jobs])


def medians(trials: dict[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """The systems take turns, so that a change in the machine's load falls on all of them."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(REPEATS)]
    return {name: sorted((each[name] for each in rounds), key=lambda run: run[0])[REPEATS // 2] for name in trials}


def one_to_one(entities: int, steps: int, helics_steps: int) -> dict[str, Timing]:
    pair = [(0, [1]), (entities, [])]
    trials = {"safsim": lambda: in_safsim(steps, [(0, entities), (entities, 0)])}
    if helics_steps:
        trials["HELICS"] = lambda: in_helics(helics_steps, entities, pair)
    if 1 < entities <= 10_000:
        trials["HELICS, packed"] = lambda: in_helics(steps // 2, 1, pair)
    return medians(trials)


def all_to_all(count: int) -> tuple[Timing, Timing]:
    everyone = [(ENTITIES_EACH, [peer for peer in range(count) if peer != number]) for number in range(count)]
    ours = in_safsim(SCALING_STEPS, [(ENTITIES_EACH, ENTITIES_EACH * (count - 1))] * count)
    return ours, in_helics(max(SCALING_STEPS // count**2 * 2, 3 * WARM_STEPS), ENTITIES_EACH, everyone)


def main() -> None:
    print(
        f"Lockstep, one to one, the median of {REPEATS} runs. Latency is in ms, at the 50th, 95th and 99th percentile"
    )
    print(f"{'entities':>9} {'':15} {'steps/s':>8} {'updates/s':>10} {'safsim is':>10}  latency")
    best: dict[str, float] = {}
    for entities, *steps in CASES:
        timings = one_to_one(entities, *steps)
        for name, (rate, latencies_s) in timings.items():
            best[name] = max(best.get(name, 0.0), rate * entities)
            latency = " ".join(f"{1000 * each:.2f}" for each in np.percentile(latencies_s, [50, 95, 99]))
            ratio = timings["safsim"].steps_a_second / rate
            print(f"{entities:>9,} {name:15} {rate:>8,.0f} {rate * entities:>10.2g} {ratio:>9.1f}x  {latency}")
    for name in list(best)[1:]:
        print(
            f"At the best size of each, safsim carries {best['safsim'] / best[name]:,.1f} times the updates of {name}"
        )

    print(f"\nEveryone publishes {ENTITIES_EACH} entities and reads all others, in steps/s")
    print(f"{'federates':>9} {'safsim':>8} {'HELICS':>8}")
    for count in FEDERATES:
        ours, theirs = (each.steps_a_second for each in all_to_all(count))
        print(f"{count:>9} {ours:>8,.0f} {theirs:>8,.1f} {ours / theirs:>7.0f}x")


if __name__ == "__main__":
    main()
