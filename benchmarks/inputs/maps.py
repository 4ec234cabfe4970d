"""Grids of streets in SUMO's and OpenStreetMap's formats, and traffic for SUMO."""

import subprocess
from pathlib import Path

import numpy as np
from safsim.scenarios import Scenario
from safsim.scenarios.network import build_network

METRES_PER_DEGREE = 111_200


def run_sumo_tool(name: str, options: str, folder: Path = Path()) -> None:
    import sumo

    subprocess.run([Path(sumo.SUMO_HOME, "bin", name), *options.split()], cwd=folder, check=True, capture_output=True)


def sumo_grid(side: int, block_m: float = 150) -> Path:
    """With a signal at every junction."""
    options = f"--grid --grid.number {side} --grid.length {block_m} --default.speed 13.9 --no-turnarounds"
    options += " --default-junction-type traffic_light --tls.cycle.time 50 --no-warnings -o grid.net.xml"
    run_sumo_tool("netgenerate", options)
    return Path("grid.net.xml")


def osm_grid(side: int, block_m: float = 150) -> Path:
    """The streets are crooked. Every third is a main road, with signals where it crosses another."""
    places = block_m * (np.indices((side, side)) + np.random.default_rng(0).uniform(-0.15, 0.15, (2, side, side)))
    ids, lines = 1 + np.arange(side**2).reshape(side, side), ['<osm version="0.6">']
    for row, column in np.ndindex(side, side):
        north, east = places[:, row, column] / METRES_PER_DEGREE
        signal = '<tag k="highway" v="traffic_signals"/>' * (row % 3 == column % 3 == 1)
        lines.append(f'<node id="{ids[row, column]}" lat="{5 + north:.7f}" lon="{9 + east:.7f}">{signal}</node>')
    for number, street in enumerate([*ids, *ids.T]):
        nodes = "".join(f'<nd ref="{node}"/>' for node in street)
        kind = "secondary" if number % side % 3 == 1 else "residential"
        lines.append(f'<way id="{number + 1}">{nodes}<tag k="highway" v="{kind}"/></way>')
    Path("grid.osm").write_text("\n".join([*lines, "</osm>"]))
    return Path("grid.osm")


def sumo_city(scenario: Scenario) -> list[str]:
    """The arguments for a SUMO run with as many junctions as `city` has, and vehicles that roam as safsim's do."""
    import sumolib

    grid = scenario.map.grid
    network = sumo_grid(round(build_network(scenario).links["x"].max() / grid.block) + 1, grid.block)
    edges = sumolib.net.readNet(str(network)).getEdges()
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
    Path("grid.rou.xml").write_text("\n".join([*lines, "</routes>"]))
    return ["sumo", "-n", str(network), "-r", "grid.rou.xml", "--step-length", "0.1"]
