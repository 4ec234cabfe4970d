"""Builds the lane graph of a scenario's map."""

from .maps import polylines
from .maps.assembly import assemble
from .maps.graph import Body, Network
from .maps.grid import build_grid
from .maps.layout import Layout, MapError, blaming
from .maps.sweeps import crossing_lanes
from .maps.tables import Map
from .scenario import Scenario


def build_network(scenario: Scenario) -> Network:
    """The same arrays in every process. Raises InputError for a map that cannot be driven."""
    types = scenario.types_in_use.values()
    body = Body(max(kind.length for kind in types), max(kind.width for kind in types))
    chart = scenario.map
    drives_on_right = chart.driving_side == "right"
    with blaming(scenario.source):
        if chart.grid:
            return build_grid(chart.grid, scenario.vehicle_count, scenario.seed, body, drives_on_right)
        layout = Layout.from_plan(chart.plan) if chart.plan else _written_roads(chart)
        if chart.ground:
            layout.drape(chart.ground)
        return assemble(layout, body, drives_on_right)


def _written_roads(chart: Map) -> Layout:
    layout = polylines.lay_out(chart.roads, chart.signals, chart.driving_side == "right")
    for _, _, (x, y, *_) in crossing_lanes(layout):
        cause = f"roads run over each other near [{round(x)}, {round(y)}]"
        raise MapError("map.roads", f"{cause}; give them a shared point, or heights for a bridge")
    return layout
