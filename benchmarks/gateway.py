"""How fast DIS is: the codec beside Python's `opendis`, and a real gateway under 100,000 PDUs a second on loopback.

Run `.ci/peers` once, then `uv run python benchmarks/gateway.py`.
"""

import multiprocessing
import socket
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event
from pathlib import Path

import numpy as np
from safsim.federate import ENTITIES, Federate, Rti
from safsim.federate.gateway.federate import Gateway
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.states import from_pdus, to_pdus
from safsim.protocol.geodesy import Frame
from safsim.scenarios import Scenario

OPENDIS = Path(__file__).resolve().parents[1] / ".peers/opendis/bin/python"
ORIGIN = {"latitude": 36.6, "longitude": -121.9}
FRAME = Frame(**ORIGIN)
ENTITY_COUNT, REPEATS = 10_000, 7
RATE, SECONDS, BURST = 100_000, 10, 100  # PDUs a second, each a datagram of its own

OPENDIS_RATES = """
import io, sys, time, timeit
from opendis.DataOutputStream import DataOutputStream
from opendis.PduFactory import createPdu

data = sys.stdin.buffer.read()
datagrams = [data[start : start + 144] for start in range(0, len(data), 144)]
decoded = [createPdu(datagram) for datagram in datagrams]

def encode():
    stream = DataOutputStream(io.BytesIO())
    for pdu in decoded:
        pdu.serialize(stream)
    return stream.stream.getvalue()

assert encode() == data
for work in (lambda: [createPdu(datagram) for datagram in datagrams], encode):
    print(len(datagrams) / min(timeit.repeat(work, timer=time.process_time, number=1, repeat=int(sys.argv[1]))))
"""


def traffic(seconds: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Cars on 10 km square, as entity states and as PDUs."""
    random, states = np.random.default_rng(0), np.zeros(ENTITY_COUNT, ENTITIES.dtype)
    states["heading"], states["speed"] = random.uniform(-3, 3, ENTITY_COUNT), random.uniform(1, 30, ENTITY_COUNT)
    for axis, share in (("x", np.cos(states["heading"])), ("y", np.sin(states["heading"]))):
        states[axis] = random.uniform(-5000, 5000, ENTITY_COUNT) + states["speed"] * share * seconds
    states["marking"] = b"car"
    sent = to_pdus(states, FRAME)
    sent["entity"][:, :2], sent["entity"][:, 2] = 2, 1 + np.arange(ENTITY_COUNT)
    sent["timestamp"] = pdus.timestamp(seconds)
    return states, sent


def rate_of(work: Callable[[], object]) -> float:
    return 10 * ENTITY_COUNT / min(timeit.repeat(work, timer=time.process_time, number=10, repeat=REPEATS))


def compare_codecs() -> None:
    states, sent = traffic()
    data, datagrams = codec.encode(sent).tobytes(), codec.to_datagrams(sent)
    packed = codec.pack(datagrams)
    peer = subprocess.run([OPENDIS, "-c", OPENDIS_RATES, str(REPEATS)], input=data, stdout=subprocess.PIPE, check=True)
    their_decoding, their_encoding = map(float, peer.stdout.split())

    def decode(packed: bytes = packed) -> np.ndarray:
        return codec.split(packed).decode(pdus.STATE)

    def onto_map() -> np.ndarray:
        heard = decode()
        return from_pdus(heard, reckon(heard, np.ones(len(heard))), FRAME)

    assert decode().tobytes() == sent.tobytes()
    print(f"Entity States a second of CPU time, in batches of {ENTITY_COUNT:,}, the best of several runs")
    print(f"{'':46}{'safsim':>12}{'opendis':>10}{'times':>7}")
    for name, work, theirs in (
        ("datagrams to fields, from a list as opendis's", lambda: decode(codec.pack(datagrams)), their_decoding),
        ("the same, packed as the gateway reads them", decode, their_decoding),
        ("fields to bytes", lambda: codec.encode(sent).tobytes(), their_encoding),
    ):
        ours = rate_of(work)
        print(f"{name:46}{ours:>12,.0f}{theirs:>10,.0f}{ours / theirs:>7.0f}")
    print(f"{'datagrams to dead-reckoned states on the map':46}{rate_of(onto_map):>12,.0f}")
    off_map = rate_of(lambda: codec.to_datagrams(to_pdus(states, FRAME)))
    print(f"{'states on the map to datagrams':46}{off_map:>12,.0f}")


def flood(port: int, listening: Event) -> None:
    rounds = range(RATE * SECONDS // ENTITY_COUNT)
    datagrams = [each for turn in rounds for each in codec.to_datagrams(traffic(turn * ENTITY_COUNT / RATE)[1])]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        listening.wait()
        began = time.perf_counter()
        for first in range(0, len(datagrams), BURST):
            if (early_s := began + first / RATE - time.perf_counter()) > 0:
                time.sleep(early_s)
            for datagram in datagrams[first : first + BURST]:
                sender.send(datagram)
        rate = len(datagrams) / (time.perf_counter() - began)
    print(f"sent {len(datagrams):,} datagrams at {rate:,.0f} a second", flush=True)
    if rate < 0.99 * RATE:
        sys.exit(f"the sender could not keep up {RATE:,} a second; is the machine busy?")


class Watcher(Federate):
    subscribes, skips_late_steps, seen = (ENTITIES,), True, 0

    def step(self) -> None:
        self.seen = len(self.objects(ENTITIES))


def flood_a_gateway() -> bool:
    """Returns whether the rate was kept up and nothing was lost."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scenario = Scenario.model_validate({"origin": ORIGIN, "map": {"grid": {}}, "dis": {"port": port, "send": False}})
    rti = Rti(scenario=scenario.to_json(), expect=["gateway", "watcher"])
    gateway, watcher = Gateway(rti.address), Watcher(rti.address, "watcher")
    spawn = multiprocessing.get_context("spawn")
    listening = spawn.Event()
    sender = spawn.Process(target=flood, args=(port, listening), daemon=True)
    sender.start()
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(each.run) for each in (rti, gateway, watcher)]
        while gateway.now < 0 and not running[1].done():
            time.sleep(0.1)
        listening.set()
        sender.join()
        time.sleep(1)
        rti.stop()
    for each in running:
        each.result()
    lost = RATE * SECONDS - gateway.incoming.accepted
    print(
        f"the gateway took {gateway.incoming.accepted:,} and lost {lost:,}; the exercise saw {watcher.seen:,} entities"
    )
    return lost == 0 and sender.exitcode == 0


if __name__ == "__main__":
    if not OPENDIS.exists():
        sys.exit("opendis is not installed; run .ci/peers")
    compare_codecs()
    print()
    sys.exit(not flood_a_gateway())
