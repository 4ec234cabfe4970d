"""DIS: the codec beside Python's `opendis`, and a real gateway under a flood of datagrams on loopback."""

import io
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import numpy as np
from harness import SPAWN, Missing, Row, best_seconds, peer, use_opendis
from inputs.logs import ORIGIN, dis_traffic
from safsim.federate import ENTITIES, Federate, Rti
from safsim.federate.gateway.federate import Gateway
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.states import from_pdus, to_pdus
from safsim.protocol.geodesy import Frame
from safsim.scenarios import Scenario

FRAME = Frame(**ORIGIN)
BATCHES = (100, 10_000)  # PDUs
LEAST_RATIO = 60  # at the larger size
ENTITY_COUNT, RATE, SECONDS, BURST = 10_000, 100_000, 5, 100  # PDUs a second, each a datagram of its own


def rate_of(count: int, work: Callable[[], object], repeats: int = 30) -> float:
    return count / best_seconds(work, repeats=repeats)[0]


def opendis_rates(datagrams: list[bytes]) -> tuple[float, float]:
    use_opendis()
    from opendis.DataOutputStream import DataOutputStream
    from opendis.PduFactory import createPdu

    def decode() -> list:
        return [createPdu(datagram) for datagram in datagrams]

    def encode() -> bytes:
        stream = DataOutputStream(io.BytesIO())
        for pdu in decoded:
            pdu.serialize(stream)
        return stream.stream.getvalue()

    decoded = decode()
    assert encode() == b"".join(datagrams)
    return rate_of(len(datagrams), decode, 5), rate_of(len(datagrams), encode, 5)


def compare(count: int) -> Iterator[Row]:
    states, sent = dis_traffic(count)
    datagrams = codec.to_datagrams(sent)
    theirs = peer(opendis_rates, datagrams)
    decoding, encoding = (theirs, theirs) if isinstance(theirs, Missing) else theirs

    def decode() -> np.ndarray:
        return codec.split(codec.pack(datagrams)).decode(pdus.STATE)

    def onto_map() -> np.ndarray:
        heard = decode()
        return from_pdus(heard, reckon(heard, np.ones(count)), FRAME)

    assert decode().tobytes() == sent.tobytes()
    least = LEAST_RATIO if count == max(BATCHES) else None
    for what, work, beside, their_rate, least_ratio in (
        ("decode", decode, "opendis", decoding, least),
        ("encode", lambda: codec.encode(sent).tobytes(), "opendis", encoding, least),
        ("datagrams onto the map", onto_map, "opendis, decoding only", decoding, None),
        (
            "the map to datagrams",
            lambda: codec.to_datagrams(to_pdus(states, FRAME)),
            "opendis, encoding only",
            encoding,
            None,
        ),
    ):
        figures = rate_of(count, work), "PDUs/s", beside, their_rate
        yield Row(f"DIS: {what}", "Python", f"{count:,} Entity States", *figures, least_ratio=least_ratio)


def codecs() -> Iterator[Row]:
    for count in BATCHES:
        yield from compare(count)


def flood(port: int, benchmark: Connection) -> None:
    """It waits for the word to begin, and answers with the rate that it kept."""
    moments = np.arange(0, SECONDS, ENTITY_COUNT / RATE)
    datagrams = [each for moment in moments for each in codec.to_datagrams(dis_traffic(ENTITY_COUNT, moment)[1])]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        benchmark.recv()
        began = time.perf_counter()
        for first in range(0, len(datagrams), BURST):
            if (early_s := began + first / RATE - time.perf_counter()) > 0:
                time.sleep(early_s)
            for datagram in datagrams[first : first + BURST]:
                sender.send(datagram)
        benchmark.send(len(datagrams) / (time.perf_counter() - began))


class Watcher(Federate):
    subscribes, skips_late_steps, seen = (ENTITIES,), True, 0

    def step(self) -> None:
        self.seen = len(self.objects(ENTITIES))


def flooded_gateway() -> Iterator[Row]:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scenario = Scenario.model_validate({"origin": ORIGIN, "map": {"grid": {}}, "dis": {"port": port, "send": False}})
    rti = Rti(scenario=scenario.to_json(), expect=["gateway", "watcher"])
    gateway, watcher = Gateway(rti.address), Watcher(rti.address, "watcher")
    sender, its_end = SPAWN.Pipe()
    SPAWN.Process(target=flood, args=(port, its_end)).start()
    its_end.close()
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(each.run) for each in (rti, gateway, watcher)]
        try:
            while gateway.now < 0 and not running[1].done():
                time.sleep(0.1)
            sender.send("begin")
            rate = sender.recv()
            time.sleep(1)
        finally:
            rti.stop()
    for each in running:
        each.result()
    lost, size = RATE * SECONDS - gateway.incoming.accepted, f"{RATE * SECONDS:,} datagrams"
    most = 0 if rate > 0.99 * RATE else None  # else the machine was too busy for the sender, and this shows nothing
    note = f"the exercise saw {watcher.seen:,} of {ENTITY_COUNT:,} entities"
    yield Row("DIS: a gateway", "Python", size, lost, "lost", f"sent at {rate:,.0f} a second", most=most, note=note)


CASES = (codecs, flooded_gateway)
