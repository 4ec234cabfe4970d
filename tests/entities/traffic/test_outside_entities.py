"""Traffic among entities that another simulator moves, which know nothing of the map."""

import math

import numpy as np
import pytest
from safsim.entities.traffic.world.atlas import NEAR_M, build_atlas, near
from safsim.protocol.dis.ids import OUTSIDE
from safsim.protocol.records import ENTITY_STATE, NONE, PARKED, state_digest
from safsim.scenarios import Scenario
from safsim.scenarios.network import build_network

CAR, TANK, PERSON = (4.5, 1.8), (7.9, 3.66), (0.6, 0.6)


def outsider(size, x, y, heading=0.0, speed=0.0, flags=0):
    state = np.zeros(1, ENTITY_STATE)
    state[["id", "length", "width", "link", "leaving", "claim"]] = (
        OUTSIDE + int(abs(x) * bool(flags)),
        *size,
        *[NONE] * 3,
    )
    state[["x", "y", "heading", "speed", "flags"]] = x, y, heading, speed, flags
    return state


def drive(fleet, seconds, others):
    """Every state of the fleet, while `others(time)` gives the outside ones."""
    history = []
    for _ in range(round(seconds * 10)):
        fleet.step(others(fleet.time))
        history.append(fleet.states.copy())
    return np.concatenate(history)


def eastbound(run, chart, count=1, y=-2, **line):
    line = {"count": count, "route": [[-290, y], [290, y]], **line}
    return run(map=chart, populations=[line]).exercise.fleets[0]


def passing_time(run, chart, x):
    alone = drive(eastbound(run, chart), 40, lambda time: np.zeros(0, ENTITY_STATE))
    return alone["time"][np.argmax(alone["x"] > x)]


@pytest.mark.parametrize("x", [-100, -9, 0, 9])  # on the open road, on the junction's two crossings, and through it
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("speed", [1.4, 3.5])
def test_traffic_stops_for_a_person_who_would_walk_into_it(run, crossroads, x, way, speed):
    meeting, fleet = passing_time(run, crossroads(), x - 2), eastbound(run, crossroads())
    history = drive(
        fleet, 45, lambda time: outsider(PERSON, x, -1.75 + way * speed * (time - meeting), way * math.pi / 2, speed)
    )
    assert fleet.counters.collisions == 0
    assert history["speed"][np.abs(history["x"] - x) < 30].min() < 9
    assert history["x"].max() > x + 50


def test_a_person_on_the_pavement_slows_nobody(run, crossroads):
    walked = drive(eastbound(run, crossroads()), 40, lambda time: outsider(PERSON, -150 + 1.4 * time, -4.5, 0, 1.4))
    assert walked["time"][np.argmax(walked["x"] > 0)] == passing_time(run, crossroads(), 0)


@pytest.mark.parametrize("early_s", [-0.5, 0, 0.5])
@pytest.mark.parametrize(("size", "x"), [(CAR, 1.75), (TANK, -100)])  # up the side road, and across country
def test_traffic_gives_way_to_an_outside_vehicle_that_does_not(run, crossroads, size, x, early_s):
    chart = crossroads({"control": "give-way"})
    meeting, fleet = passing_time(run, chart, x) - early_s, eastbound(run, chart)
    history = drive(fleet, 45, lambda time: outsider(size, x, -1.75 + 10 * (time - meeting), math.pi / 2, 10))
    assert fleet.counters.collisions == 0
    assert history["x"].max() > x + 50


def test_traffic_follows_a_slow_outside_vehicle_and_a_tank_in_the_other_lane_stops_nobody(run):
    fleet = eastbound(run, {"roads": [{"points": [[-300, 0], [300, 0]]}]})

    def others(time):
        return np.concatenate(
            [outsider(CAR, -200 + 5 * time, -1.75, 0, 5), outsider(TANK, 200 - 8 * time, 1.75, np.pi, 8)]
        )

    history = drive(fleet, 60, others)
    assert fleet.counters.collisions == 0
    assert history["speed"][-350:] == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("vehicle", ["car", "truck"])
@pytest.mark.parametrize(("lanes", "side"), [(1, "right"), (1, "left"), (2, "right")])
@pytest.mark.parametrize("wrecks", [[(TANK, 0, 0)], [(CAR, 0, 0.4), (CAR, 12, 0)]])
def test_traffic_passes_wrecks_and_the_oncoming_traffic_still_flows(run, vehicle, lanes, side, wrecks):
    chart = {"roads": [{"points": [[-400, 0], [400, 0]], "lanes": lanes}], "driving_side": side}
    y = (1.75 - 3.5 * lanes) * (1 if side == "right" else -1)
    lines = [
        {"count": 4, "vehicle": vehicle, "route": [[-390, y], [390, y]]},
        {"count": 2, "route": [[390, -y], [-390, -y]]},
    ]
    fleet = run(map=chart, populations=lines).exercise.fleets[0]
    standing = np.concatenate([outsider(size, x, y, heading, flags=PARKED) for size, x, heading in wrecks])
    history = drive(fleet, 300, lambda time: standing)
    counters, is_eastbound = fleet.counters, np.cos(history["heading"]) > 0
    assert (counters.collisions, counters.off_road, counters.stuck) == (0, 0, 0)
    assert len(np.unique(history["id"][is_eastbound & (history["x"] > 300)])) >= 4
    assert len(np.unique(history["id"][~is_eastbound & (history["x"] < -300)])) >= 4


def test_nobody_pulls_out_round_a_vehicle_that_is_only_waiting_or_a_road_that_is_blocked(run):
    chart = {"roads": [{"points": [[-300, 0], [300, 0]]}]}
    for standing in (outsider(CAR, 0, -1.75), outsider(TANK, 0, -1, math.pi / 2, flags=PARKED)):
        fleet = eastbound(run, chart)
        history = drive(fleet, 60, lambda time, standing=standing: standing)
        assert history["x"].max() < -4 and history["y"] == pytest.approx(-1.75)


def test_a_city_with_wrecks_keeps_moving_except_for_a_car_too_close_to_pull_out(run):
    fleet = run(map={"grid": {"size": [3, 3]}}, populations=[{"count": 60}]).exercise.fleets[0]
    wrecks = np.concatenate([outsider(CAR, x, y - 1.75, flags=PARKED) for x, y in [(125, 250), (375, 0)]])
    behind = (wrecks["x"] + 1j * wrecks["y"]) - (fleet.states["x"] + 1j * fleet.states["y"])[:, None]
    trapped = np.count_nonzero((np.abs(behind.imag) < 1) & (behind.real > 0) & (behind.real < 17))
    drive(fleet, 600, lambda time: wrecks)
    assert (fleet.counters.collisions, fleet.counters.stuck, trapped) == (0, 1, 1)
    assert fleet.counters.lane_changes > 15


def test_the_split_over_fleets_does_not_change_how_a_wreck_is_passed(run):
    def history(parts):
        fleets = run(parts, map={"grid": {"size": [3, 3]}}, populations=[{"count": 40}]).exercise.fleets
        wreck = outsider(CAR, 250 - 1.75, 250 - 125, -math.pi / 2, flags=PARKED)
        for _ in range(1500):
            published = [fleet.states.copy() for fleet in fleets]
            for index, fleet in enumerate(fleets):
                fleet.step(np.concatenate([wreck, *published[:index], *published[index + 1 :]]))
        return state_digest(np.concatenate([fleet.states for fleet in fleets])), sum(
            each.counters.lane_changes for each in fleets
        )

    digest, passes = history(1)
    assert passes > 0 and history(2) == (digest, passes)


@pytest.mark.parametrize(
    "chart", [{"grid": {"size": [7, 5]}}, {"roads": [{"points": [[-9e4, 5], [0, 900], [2e5, 3e5]]}]}]
)
def test_the_atlas_lists_every_link_near_a_place(chart):
    network = build_network(Scenario.model_validate({"map": chart}))
    atlas, random = build_atlas(network), np.random.default_rng(0)
    for link, line in enumerate(network.centre_lines()):
        for x, y in line[random.integers(len(line), size=5)] + random.uniform(-NEAR_M, NEAR_M, (5, 2)):
            assert link in atlas[slice(*near.py_func(atlas, x, y))]
    assert near.py_func(atlas, 1e7, np.nan) == (0, 0)
