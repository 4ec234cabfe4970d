"""The world that a replay plays in."""

import numpy as np

from ...protocol.documents import validate
from ...scenarios import Scenario
from ...scenarios.maps.grid import size_to_hold
from ...scenarios.network import build_network
from ...scenarios.scenario import MAX_DURATION_S

_WORLD = {"seed", "safety_layer", "variability", "steering", "origin", "map", "doctrines", "agent_files", "source"}


def stage_for(scenario: Scenario, title: str) -> Scenario:
    """An endless exercise on the same roads, with no traffic, operators, hosts or gateway of its own."""
    table = scenario.model_dump(include=_WORLD, exclude_none=True)
    table["vehicle_types"] = {name: kind.model_dump() for name, kind in scenario.types_in_use.items()}
    if (grid := scenario.map.grid) and not grid.size:
        table["map"]["grid"]["size"] = size_to_hold(grid, scenario.vehicle_count)
    return validate(Scenario, table | {"name": f"replay of {title}"[:200], "duration": MAX_DURATION_S}, title)


def has_same_roads(one: Scenario, other: Scenario) -> bool:
    """Whether the links and signals that states name in one are the same in the other."""
    return one == other or np.array_equal(_link_shapes(one), _link_shapes(other))


def _link_shapes(scenario: Scenario) -> np.ndarray:
    return build_network(scenario).links[["lane", "signal", "x", "y", "length"]]
