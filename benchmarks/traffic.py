"""Vehicle updates a second in `city`, beside libsumo on a grid of the same size, and how that scales.

safsim runs as users run it: in lockstep, each role in its own process, with a subscriber that decodes every state.
libsumo runs in one process with its default driver, and has each vehicle's position, heading and speed read out.
Both are timed over the same stretch, after the traffic has settled.

    uv run --group benchmarks --extra osm python benchmarks/traffic.py [peer] [scaling]
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from safsim.federate import ENTITIES, Federate, Rti
from safsim.federate.roles.saf import Saf
from safsim.scenarios import Scenario, load_scenario
from safsim.scenarios.network import build_network

PEER_VEHICLES = 10_000
SETTLING_STEPS = 600
TIMED_STEPS = 600
LEARNED = ("stand-in-careful", "stand-in-average", "stand-in-hasty")


class Subscriber(Federate):
    subscribes = (ENTITIES,)

    def __init__(self, address: str) -> None:
        super().__init__(address, "subscriber")
        self.states, self.speeds, self.times = 0, 0.0, []

    def step(self) -> None:
        speeds = self.objects(ENTITIES)["speed"]
        if self.now >= SETTLING_STEPS:
            self.states += len(speeds)
            self.speeds += float(speeds.sum())
            self.times.append(time.perf_counter())


def subscribe(address: str) -> tuple[float, float]:
    subscriber = Subscriber(address)
    subscriber.run()
    steps = len(subscriber.times)
    rate = subscriber.states / steps * (steps - 1) / (subscriber.times[-1] - subscriber.times[0])
    return rate, subscriber.speeds / subscriber.states


def drive(address: str) -> float:
    Saf(address, "saf").run()
    status = Path("/proc/self/status").read_text()  # getrusage would count the peak of the parent, and its libsumo
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def run_safsim(vehicles: int, agents: Sequence[str] = ()) -> tuple[float, float, float]:
    """Updates a second, the mean speed, and the SAF's peak memory in MiB."""
    scenario = load_scenario("city", vehicles=vehicles, agents=agents)
    last_step = SETTLING_STEPS + TIMED_STEPS
    rti = Rti(lockstep=True, last_step=last_step, expect=["saf", "subscriber"], scenario=scenario.to_json())
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        memory, heard = pool.submit(drive, rti.address), pool.submit(subscribe, rti.address)
        rti.run()
        return *heard.result(), memory.result()


def write_sumo_grid(scenario: Scenario, folder: Path) -> list[str]:
    """The arguments for a SUMO run with as many junctions, and vehicles that roam as safsim's do."""
    import sumo
    import sumolib

    grid = scenario.map.grid
    side = round(build_network(scenario).links["x"].max() / grid.block) + 1
    options = f"--grid --grid.number {side} --grid.length {grid.block} --default.speed 13.9 --no-turnarounds"
    options += " --default-junction-type traffic_light --tls.cycle.time 50 --no-warnings -o grid.net.xml"
    subprocess.run(
        [Path(sumo.SUMO_HOME, "bin", "netgenerate"), *options.split()], cwd=folder, check=True, capture_output=True
    )
    edges = sumolib.net.readNet(str(folder / "grid.net.xml")).getEdges()
    random = np.random.default_rng(1)
    places = int(grid.block // 10) - 3
    lines = ['<routes><vType id="car" length="4.5" minGap="2"/>']
    for number, spot in enumerate(random.choice(len(edges) * places, scenario.vehicle_count, replace=False)):
        route = [edges[spot // places]]
        for _ in range(12):
            ways = [ways[0] for ways in route[-1].getOutgoing().values()]
            weights = np.array([3.0 if way.getDirection() == "s" and len(ways) > 2 else 1.0 for way in ways])
            route.append(ways[random.choice(len(ways), p=weights / weights.sum())].getTo())
        names = " ".join(edge.getID() for edge in route)
        start = f'depart="0" departPos="{10 + spot % places * 10}"'
        lines.append(f'<vehicle id="{number}" type="car" {start}><route edges="{names}"/></vehicle>')
    (folder / "grid.rou.xml").write_text("\n".join([*lines, "</routes>"]))
    return ["sumo", "-n", str(folder / "grid.net.xml"), "-r", str(folder / "grid.rou.xml"), "--step-length", "0.1"]


def run_libsumo(vehicles: int) -> tuple[float, float, float]:
    """Updates a second with states read out and without, and the mean speed."""
    import libsumo

    read: Any = libsumo.vehicle
    with tempfile.TemporaryDirectory() as folder:
        libsumo.start([*write_sumo_grid(load_scenario("city", vehicles=vehicles), Path(folder)), "--no-warnings"])
        for _ in range(SETTLING_STEPS):
            libsumo.simulationStep()
        updates, speeds, stepping, start = 0, 0.0, 0.0, time.perf_counter()
        for _ in range(TIMED_STEPS):
            before = time.perf_counter()
            libsumo.simulationStep()
            stepping += time.perf_counter() - before
            states = [(read.getPosition(name), read.getAngle(name), read.getSpeed(name)) for name in read.getIDList()]
            updates += len(states)
            speeds += sum(state[2] for state in states)
        seconds = time.perf_counter() - start
        libsumo.close()
    return updates / seconds, updates / stepping, speeds / updates


def peer() -> None:
    theirs, bare, speed = run_libsumo(PEER_VEHICLES)
    print(f"libsumo, states read out  {theirs:10.3g} updates/s  ({bare:.3g} bare)  mean speed {speed:.1f} m/s")
    for name, agents in (("doctrine", ()), ("learned", LEARNED)):
        ours, speed, _ = run_safsim(PEER_VEHICLES, agents)
        print(f"safsim, {name:17} {ours:10.3g} updates/s  {ours / theirs:5.1f} times  mean speed {speed:.1f} m/s")


def scaling() -> None:
    for vehicles in (1_000, 10_000, 100_000):
        rate, _, memory = run_safsim(vehicles)
        pace = rate / vehicles / 10
        print(f"{vehicles:7,} vehicles  {1e9 / rate:5.0f} ns each  {pace:6.1f} times real time  {memory:.0f} MiB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("peer", "scaling"):
        {"peer": peer, "scaling": scaling}[part]()
