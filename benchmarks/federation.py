"""The federation with nothing to simulate, beside HELICS. Every federate, and the RTI or broker, has its own process.

Each federate changes all of its entities in every step, and reads everybody else's, so none can run ahead. HELICS runs
on its ZeroMQ core, with a publication for each entity, as its users write it; and again with all packed into one.
"""

import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from harness import SPAWN, Missing, Row, peer
from safsim.federate import ENTITIES, Federate, Rti

WARM_STEPS = 5
HELICS_PORT = 23440  # not its usual one, which may be that of a broker that is running here
HELICS_OPTIONS = "--local_interface=127.0.0.1 --log_level=error"


class Timing(NamedTuple):
    steps_a_second: float
    latency: str  # from publishing to reading: the median, and the 99th percentile


class Stopwatch:
    def __init__(self) -> None:
        self._read_at: list[float] = []
        self._latencies_s: list[float] = []

    def read(self, states: np.ndarray, step: int, count: int) -> None:
        assert len(states) == count and states["x"].sum() == (step - 1) * count
        self._read_at.append(time.monotonic())
        self._latencies_s.append(self._read_at[-1] - states["y"][0])

    def timing(self) -> Timing:
        """The median pace of five stretches of the run, which a moment's load on the machine does not change."""
        parts = np.array_split(np.diff(self._read_at[WARM_STEPS:]), 5)
        median_ms, slow_ms = 1000 * np.percentile(self._latencies_s[WARM_STEPS:], [50, 99])
        return Timing(1 / np.median([part.mean() for part in parts]), f"{median_ms:.3g} and {slow_ms:.3g} ms")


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
    settings.core_type, settings.core_init = "zmq", f"--federates=1 --broker_port={HELICS_PORT} {HELICS_OPTIONS}"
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

    broker = helics.helicsCreateBroker("zmq", "", f"--federates={federates} --port={HELICS_PORT} {HELICS_OPTIONS}")
    helics.helicsBrokerWaitForDisconnect(broker, -1)


def together(jobs: list[tuple[Any, ...]], meanwhile: Callable[[], object] = lambda: None) -> Timing:
    results = SPAWN.SimpleQueue()
    processes = [SPAWN.Process(target=target, args=(results, *arguments)) for target, *arguments in jobs]
    for process in processes:
        process.start()
    meanwhile()
    while processes := [process for process in processes if process.exitcode != 0]:
        if failed := [process.exitcode for process in processes if process.exitcode]:
            raise RuntimeError(f"a federate ended with status {failed[0]}")
        wait([process.sentinel for process in processes])
    return results.get()


def in_safsim(federates: int, entities: int, steps: int) -> Timing:
    rti = Rti(lockstep=True, last_step=steps, expect=[f"member-{number}" for number in range(federates)])
    return together([(safsim_member, rti.address, number, federates, entities) for number in range(federates)], rti.run)


def in_helics(federates: int, entities: int, steps: int, values: int) -> Timing:
    import helics  # noqa: F401  # so that its absence shows here, and not in a child

    members = [(helics_member, number, federates, entities, steps, values) for number in range(federates)]
    return together([(helics_broker, federates), *members])


def compared(size: str, ours: Timing, name: str, theirs: Timing | Missing, least_ratio: float | None = None) -> Row:
    note = f"latency {ours.latency}"
    if isinstance(theirs, Timing):
        note, theirs = f"{note}, against {theirs.latency}", theirs.steps_a_second
    return Row(
        "lockstep", "Python", size, ours.steps_a_second, "steps/s", name, theirs, least_ratio=least_ratio, note=note
    )


def one_entity() -> Iterator[Row]:
    yield compared("2 federates of 1 entity", in_safsim(2, 1, 8000), "HELICS", peer(in_helics, 2, 1, 3000, 1), 1)


def many_entities() -> Iterator[Row]:
    ours = {}
    for entities, steps in ((100, 6000), (1000, 4000), (10_000, 1000)):
        ours[entities], size = in_safsim(2, entities, steps), f"2 federates of {entities:,}"
        if entities == 100:
            plain = peer(in_helics, 2, entities, 300, entities)
            yield compared(size, ours[entities], "HELICS", plain, 5)
        yield compared(size, ours[entities], "HELICS, packed", peer(in_helics, 2, entities, steps // 3, 1))
    # HELICS carries about as many updates at 100 entities as at any larger number.
    theirs = plain if isinstance(plain, Missing) else 2 * 100 * plain.steps_a_second
    most = max(2 * entities * timing.steps_a_second for entities, timing in ours.items())
    yield Row("lockstep", "Python", "the best size of each", most, "updates/s", "HELICS", theirs, least_ratio=100)


def many_federates() -> Iterator[Row]:
    for count, steps in ((4, 1000), (16, 100)):
        ours, theirs = in_safsim(count, 100, steps), peer(in_helics, count, 100, steps, 1)
        yield compared(f"{count} federates of 100", ours, "HELICS, packed", theirs)


CASES = (one_entity, many_entities, many_federates)
