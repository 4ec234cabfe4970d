"""What a station's page is shown of the world and of the drive."""

import numpy as np

from ...entities.traffic.operated.cab import Cab
from ...learner.coverage import GOALS, Coverage
from ...protocol.tables import pick
from ...scenarios import Scenario
from ..web.server import PageServer
from ..web.views import entity_fields, map_fields, signal_fields

SEEN_WITHIN_M = 400.0  # as far as the page draws


def show_map(server: PageServer, scenario: Scenario, cab: Cab) -> None:
    server.retain("map", **map_fields(cab.network), drivesOnRight=scenario.map.driving_side == "right")


def show_world(server: PageServer, cab: Cab, rate: float) -> None:
    """The vehicles and signals are the very ones that the cab observes."""
    others, (own,) = cab.others, cab.pose(cab.time)
    near = (np.hypot(others["x"] - own["x"], others["y"] - own["y"]) < SEEN_WITHIN_M) & (others["id"] != own["id"])
    server.show("entities", **entity_fields(pick(others, near), rate))
    server.retain("signals", **signal_fields(cab.signal_states()))


def show_route(server: PageServer, cab: Cab, links: list[int], turn_at: float) -> None:
    network, lines = cab.network, [np.zeros((0, 3))]
    for index in links:
        heights = network.points_of(network.links[index])["z"]
        lines.append(np.column_stack([network.centre_line(index), heights]))
    server.retain("route", points=np.concatenate(lines).astype(np.float32), turnAt=turn_at)


def coverage_rows(coverage: Coverage) -> list[dict[str, object]]:
    return [{**goal._asdict(), "count": int(coverage.counts[key])} for key, goal in GOALS.items()]
