"""The signalled grid. A small one is laid out like any other map, and its junctions are then repeated."""

import math

import numpy as np

from . import polylines
from .assembly import assemble
from .graph import Body, Network, index_arrivals
from .layout import MapError
from .tables import MAX_GRID_SIDE, Grid, Road, RoadSignal

SAMPLE_SIDE = 5  # an edge, its neighbour, the middle, and the same again: each junction has a match among these
LEAST_SIDE = 4


def build_grid(grid: Grid, vehicles: int, seed: int, body: Body, drives_on_right: bool) -> Network:
    size = grid.size or size_to_hold(grid, vehicles)
    sample_size = min(size[0], SAMPLE_SIDE), min(size[1], SAMPLE_SIDE)
    network, junction_of_lane = _repeat(
        _sample(grid, sample_size, body, drives_on_right), sample_size, size, grid.block
    )
    random = np.random.default_rng([seed, *size])

    links = network.links
    column, row = np.divmod(junction_of_lane[links["lane"]], size[1])
    runs_east_west = np.abs(network.points["cos"][links["first_point"]]) > 0.5
    street_limits = random.choice(grid.speed_limits, sum(size))
    links["speed_limit"] = street_limits[np.where(runs_east_west, size[0] + row, column)]

    cycle = network.phases["until"].max(initial=1)
    network.signals["offset"] += random.integers(cycle, size=math.prod(size))[junction_of_lane[network.signals["lane"]]]
    return network


def size_to_hold(grid: Grid, vehicles: int) -> tuple[int, int]:
    streets = vehicles * grid.lane_per_vehicle / (2 * grid.lanes * grid.block)  # a side of n has 2 n (n - 1) of them
    side = max(math.ceil(0.5 + math.sqrt(0.25 + streets / 2)), LEAST_SIDE)
    if side > MAX_GRID_SIDE:
        raise MapError("map.grid", f"{vehicles:,} vehicles need {side} junctions a side; the limit is {MAX_GRID_SIDE}")
    return side, side


def _sample(grid: Grid, size: tuple[int, int], body: Body, drives_on_right: bool) -> Network:
    columns = [[(column * grid.block, row * grid.block) for row in range(size[1])] for column in range(size[0])]
    roads = [Road(points=tuple(points), lanes=grid.lanes) for points in (*columns, *zip(*columns, strict=True))]
    corners = {column[row] for column in (columns[0], columns[-1]) for row in (0, -1)}
    places = [place for column in columns for place in column if place not in corners]
    signals = [RoadSignal(at=place, green=grid.green, yellow=grid.yellow, all_red=grid.all_red) for place in places]
    layout = polylines.lay_out(roads, signals, drives_on_right)
    lane_count = len(layout.lanes)
    network = assemble(layout, body, drives_on_right)
    if len(network.lanes) < lane_count:
        raise MapError("map.grid.block", "too short for a vehicle to wait between two junctions")
    return network


def _repeat(
    sample: Network, sample_size: tuple[int, int], size: tuple[int, int], block: float
) -> tuple[Network, np.ndarray]:
    """The whole grid, and the junction that each of its lanes leads to. Junctions count up each column in turn."""
    first_links = sample.links[sample.lanes["first_link"]]
    starts = sample.points[first_links["first_point"]]
    ends = [first_links[axis] + first_links["line"] * starts[rate] for axis, rate in (("x", "cos"), ("y", "sin"))]
    sample_cells = np.rint(np.array(ends) / block).astype(int)  # the column and row that each lane leads to
    sample_junction = sample_cells[0] * sample_size[1] + sample_cells[1]

    cells = np.indices(size).reshape(2, -1)
    match = np.array([_matches(whole, few)[at] for whole, few, at in zip(size, sample_size, cells, strict=True)])
    match_junction = np.ravel_multi_index(tuple(match), sample_size)

    def spread(junction_of_row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a sample's table: the row behind each new row, its junction, and how far each junction's rows moved."""
        edges = np.searchsorted(junction_of_row, np.arange(math.prod(sample_size) + 1))
        counts = np.diff(edges)[match_junction]
        moved = np.cumsum(counts) - counts - edges[match_junction]
        junction = np.repeat(np.arange(len(counts)), counts)
        return np.arange(counts.sum()) - moved[junction], junction, moved

    lane_rows, lane_junction, lanes_moved = spread(sample_junction)
    link_rows, link_junction, links_moved = spread(sample_junction[sample.links["lane"]])
    signal_rows, signal_junction, signals_moved = spread(sample_junction[sample.signals["lane"]])
    lanes, links, signals = sample.lanes[lane_rows], sample.links[link_rows], sample.signals[signal_rows]

    shift = (cells - match)[:, link_junction]
    links["x"] += block * shift[0]
    links["y"] += block * shift[1]
    next_junction = np.ravel_multi_index(tuple(sample_cells[:, links["next_lane"]] + shift), size)
    for table, names, moved in (
        (lanes, ("first_link", "last_link"), links_moved[lane_junction]),
        (lanes, ("left", "right", "road"), lanes_moved[lane_junction]),
        (links, ("lane",), lanes_moved[link_junction]),
        (links, ("signal",), signals_moved[link_junction]),
        (signals, ("lane",), lanes_moved[signal_junction]),
    ):
        for name in names:
            table[name] += moved * (table[name] >= 0)
    place_in_junction = np.arange(len(sample_junction)) - np.searchsorted(sample_junction, sample_junction)
    links["next_lane"] = np.searchsorted(lane_junction, next_junction) + place_in_junction[links["next_lane"]]
    arrivals = index_arrivals(lanes, links)
    return sample._replace(lanes=lanes, links=links, arrivals=arrivals, signals=signals), lane_junction


def _matches(side: int, sample_side: int) -> np.ndarray:
    """For each place along a side of the grid, the place in the sample that is as far from the edges."""
    places = np.arange(side)
    return np.maximum(np.minimum(places, SAMPLE_SIDE // 2), places - (side - sample_side))
