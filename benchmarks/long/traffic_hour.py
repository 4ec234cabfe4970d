"""An hour of traffic in `city` and on each map given, with doctrine drivers and with learned ones.

On a map, SUMO's IDM drives as many vehicles between the same edges, to show that it sustains that density too.
A picture of the end of each run is written to the folder.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from safsim.entities.traffic import Exercise
from safsim.entities.traffic.picture import draw
from safsim.scenarios import load_scenario
from safsim.scenarios.importing import osm

from .traffic_agreement import IDM_TYPE, start_sumo

HOUR_S = 3600
CITY_VEHICLES = 2000
LEARNED = ["stand-in-careful", "stand-in-average", "stand-in-hasty"]
SHOWN = (
    "collisions off_road stuck mean_speed deadlocks_broken stalls_broken"
    " evolved_share fallback_share safety_share safety_share_away_from_junctions"
)


def run_safsim(scenario: str | Path, vehicles: int, agents: list[str], picture: Path) -> None:
    exercise = Exercise(load_scenario(scenario, vehicles=vehicles, agents=agents, duration=HOUR_S))
    while not exercise.finished:
        exercise.step()
    picture.write_bytes(draw(exercise))
    summary = exercise.counters.summary()
    print(f"{picture.stem}, {vehicles} vehicles:", ", ".join(f"{name} {summary[name]:g}" for name in SHOWN.split()))


def run_sumo(chart: Path, vehicles: int, folder: Path) -> None:
    """Each vehicle that leaves is replaced at an entry, and those of slow roads are drawn less often, as in safsim."""
    import libsumo
    import sumolib

    network = chart
    if chart.suffix == ".osm":
        network = folder / "map.net.xml"
        osm.convert(chart, network, drives_on_right=True)
    edges = [edge for edge in sumolib.net.readNet(str(network)).getEdges() if edge.allows("passenger")]
    entries = [edge for edge in edges if not edge.getAllowedIncoming("passenger")]
    random = np.random.default_rng(1)

    def pick(choices: list, power: int) -> object:
        weights = np.array([edge.getLaneNumber() * edge.getSpeed() ** power for edge in choices])
        return choices[random.choice(len(choices), p=weights / weights.sum())]

    start_sumo(network, f"<routes>{IDM_TYPE}</routes>", folder)
    added, speeds, teleports = 0, [], 0
    for _ in range(HOUR_S * 10):
        if libsumo.vehicle.getIDCount() + len(libsumo.simulation.getPendingVehicles()) < vehicles:
            route = [pick(entries, 2)]
            while onward := list(route[-1].getAllowedOutgoing("passenger")):
                route.append(pick(onward, 1))
            libsumo.route.add(str(added), [edge.getID() for edge in route])
            libsumo.vehicle.add(str(added), str(added), "idm", departLane="best", departSpeed="max")
            added += 1
        libsumo.simulationStep()
        speeds += map(libsumo.vehicle.getSpeed, libsumo.vehicle.getIDList())
        teleports += libsumo.simulation.getStartingTeleportNumber()
    libsumo.close()
    print(f"SUMO on {chart.name}, {vehicles} vehicles: mean_speed {np.mean(speeds):.3f}, teleports {teleports}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("maps", nargs="*", metavar="MAP:VEHICLES")
    parser.add_argument("--agent", action="append", help="instead of the bundled ones")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    mixes = {"doctrine": [], "learned": arguments.agent or LEARNED}
    for drivers, agents in mixes.items():
        run_safsim("city", CITY_VEHICLES, agents, arguments.folder / f"city-{drivers}.png")
    for chart, _, vehicles in (text.rpartition(":") for text in arguments.maps):
        name = Path(chart).name.split(".")[0]
        with tempfile.TemporaryDirectory() as folder:
            scenario = Path(folder, f"{name}.toml")
            scenario.write_text(f"map.file = {json.dumps(str(Path(chart).resolve()))}\npopulations = [{{ count = 1 }}]")
            for drivers, agents in mixes.items():
                run_safsim(scenario, int(vehicles), agents, arguments.folder / f"{name}-{drivers}.png")
            run_sumo(Path(chart), int(vehicles), Path(folder))
