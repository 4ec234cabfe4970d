import math
import re

import numpy as np
import pytest
from safsim.entities import Agent, doctrine_agent
from safsim.entities.motion import advance
from safsim.entities.traffic import FIRST_CREATED_ID, Create, Exercise, Fleet, Order, Remove
from safsim.federate.transport.reflection import ReckonedEntities
from safsim.protocol.classes import Batch
from safsim.protocol.dead_reckoning import Sender
from safsim.protocol.errors import InputError, SafsimError
from safsim.protocol.observation import COLUMNS
from safsim.protocol.records import ENTITY_STATE, REMOVED, state_digest
from safsim.scenarios import Scenario, load_scenario

STRAIGHT = {"roads": [{"points": [[0, 0], [1000, 0]], "one_way": True}]}


def digest_after(steps, scenario, parts=1, threads=1):
    exercise = Exercise(scenario, parts, threads)
    for _ in range(steps):
        exercise.step()
    return state_digest(exercise.states), exercise.counters


def outsider(**fields):
    """An entity whose owner knows nothing of the map."""
    state = np.zeros(1, ENTITY_STATE)
    for name, value in ({"id": 77, "length": 4, "width": 2, "link": -1, "leaving": -1, "claim": -1} | fields).items():
        state[name] = value
    return state


def test_the_result_depends_on_the_seed_and_not_on_fleets_or_threads():
    city = load_scenario("city", vehicles=3000, seed=5)
    alone = digest_after(300, city)
    assert digest_after(300, city, parts=3) == alone
    assert digest_after(300, city, threads=2) == alone
    assert digest_after(300, load_scenario("city", vehicles=3000, seed=6))[0] != alone[0]


def test_nor_do_entries_lane_changes_convoys_operators_and_commands(run, crossroads):
    def history(parts):
        exercise = run(
            parts,
            map=crossroads({"lanes": 2}, signals=[{"at": [0, 0]}]),
            populations=[{"count": 25, "drivers": {"doctrine": 1, "jerky": 1}}, {"count": 5}],
            convoys=[{"name": "c", "count": 3, "route": [[0, -250], [250, 0]]}],
            operators=[{}],
        )
        exercise.exercise.command(Create(50, FIRST_CREATED_ID, "doctrine"))
        exercise.exercise.command(Remove(20, 1_000_020))
        states = exercise.drive(150).history
        return states[np.lexsort((states["id"], states["time"]))].tobytes(), exercise.counters

    alone = history(1)
    assert min(alone[1].entered, alone[1].left, alone[1].lane_changes) > 3
    assert history(3) == alone


def test_a_vehicle_that_enters_shows_nothing_of_the_one_that_had_its_slot(run):
    exercise = run(map=STRAIGHT | {"signals": [{"at": [150, 0], "phases": [["red", 99]]}]})
    exercise.exercise.command(Create(0, FIRST_CREATED_ID, "doctrine", near=(100, 0)))
    exercise.exercise.command(Remove(200, FIRST_CREATED_ID))
    exercise.exercise.command(Create(210, FIRST_CREATED_ID + 1, "doctrine", near=(100, 0)))
    first, second = exercise.drive(22).tracks()
    shown = [name for name in ENTITY_STATE.names if name not in ("id", "time")]
    assert first[-1]["context"] != first[0]["context"]
    assert second[0][shown].tolist() == first[0][shown].tolist()


def test_a_live_vehicle_does_exactly_what_its_agent_does_alone(run):
    chart = {"roads": [{"points": [[0, 0], [300, 0], [300, 300]]}], "signals": [{"at": [150, 0], "offset": 15}]}
    line = {"count": 1, "drivers": {"timid": 1}, "route": [[0, 0], [300, 300]], "observed": True}
    exercise = run(map=chart, populations=[line], variability=False).exercise
    seen = []
    for _ in range(800):
        exercise.step()
        seen += list(exercise.fleets[0].observations)
    agent = Agent.from_json(exercise.scenario.agent_files["timid"])
    speed, speeds, contexts = np.float32(0), [], set()
    for observation in seen:
        speeds.append(speed)
        action = agent.step({name: observation[name] for name in COLUMNS})
        speed = np.float32(advance(speed, action.acceleration)[0])
        contexts.add(action.context)
    assert speeds == [observation["speed"] for observation in seen]
    assert [observation["sequence"] for observation in seen] == list(range(len(seen)))
    assert len(contexts) >= 3


def test_observations_are_those_of_the_tidy_log(run):
    road = {"points": [[0, 0], [300, 0], [300, 300]], "one_way": True, "speed_limit": 10}
    chart = {"roads": [road], "signals": [{"at": [200, 0], "phases": [["green", 9]]}]}
    line = {"count": 1, "route": [[0, 0], [300, 300]], "observed": True}
    fleet = run(map=chart, populations=[line]).exercise.fleets[0]
    seen = []
    for _ in range(900):
        fleet.step(outsider(x=300, y=150, heading=math.pi / 2))
        seen.append(fleet.observations)
    seen = np.concatenate(seen)
    before, after = seen[seen["y"] == 0], seen[(seen["x"] > 299.999) & (seen["y"] > 12)]

    def within_sight(metres):
        return pytest.approx(np.where((metres >= 0) & (metres <= 100), metres, np.nan), abs=0.05, nan_ok=True)

    assert before["light_distance"] == within_sight(199.75 - before["x"] - 2.25)
    assert np.array_equal(before["light_state"] == 0, before["light_distance"] >= 0)
    assert before["turn_distance"] == within_sight(288 + 3 * math.pi - before["x"])
    assert np.nanmax(before["turn_angle"]) == pytest.approx(math.pi / 2)
    assert after["lead_gap"] == within_sight(150 - 2 - after["y"] - 2.25)
    assert before["waypoint_distance"] == pytest.approx(300 - before["x"], abs=1e-3)
    assert before["next_heading"] == pytest.approx(math.pi / 2)
    assert seen["segment_heading"] == pytest.approx(np.where(seen["y"] > 300 - seen["x"], math.pi / 2, 0), abs=1e-5)
    assert seen["centre_offset"].max() == pytest.approx(12 * (1 - math.sqrt(0.5)), abs=0.3)
    assert set(seen["speed_limit"]) == {10}


def test_a_leader_is_seen_across_a_junction_whoever_owns_it(run, crossroads):
    line = {"count": 1, "route": [[-200, 0], [0, -250]], "observed": True}
    fleet = run(map=crossroads(), populations=[line]).exercise.fleets[0]
    first_seen_from = None
    for _ in range(600):
        fleet.step(outsider(x=-1.75, y=-40, heading=-math.pi / 2))
        if first_seen_from is None and (fleet.observations["lead_gap"] > 0).any():
            first_seen_from = fleet.observations["x"][0]
    assert first_seen_from == pytest.approx(-13.75 - (100 + 4.25 - 6 * math.pi - 26.25), abs=1.5)
    assert (fleet.states["y"][0], fleet.states["speed"][0]) == pytest.approx((-40 + 2 + 2 + 2.25, 0), abs=0.3)


def test_cars_share_a_junction_that_trucks_would_have_to_take_in_turn(run, crossroads):
    def steps_held(vehicle):
        ways = [[[-290, 0], [0, -290]], [[0, -290], [-290, 0]]]  # round the same corner, in opposite directions
        lines = [{"count": 8, "vehicle": vehicle, "route": route} for route in ways]
        chart = crossroads({"corner_radius": 5, "lane_width": 3.2})
        counters = run(map=chart, populations=lines, vehicle_types={"long": {"length": 10}}).drive(300).counters
        assert counters.collisions == 0
        return counters.junction_safety_steps

    assert steps_held("car") < steps_held("long") / 3


@pytest.mark.parametrize(
    ("other", "touches"),
    [
        ({"x": 4.2}, True),
        ({"x": 4.3}, False),
        ({"y": 1.85}, True),
        ({"y": 1.95}, False),
        ({"y": 2.85, "heading": math.pi / 2}, True),
        ({"x": 3.5, "y": 1.9, "heading": -math.pi / 4}, False),  # their bounding boxes overlap
        ({"x": 3.5, "y": 1.9, "heading": math.pi / 4}, True),
        ({"z": 5}, False),
        ({"x": math.nan}, False),
    ],
)
def test_a_collision_is_an_overlap_of_oriented_boxes_and_is_reported_once(run, other, touches):
    fleet = run(map=STRAIGHT, populations=[{"count": 1, "drivers": {"asleep": 1}}]).exercise.fleets[0]
    (own,) = fleet.states.copy()
    reported = []
    for _ in range(3):
        fleet.step(outsider(**other | {"x": own["x"] + other.get("x", 0)}))
        reported += fleet.collisions[["id", "other_id"]].tolist()
    assert reported == [(own["id"], 77)] * touches
    assert fleet.counters.collisions == touches


def test_states_that_make_no_sense_do_no_harm(run):
    fleet = run(map={"grid": {}}, populations=[{"count": 50}]).exercise.fleets[0]
    random = np.random.default_rng(0)
    for _ in range(50):
        others = np.frombuffer(random.bytes(100 * ENTITY_STATE.itemsize), ENTITY_STATE).copy()
        others["link"][::2] = random.integers(-1, 200, 50)
        others["leaving"][::3] = random.integers(-1, 100, 34)
        others[["length", "width", "heading", "speed"]][:60] = 4, 2, 0, -5
        others["x"][:40], others["y"][:40] = random.uniform(0, 750, (2, 40))
        with np.errstate(all="ignore"):
            fleet.step(others)
    assert np.isfinite([fleet.states[name] for name in ("x", "y", "heading", "speed")]).all()


def test_an_agent_is_injected_and_removed_at_the_stated_steps(run):
    exercise = run(2, map=STRAIGHT)
    agent = doctrine_agent(limit_factor=0.5).to_json()
    exercise.exercise.command(Create(12, FIRST_CREATED_ID, agent, near=(200, 3), observed=True))
    exercise.exercise.command(Remove(299, FIRST_CREATED_ID))
    (track,) = exercise.drive(40).tracks()
    assert (track["time"][0], track["x"][0], track["time"][-1]) == pytest.approx((1.6, 200, 30))
    assert np.flatnonzero(track["flags"] & REMOVED).tolist() == [len(track) - 1]
    assert track["speed"].max() == pytest.approx(13.9 / 2, 0.01)
    assert (exercise.counters.entered, exercise.counters.left) == (1, 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (Create(0, 5, "doctrine"), "needs an unused id"),
        (Create(0, FIRST_CREATED_ID, "{}"), "not a safsim agent file"),
        (Create(0, FIRST_CREATED_ID, "doctrine", vehicle="tracked"), "laid out for car, not 'tracked'"),
        (Create(0, FIRST_CREATED_ID, "doctrine", near=(0, 900)), "[0, 900] is over 100 m from any road"),
        (Order(0, "alpha", "halt"), "no convoy named 'alpha'"),
    ],
)
def test_a_bad_command_is_refused_with_the_cause(run, command, message):
    with pytest.raises(SafsimError, match=re.escape(message)):
        run(map=STRAIGHT).exercise.command(command)


def test_a_map_too_small_for_its_population_is_refused():
    with pytest.raises(InputError, match="populations: the map has room for 153 vehicles, not 154"):
        Fleet(Scenario.model_validate({"map": STRAIGHT, "populations": [{"count": 154}]}))


@pytest.mark.parametrize("has_edges", [False, True])
def test_fleets_that_hear_each_other_late_and_dead_reckoned_do_not_collide(crossroads, has_edges):
    scenario = load_scenario("city", vehicles=300)
    if has_edges:
        scenario = Scenario.model_validate({"map": crossroads({"lanes": 3}), "populations": [{"count": 40}]})
    fleets = [Fleet(scenario, part, 2, lockstep=False) for part in range(2)]
    senders, pictures = [Sender(), Sender()], [ReckonedEntities(), ReckonedEntities()]
    in_flight, sent, handed_over = [], 0, 0
    for step in range(2000):
        states = [sender.due(fleet.states) for sender, fleet in zip(senders, fleets, strict=True)]
        strays = [stray for fleet in fleets for stray in fleet.strays()]
        in_flight.append((states, strays))
        sent, handed_over = sent + sum(map(len, states)), handed_over + sum(len(each.states) for _, each in strays)
        for part, handover in strays:
            pictures[1 - part].gave(handover.states, 1)
        if len(in_flight) > 2:
            states, strays = in_flight.pop(0)
            for picture, heard in zip(pictures, reversed(states), strict=True):
                picture.hear(1, Batch(step, heard))
            for part, handover in strays:
                pictures[part].took(handover.states)
                fleets[part].adopt(handover)
        for fleet, picture in zip(fleets, pictures, strict=True):
            fleet.step(picture.at(fleet.time))
    assert handed_over >= 40
    counters = fleets[0].counters + fleets[1].counters
    assert counters.collisions == 0
    assert counters.summary()["mean_speed"] > 4
    assert sent < counters.vehicle_steps / 5
