import itertools

import numpy as np
import pytest
from safsim.entities.traffic import Exercise
from safsim.protocol.observation import GREEN, RED, YELLOW
from safsim.protocol.records import BY_SAFETY, PARKED, REMOVED
from safsim.scenarios import load_scenario

BAD_MIX = {"blind": 2, "jerky": 1, "timid": 1, "late": 2, "doctrine": 2}
LOOP = [[0, 0], [120, 0], [120, 120], [0, 120], [0, 0]]


def test_the_city_flows_with_no_collision_and_no_jump():
    exercise = Exercise(load_scenario("city", vehicles=500))
    longest = 0.0
    for _ in range(3000):
        before = exercise.states
        exercise.step()
        after = exercise.states
        moved = np.hypot(after["x"] - before["x"], after["y"] - before["y"])
        longest = max(longest, (moved - (before["speed"] + after["speed"]) * 0.05).max())
    summary = exercise.counters.summary()
    assert (summary["collisions"], summary["off_road"], summary["stuck"], len(after)) == (0, 0, 0, 500)
    assert summary["mean_speed"] > 5
    assert summary["safety_share_away_from_junctions"] < 0.001
    assert longest < 0.01


@pytest.mark.parametrize(("lanes", "side"), [(1, "right"), (2, "left")])
def test_the_safety_layer_keeps_the_worst_drivers_apart(run, lanes, side):
    keys = {
        "map": {"grid": {"lanes": lanes, "block": 150, "speed_limits": [11, 19]}, "driving_side": side},
        "populations": [{"count": 100, "drivers": BAD_MIX}, {"count": 20, "vehicle": "truck", "drivers": BAD_MIX}],
    }
    guarded = run(**keys).drive(400).counters
    assert (guarded.collisions, guarded.off_road, guarded.stuck) == (0, 0, 0)
    assert guarded.summary()["mean_speed"] > 3
    unguarded = run(**keys, safety_layer=False).drive(60).counters
    assert min(unguarded.collisions, unguarded.off_road) > 5
    assert unguarded.safety_steps == 0


@pytest.mark.parametrize("control", ["none", "give-way", "stop"])
def test_a_junction_without_signals_serves_everybody_and_conserves_vehicles(run, crossroads, control):
    exercise = run(map=crossroads({"control": control}), populations=[{"count": 30, "drivers": BAD_MIX}]).drive(400)
    counters, last = exercise.counters, exercise.exercise.states
    assert (counters.collisions, counters.stuck) == (0, 0)
    assert 30 + counters.entered - counters.left == np.count_nonzero(last["flags"] & REMOVED == 0)
    assert counters.left > 80
    for track in exercise.tracks():
        if track["flags"][-1] & REMOVED:
            assert np.hypot(track["x"][-1], track["y"][-1]) > 297
        if control == "stop" and track["y"][0] < -100 and track["y"][-1] > -10:
            assert track["speed"][(track["y"] > -20) & (track["y"] < -13)].min() < 0.1


def test_a_side_road_gives_way_to_the_main_road(run, crossroads):
    main, side = {"count": 8, "route": [[-290, 0], [290, 0]]}, {"count": 3, "route": [[0, -290], [0, 290]]}
    history = run(map=crossroads({"control": "give-way"}), populations=[main, side]).drive(400).history
    near = history[np.hypot(history["x"], history["y"]) < 40]
    on_main = np.abs(near["heading"]) < 0.1
    assert np.mean(near["speed"][~on_main] < 8) > 4 * np.mean(near["speed"][on_main] < 8)


@pytest.mark.parametrize(("driver", "runs_it"), [("late", True), ("doctrine", False)])
def test_an_agent_keeps_its_habit_at_a_yellow_light(run, crossroads, driver, runs_it):
    signal = {"at": [0, 0], "trigger": 42, "phases": [["green", 0], ["yellow", 3], ["red", 10], ["green", 0]]}
    line = {"count": 1, "drivers": {driver: 1}, "route": [[-290, 0], [290, 0]]}
    track = run(map=crossroads(signals=[signal]), populations=[line]).drive(50).tracks()[0]
    assert (track["speed"][track["x"] > -100].min() > 13) == runs_it
    assert BY_SAFETY not in track["decided_by"]


def test_nobody_passes_a_light_that_has_long_been_red(run, crossroads):
    line = {"count": 1, "drivers": {"blind": 1}, "route": [[-290, 0], [290, 0]]}
    chart = crossroads(signals=[{"at": [0, 0], "phases": [["red", 60]]}])
    (state,) = run(map=chart, populations=[line]).drive(50).exercise.states
    assert state["x"] + 2.25 == pytest.approx(-13.75 - 0.3, abs=0.1)


def test_timed_signals_serve_the_two_roads_in_turn(run, crossroads):
    exercise = run(map=crossroads(signals=[{"at": [0, 0], "green": 10, "yellow": 3, "all_red": 2}])).exercise
    shown = []
    for _ in range(300):
        exercise.step()
        shown.append(tuple(exercise.fleets[0].signal_states()["state"][:2]))
    spells = [(states, len(list(steps))) for states, steps in itertools.groupby(shown)]
    one_road = [((GREEN, RED), 100), ((YELLOW, RED), 30), ((RED, RED), 20)]
    assert spells == one_road + [(states[::-1], steps) for states, steps in one_road]


def test_traffic_keeps_out_of_a_junction_that_it_cannot_leave(run, crossroads):
    blockage = {"name": "wreck", "count": 1, "route": [[60, -2]], "orders": [{"order": "halt"}]}
    main, side = {"count": 12, "route": [[-290, 0], [290, 0]]}, {"count": 3, "route": [[0, -290], [0, 290]]}
    exercise = run(map=crossroads(), populations=[main, side], convoys=[blockage]).drive(70)
    queue = exercise.exercise.states
    queue = queue[(np.abs(queue["heading"]) < 0.1) & (queue["speed"] < 0.1)]
    assert queue["x"].min() < -13
    assert not (np.abs(queue["x"]) < 13.75).any()


def test_a_ring_of_full_queues_is_broken_by_rule(run):
    chart = {"grid": {"size": [3, 3], "block": 80}}
    counters = run(map=chart, populations=[{"count": 96, "drivers": {"doctrine": 1, "timid": 1}}]).drive(900).counters
    assert (counters.collisions, counters.stuck, counters.left) == (0, 0, 0)
    assert counters.deadlocks_broken > 0


def test_an_agent_that_never_moves_off_is_pushed_and_counted(run):
    chart = {"roads": [{"points": LOOP, "one_way": True}]}
    counters = run(map=chart, populations=[{"count": 2, "drivers": {"asleep": 1}}]).drive(400).counters
    assert counters.stuck == 0
    assert counters.stalls_broken > 10


@pytest.mark.parametrize("vehicle", ["car", "truck"])
def test_traffic_changes_lane_to_pass_something_parked(run, vehicle):
    chart = {"roads": [{"points": [[0, 0], [600, 0]], "lanes": 2, "one_way": True}]}
    wreck = {"name": "wreck", "count": 1, "route": [[300, -2]], "orders": [{"order": "halt"}]}
    line = {"count": 14, "vehicle": vehicle, "drivers": BAD_MIX, "route": [[0, -2], [590, 0]]}
    exercise = run(map=chart, populations=[line], convoys=[wreck]).drive(400)
    counters = exercise.counters
    assert (counters.collisions, counters.off_road, counters.stuck) == (0, 0, 0)
    assert counters.lane_changes >= counters.left > 30
    assert max(len(track) for track in exercise.tracks()[1:]) < 3000


def test_one_that_is_too_close_to_steer_round_is_passed_in_its_turn(run):
    chart = {"roads": [{"points": [[0, 0], [600, 0]], "lanes": 2, "one_way": True}]}
    fleet = run(map=chart, populations=[{"count": 1, "route": [[0, -2], [590, 0]]}]).drive(1).exercise.fleets[0]
    wreck = fleet.states.copy()
    wreck[["id", "link", "flags", "speed"]], wreck["x"] = (9, -1, 0, 0), wreck["x"] + 8
    for _ in range(200):
        fleet.step(wreck)
    assert fleet.states["flags"] & PARKED
    assert fleet.counters.collisions == fleet.counters.lane_changes == 0


def test_a_vehicle_changes_lane_for_its_route(run):
    chart = {
        "roads": [{"points": [[-400, 0], [-200, 0], [0, 0], [300, 0]], "lanes": 3}, {"points": [[0, 300], [0, 0]]}]
    }
    chart["roads"].append({"points": [[-200, -100], [-200, 0]]})
    exercise = run(map=chart, populations=[{"count": 1, "route": [[-200, -90], [0, 200]]}]).drive(58)
    track = exercise.tracks()[0]
    assert (track["x"][-1], track["y"][-1]) == pytest.approx((1.75, 200), abs=1.5)
    assert exercise.counters.lane_changes == 2


def test_vehicles_travel_between_places(run):
    places = [[125, 0], [750, 625], [0, 375]]
    tracks = run(map={"grid": {"size": [4, 4]}}, populations=[{"count": 4, "places": places}]).drive(1200).tracks()
    for track in tracks:
        near = np.array([np.hypot(track["x"] - x, track["y"] - y) < 5 for x, y in places])
        visits = [place for place, _ in itertools.groupby(near.argmax(axis=0)[near.any(axis=0)])]
        assert len(visits) >= 5


def test_disconnected_parts_and_dead_ends_just_work(run):
    roads = [{"points": LOOP}, {"points": [[500, 0], [700, 0]]}, {"points": [[0, 0], [-80, 0]], "one_way": True}]
    counters = run(map={"roads": roads}, populations=[{"count": 20}]).drive(300).counters
    assert (counters.collisions, counters.off_road, counters.stuck) == (0, 0, 0)
    assert counters.entered > 20


@pytest.mark.parametrize(("lanes", "one_way"), [(1, False), (2, False), (2, True)])
def test_long_vehicles_take_turns_in_a_bend_that_they_overhang(run, lanes, one_way):
    zigzag = [[0, 0], [200, 0], [200, 150], [400, 150], [400, 400]]
    road = {"points": zigzag, "lanes": lanes, "one_way": one_way, "corner_radius": 14}
    coach = {"length": 18, "width": 2.5, "acceleration": 1.5, "grip": 4}
    buses = [{"count": 6 * lanes, "vehicle": "coach"}]
    counters = run(map={"roads": [road]}, vehicle_types={"coach": coach}, populations=buses).drive(400).counters
    assert (counters.collisions, counters.off_road, counters.stuck, counters.deadlocks_broken) == (0, 0, 0, 0)
    assert counters.left > 12


def test_a_circuit_whose_only_junctions_are_bends_may_be_filled(run):
    circuit = {"roads": [{"points": [[0, 0], [200, 0], [200, 200], [0, 200], [0, 0]]}]}
    bus, traffic = {"length": 12, "width": 2.5}, [{"count": 80}, {"count": 4, "vehicle": "bus"}]
    counters = run(map=circuit, vehicle_types={"bus": bus}, populations=traffic).drive(120).counters
    assert (counters.collisions, counters.stuck, counters.deadlocks_broken) == (0, 0, 0)
