import math
import re

import numpy as np
import pytest
from safsim.protocol.errors import InputError
from safsim.scenarios import Scenario, load_scenario
from safsim.scenarios.maps.bundles import connect
from safsim.scenarios.maps.curves import HEADING
from safsim.scenarios.network import build_network


def network(**chart):
    return build_network(Scenario.model_validate({"map": chart}))


def crossroads(**chart):
    return network(
        roads=[{"points": [[-100, 0], [0, 0], [100, 0]]}, {"points": [[0, -100], [0, 0], [0, 100]]}], **chart
    )


def starts_and_ends(graph):
    return np.array([line[[0, -1]] for line in graph.centre_lines()])


@pytest.mark.parametrize("lanes", [1, 3])
def test_a_repeated_grid_is_the_grid_that_the_same_roads_would_give(lanes):
    repeated = network(grid={"size": [8, 6], "block": 150, "lanes": lanes})
    columns = [[[x * 150, y * 150] for y in range(6)] for x in range(8)]
    written = network(roads=[{"points": points, "lanes": lanes} for points in (*columns, *zip(*columns, strict=True))])
    assert np.array_equal(repeated.lanes[["left", "right", "road"]], written.lanes[["left", "right", "road"]])
    assert np.array_equal(repeated.links["next_lane"], written.links["next_lane"])
    assert starts_and_ends(repeated) == pytest.approx(starts_and_ends(written), abs=1e-3)


def test_every_link_ends_where_its_next_lane_starts():
    graph = build_network(load_scenario("city", vehicles=3000))
    ends = starts_and_ends(graph)
    assert ends[:, 1] == pytest.approx(ends[graph.lanes["first_link"][graph.links["next_lane"]], 0], abs=1e-3)


def test_the_city_grows_with_its_vehicles_and_its_geometry_does_not():
    small, large = (build_network(load_scenario("city", vehicles=count)) for count in (2_000, 20_000))
    assert 8 < len(large.lanes) / len(small.lanes) < 12
    assert len(large.points) == len(small.points)
    assert len(set(large.links["speed_limit"])) > 1


@pytest.mark.parametrize(("side", "kerb"), [("right", -1), ("left", 1)])
def test_traffic_keeps_to_its_side_and_the_far_turn_gives_way(side, kerb):
    graph = crossroads(driving_side=side)
    eastbound = graph.links[(graph.links["x"] == -100)]
    assert eastbound["y"] == pytest.approx([1.75 * kerb] * 3)
    for index in np.flatnonzero(graph.links["x"] == -100):
        link = graph.links[index]
        conflicts = graph.conflicts[link["first_conflict"] : link["last_conflict"]]
        others = graph.links[index + conflicts["other"]]
        oncoming_straight = conflicts[(others["x"] == 100) & (np.abs(others["angle"]) < 0.1)]
        assert oncoming_straight["yields"].tolist() == ([1] if link["angle"] * kerb < -1 else [])


def test_a_junction_turn_is_one_waypoint_where_its_lines_meet():
    graph = crossroads()
    (link,) = graph.links[(graph.links["x"] == -100) & (graph.links["angle"] < -1)]
    (turn,) = graph.turns[link["first_turn"] : link["last_turn"]]
    assert (link["x"] + turn["x"], link["y"] + turn["y"], turn["angle"]) == pytest.approx(
        (-1.75, -1.75, -math.pi / 2), 1e-3
    )
    assert turn["end"] - turn["start"] == pytest.approx(12 * math.pi / 2, 0.01)


def test_a_bridge_does_not_meet_the_road_beneath():
    below = {"points": [[-100, 0], [100, 0]]}
    assert not len(network(roads=[below, {"points": [[0, -100, 0], [0, 0, 6], [0, 100, 0]]}]).conflicts)
    with pytest.raises(InputError, match=r"roads run over each other near \[-?\d, -?\d\]"):
        network(roads=[below, {"points": [[0, -100], [0, 100]]}])


def test_junctions_too_close_to_wait_between_become_one():
    main = {"points": [[-100, 0], [0, 0], [33, 0], [133, 0]]}
    graph = network(roads=[main, {"points": [[0, 0], [0, 100]]}, {"points": [[33, 0], [33, -100]]}])
    assert len(graph.lanes) == 8
    assert np.count_nonzero(graph.links["next_lane"] >= 0) == 12


@pytest.mark.parametrize(
    ("chart", "message"),
    [
        ({"roads": [{"points": [[13.41, 52.51], [13.42, 52.52]]}]}, "points are metres, not degrees"),
        ({"roads": [{"points": [[0, 0], [100, 0], [0, 1]]}]}, "doubles back at [100, 0]"),
        (
            {"roads": [{"points": [[0, 0], [99, 0]]}], "signals": [{"at": [50, 40]}]},
            "signals[1].at: the nearest road is 40 m",
        ),
        (
            {"roads": [{"points": [[0, 0], [99, 0]]}, {"points": [[0, 0], [0, 9]]}]},
            "roads[2]: the 9 m from [0, 0] leave no",
        ),
    ],
)
def test_a_map_that_cannot_be_driven_is_refused_with_the_cause(chart, message):
    with pytest.raises(InputError, match=re.escape(message)):
        network(**chart)


def test_a_way_that_runs_straight_on_due_west_does_not_turn():
    (way,) = connect(np.array([[10, 0, 0, math.pi]]), np.array([[0, 0, 0, -math.pi]])).curves()
    assert way[:, HEADING] == pytest.approx([math.pi, math.pi])


def test_a_loop_with_no_room_for_its_vehicles_is_refused():
    ring = [[15 * math.cos(turn), 15 * math.sin(turn)] for turn in np.linspace(0, math.tau, 24, endpoint=False)]
    keys = {"map": {"roads": [{"points": [*ring, ring[0]]}]}, "vehicle_types": {"bus": {"length": 12, "width": 2.5}}}
    with pytest.raises(InputError, match="vehicles of 12 m have no room to wait"):
        build_network(Scenario.model_validate(keys))
