"""Doctrine traffic beside SUMO's IDM with the same parameters: a ring road's flow, and a signal's saturation flow."""

import math
import tempfile
from pathlib import Path

import numpy as np
from inputs.maps import run_sumo_tool
from safsim.entities.doctrine import Doctrine
from safsim.entities.traffic import Exercise
from safsim.scenarios import Scenario
from safsim.scenarios.scenario import VehicleType

LIMIT = 13.9  # m/s
RING_RADIUS_M = 320
RING_DENSITIES = (10, 20, 30, 40, 60, 80, 100, 120)  # vehicles a kilometre
SETTLING_S, MEASURED_S = 600, 300
APPROACH_M = 600
GREEN_S, YELLOW_S, RED_S = 40, 3, 77
CYCLES = 8
QUEUE_PLACES = slice(3, 14)  # the 4th to the 14th of each green, past the start-up loss

_DRIVER, _CAR = Doctrine(), VehicleType()
IDM_TYPE = (
    f'<vType id="idm" carFollowModel="IDM" accel="{_DRIVER.max_acceleration}" decel="{_DRIVER.comfortable_braking}"'
    f' tau="{_DRIVER.time_headway}" minGap="{_DRIVER.standstill_gap}" length="{_CAR.length}" speedDev="0" delta="4"/>'
)


def start_sumo(network: Path, routes: str, folder: Path) -> None:
    import libsumo

    (folder / "routes.xml").write_text(routes)
    libsumo.start(
        ["sumo", "-n", str(network), "-r", str(folder / "routes.xml"), "--step-length", "0.1", "--no-warnings"]
    )


def sumo_network(nodes: str, edges: str, folder: Path) -> Path:
    (folder / "nodes.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "edges.xml").write_text(f"<edges>{edges}</edges>")
    options = "-n nodes.xml -e edges.xml -o net.xml --no-internal-links --offset.disable-normalization"
    run_sumo_tool("netconvert", options, folder)
    return folder / "net.xml"


def safsim_ring(density: int) -> tuple[float, int, float]:
    """Vehicles an hour, how many there are, and the ring's length."""
    side = RING_RADIUS_M
    points = [[0, -side], [side, -side], [side, side], [-side, side], [-side, -side], [0, -side]]
    road = {"points": points, "one_way": True, "speed_limit": LIMIT, "corner_radius": side}
    count = round(density * math.tau * side / 1000)
    exercise = Exercise(Scenario.model_validate({"map": {"roads": [road]}, "populations": [{"count": count}]}))
    speeds = []
    for _ in range((SETTLING_S + MEASURED_S) * 10):
        exercise.step()
        speeds.append(exercise.states["speed"].mean())
    length = float(exercise.fleets[0].network.links["length"].sum())
    return np.mean(speeds[SETTLING_S * 10 :]) * count / length * 3600, count, length


def sumo_ring(count: int, length: float, folder: Path) -> float:
    import libsumo

    nodes = "".join(
        f'<node id="{n}" x="{500 * math.cos(n * math.tau / 3)}" y="{500 * math.sin(n * math.tau / 3)}"/>'
        for n in range(3)
    )
    edges = "".join(
        f'<edge id="e{n}" from="{n}" to="{(n + 1) % 3}" speed="{LIMIT}" length="{length / 3}"/>' for n in range(3)
    )
    routes = "".join(f'<route id="r{n}" edges="e{n} e{(n + 1) % 3} e{(n + 2) % 3}" repeat="20"/>' for n in range(3))
    for number in range(count):
        edge, along = divmod(number * length / count, length / 3)
        start = f'depart="0" departPos="{along}" insertionChecks="none"'
        routes += f'<vehicle id="{number}" type="idm" route="r{edge:.0f}" {start}/>'
    start_sumo(sumo_network(nodes, edges, folder), f"<routes>{IDM_TYPE}{routes}</routes>", folder)
    speeds = []
    for _ in range((SETTLING_S + MEASURED_S) * 10):
        libsumo.simulationStep()
        speeds.append(
            sum(
                libsumo.edge.getLastStepMeanSpeed(f"e{n}") * libsumo.edge.getLastStepVehicleNumber(f"e{n}")
                for n in range(3)
            )
        )
    assert libsumo.vehicle.getIDCount() == count
    libsumo.close()
    return np.mean(speeds[SETTLING_S * 10 :]) / length * 3600


def saturation_flow(crossing_times: list[float]) -> float:
    """Vehicles an hour of green, leaving out the first cycle, which has no queue."""
    times = np.sort(crossing_times)
    cycle = times // (GREEN_S + YELLOW_S + RED_S)
    return 3600 / np.mean([np.diff(times[cycle == number][QUEUE_PLACES]) for number in range(1, CYCLES)])


def safsim_signal() -> float:
    ends = [[-APPROACH_M, 0], [APPROACH_M, 0]]
    signal = {"at": [0, 0], "phases": [["green", GREEN_S], ["yellow", YELLOW_S], ["red", RED_S]]}
    chart = {"roads": [{"points": ends, "one_way": True, "speed_limit": LIMIT}], "signals": [signal]}
    exercise = Exercise(Scenario.model_validate({"map": chart, "populations": [{"count": 50, "route": ends}]}))
    crossed: dict[int, float] = {}
    for _ in range(CYCLES * (GREEN_S + YELLOW_S + RED_S) * 10):
        exercise.step()
        states = exercise.states
        crossed = dict.fromkeys(states["id"][states["x"] + _CAR.length / 2 > 0].tolist(), exercise.time) | crossed
    return saturation_flow(list(crossed.values()))


def sumo_signal(folder: Path) -> float:
    import libsumo

    nodes = f'<node id="a" x="{-APPROACH_M}" y="0"/><node id="b" x="0" y="0" type="traffic_light"/>'
    nodes += f'<node id="c" x="{APPROACH_M}" y="0"/>'
    edges = f'<edge id="in" from="a" to="b" speed="{LIMIT}"/><edge id="out" from="b" to="c" speed="{LIMIT}"/>'
    flow = '<flow id="f" type="idm" from="in" to="out" period="2" departSpeed="max"/>'
    start_sumo(sumo_network(nodes, edges, folder), f"<routes>{IDM_TYPE}{flow}</routes>", folder)
    cycle = "G" * GREEN_S + "y" * YELLOW_S + "r" * RED_S
    crossed: dict[str, float] = {}
    for step in range(CYCLES * len(cycle) * 10):
        libsumo.trafficlight.setRedYellowGreenState("b", cycle[step // 10 % len(cycle)])
        libsumo.simulationStep()
        crossed = dict.fromkeys(libsumo.edge.getLastStepVehicleIDs("out"), step / 10) | crossed
    libsumo.close()
    return saturation_flow(list(crossed.values()))


def main() -> None:
    def compare(what: str, ours: float, theirs: float) -> None:
        print(f"{what:24} safsim {ours:5.0f}  SUMO {theirs:5.0f} vehicles/h  {ours / theirs - 1:+.1%}")

    with tempfile.TemporaryDirectory() as folder:
        for density in RING_DENSITIES:
            flow, count, length = safsim_ring(density)
            compare(f"ring, {density} vehicles/km", flow, sumo_ring(count, length, Path(folder)))
        compare("saturation flow", safsim_signal(), sumo_signal(Path(folder)))
