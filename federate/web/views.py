"""The map, the entities and the signals, as the columns that pages draw."""

from typing import Any

import numpy as np

from ...protocol.dis.entity_types import LIFE_FORM, category_of, is_land_vehicle, kind_of
from ...protocol.tables import pick, runs_of
from ...scenarios.maps.graph import Network

SHAPES = ("car", "truck", "tracked", "person", "other")
CAR, TRUCK, TRACKED, PERSON, OTHER = range(len(SHAPES))
LONGEST_CAR_M = 6.0
SAME_PLACE_M = 0.01

_ON_TRACKS = (1, 2, 4)  # SISO-REF-010's land categories of tanks, armoured vehicles and their artillery


def map_fields(network: Network) -> dict[str, Any]:
    lanes, links = network.lanes, network.links
    own_links, ways = links[lanes["first_link"]], links[links["next_lane"] >= 0]
    lane_points, lane_edges, headings = _stretches(network, own_links, 0 * own_links["line"], own_links["line"])
    way_points, way_edges, _ = _stretches(network, ways, ways["line"], ways["length"])

    governed = links[(links["signal"] >= 0) | (links["control"] > 0)]
    keys = np.column_stack([governed["lane"], governed["signal"], governed["control"]])
    stops, stop_of_link, link_counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    lane_ends = lane_edges[stops[:, 0] + 1] - 1
    everywhere = np.concatenate([lane_points, way_points])[:, :2]
    return {
        "lanePoints": lane_points,
        "laneEdges": lane_edges,
        "laneWidth": lanes["width"],
        "laneLimit": own_links["speed_limit"],
        "laneLeft": lanes["left"],
        "laneRight": lanes["right"],
        "wayPoints": way_points,
        "wayEdges": way_edges,
        "wayLane": ways["lane"],
        "stopPoints": lane_points[lane_ends],
        "stopHeading": headings[lane_ends],
        "stopLane": stops[:, 0],
        "stopSignal": stops[:, 1],
        "stopControl": stops[:, 2].astype(np.uint8),
        "stopTurn": (np.bincount(stop_of_link, governed["angle"]) / link_counts).astype(np.float32),
        "bounds": [*everywhere.min(axis=0).tolist(), *everywhere.max(axis=0).tolist()],
    }


def _stretches(network: Network, links: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points of each link between two distances along it, where each link's begin, and their headings."""
    owner, place = runs_of(links["last_point"] - links["first_point"] + 1)
    rows = links["first_point"][owner] + place
    along = network.points["along"][rows]
    within = (along >= start[owner] - SAME_PLACE_M) & (along <= end[owner] + SAME_PLACE_M)
    owner, points = owner[within], network.points[rows[within]]
    places = np.column_stack([links["x"][owner] + points["x"], links["y"][owner] + points["y"], points["z"]])
    edges = np.searchsorted(owner, np.arange(len(links) + 1))
    return places.astype(np.float32), edges.astype(np.int32), points["heading"]


def in_order_of_id(states: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A copy of the states, or of these rows of them."""
    return pick(states, np.arange(len(states))[rows][np.argsort(states["id"][rows], kind="stable")])


def entity_fields(states: np.ndarray, rate: float = 1.0) -> dict[str, Any]:
    """States that are all of one time, in order of id. Pages carry them on at `rate` times real time."""
    states = in_order_of_id(states)
    as_they_are = "id", "z", "heading", "pitch", "speed", "acceleration", "length", "width", "lights", "flags", "force"
    return {
        **{name: states[name] for name in as_they_are},
        "x": states["x"].astype(np.float32),
        "y": states["y"].astype(np.float32),
        "yawRate": states["yaw_rate"],
        "shape": shapes_of(states),
        "rate": rate,
    }


def shapes_of(states: np.ndarray) -> np.ndarray:
    """An index into SHAPES for each, from its DIS entity type and its size."""
    types = states["entity_type"]
    is_tracked, is_long = np.isin(category_of(types), _ON_TRACKS), states["length"] > LONGEST_CAR_M
    tests = [kind_of(types) == LIFE_FORM, ~is_land_vehicle(types), is_tracked, is_long]
    return np.select(tests, [PERSON, OTHER, TRACKED, TRUCK], CAR).astype(np.uint8)


def signal_fields(records: np.ndarray) -> dict[str, Any]:
    state = np.zeros(int(records["signal"].max()) + 1 if len(records) else 0, np.uint8)
    state[records["signal"]] = records["state"]
    return {"state": state}
