"""From a map file to the lane graph, beside SUMO's own tools, which only read it. safsim's import calls them too."""

from collections.abc import Callable, Iterator
from pathlib import Path

import sumolib
from harness import Row, command, timed
from inputs.maps import osm_grid, sumo_grid
from safsim.scenarios import load_scenario
from safsim.scenarios.importing import osm
from safsim.scenarios.network import build_network

SIDES = (5, 20)  # junctions


def read_network(chart: Path) -> None:
    sumolib.net.readNet(str(chart), withLatestPrograms=True)


def convert_and_read(chart: Path) -> None:
    osm.convert(chart, network := Path("converted.net.xml").resolve(), drives_on_right=True)
    read_network(network)


def compare(what: str, make: Callable[[int], Path], name: str, theirs: Callable[[Path], None]) -> Iterator[Row]:
    scenario = Path("map.toml")

    def imported(side: int) -> tuple[float, Path]:
        chart = make(side)
        scenario.write_text(f'map.file = "{chart}"\npopulations = [{{ count = 10 }}]')
        return timed(lambda: build_network(load_scenario(scenario)))[0], chart

    imported(3)  # so that no import is timed
    for side in SIDES:
        (ours, chart), size = imported(side), f"{side**2} junctions"
        yield Row(f"import {what}", "Python", size, ours, "s", name, timed(theirs, chart)[0])
        drawn = command("map", scenario, "map.png", "--overwrite")
        yield Row(f"map of {what}", "command", size, drawn.seconds, "s", "the import alone", ours, note=drawn.memory)


def sumo_networks() -> Iterator[Row]:
    yield from compare("a SUMO network", sumo_grid, "sumolib", read_network)


def openstreetmap() -> Iterator[Row]:
    import sumo  # noqa: F401  # its netconvert is an extra

    yield from compare("OpenStreetMap", osm_grid, "netconvert and sumolib", convert_and_read)


CASES = (sumo_networks, openstreetmap)
