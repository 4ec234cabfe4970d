import math

import numpy as np
import pytest
from safsim.entities.traffic import Controls, Exercise, Seat
from safsim.protocol.observation import GREEN, RED, SPEED, YELLOW
from safsim.protocol.records import ENTITY_STATE, OBSERVATION, OFF_ROAD
from safsim.scenarios import Scenario, load_scenario

NOBODY = np.zeros(0, ENTITY_STATE)
FIELD = {"roads": [{"points": [[0, 0], [5000, 0]], "one_way": True}]}


class Hands:
    def __init__(self, controls):
        self.controls = controls


def drive(seconds, vehicle, controls, chart=FIELD, route=()):
    scenario = Scenario.model_validate({"map": chart, "operators": [{"vehicle": vehicle, "route": route}]})
    seat = Seat(scenario, 0, Hands(controls))
    for _ in range(round(seconds * 10)):
        seat.step(NOBODY)
    return seat


def holding(speed, steering):
    return lambda seen: Controls(float(seen[SPEED] < speed), 0.0, steering if seen[SPEED] > 0.9 * speed else 0.0)


def stand_ins_log(name, style, **overrides):
    scenario = load_scenario(name, **overrides)
    operator = scenario.operators[0].model_copy(update={"stand_in": style})
    exercise = Exercise(scenario.model_copy(update={"operators": (operator,)}))
    records = []
    while not exercise.finished:
        exercise.step()
        records.append(exercise.seats[0].observations.tobytes())
    return np.frombuffer(b"".join(records), OBSERVATION), exercise


def test_a_car_turns_on_its_lock_until_its_grip_runs_out():
    (slow,), (fast,) = (drive(8, "car", holding(speed, 1.0)).states for speed in (3, 20))
    assert slow["speed"] / slow["yaw_rate"] == pytest.approx(2.7 / math.tan(0.6), 0.1)
    assert fast["speed"] * fast["yaw_rate"] == pytest.approx(8, 0.02)
    assert drive(2, "car", lambda _: Controls(steering=1.0)).states["heading"] == 0


def test_a_tracked_vehicle_pivots_and_slows_to_turn_at_full_speed():
    (pivoted,) = drive(2, "tracked", lambda _: Controls(steering=-1.0)).states
    assert (pivoted["heading"], pivoted["y"]) == pytest.approx((-1.4, 0))
    assert drive(30, "tracked", lambda _: Controls(1.0)).states["speed"] == pytest.approx(18.6)
    (turning,) = drive(30, "tracked", lambda _: Controls(1.0, 0.0, 0.2)).states
    assert (turning["speed"], turning["yaw_rate"]) == pytest.approx((18.6 - 0.14 * 2.8 * 1.5 / 2, 0.14), 0.01)


def test_controls_that_are_not_numbers_stop_the_vehicle():
    seat = drive(3, "car", lambda _: Controls(math.nan, 0.0, math.inf))
    assert seat.observations[["speed", "throttle", "brake", "steering"]].tolist() == [(0, 0, 1, 0)]


def test_driving_straight_on_at_a_corner_is_leaving_the_road():
    seat = drive(25, "car", holding(10, 0.0), {"roads": [{"points": [[0, 0], [100, 0], [100, 100]], "one_way": True}]})
    assert seat.states["flags"] & OFF_ROAD
    assert seat.counters.off_road == 1


def test_an_operator_who_ignores_the_route_is_followed_onto_the_road_taken(crossroads):
    seat = drive(25, "car", holding(10, 0.0), crossroads(), route=[[-100, 0], [0, 200]])
    assert seat.counters.off_road == 0
    (seen,) = seat.observations
    assert (seen["x"] > 100, seen["centre_offset"], seen["segment_heading"]) == (True, pytest.approx(0, abs=0.01), 0)


@pytest.mark.parametrize("style", ["careful", "average", "hasty"])
def test_the_training_drive_exercises_every_context(style):
    log, exercise = stand_ins_log("training-drive", style)
    assert exercise.seats[0].finished
    assert (exercise.counters.collisions, exercise.counters.off_road) == (0, 0)
    assert log["speed"].sum() * 0.1 == pytest.approx(15_000, 0.02)
    assert np.array_equal(log["sequence"], np.arange(len(log)))
    assert len(set(log["speed_limit"])) >= 5
    assert ((log["lead_speed"] == 0) & (log["speed"] == 0)).sum() > 100

    passings = np.flatnonzero((log["light_distance"][:-1] < 3) & np.isnan(log["light_distance"][1:]))
    outcomes = set()
    for start, passing in zip([0, *passings], passings, strict=False):
        approach = log[start + 1 : passing + 1]
        if YELLOW in approach["light_state"]:
            outcomes.add((approach["speed"][-250:].min() < 0.5, approach["turn_distance"][-1] < 30))
    assert len(outcomes) == 4, "it should both stop and run, with and without a turn after the light"
    assert {GREEN, YELLOW, RED} < set(log["light_state"])


def test_a_stand_in_is_repeatable_and_varies_with_the_seed():
    first, again, other = (stand_ins_log("training-drive", "average", seed=seed, duration=30)[0] for seed in (1, 1, 2))
    assert first.tobytes() == again.tobytes()
    assert 0.01 < np.abs(first["speed"] - other["speed"]).mean() < 1


def test_on_the_road_march_all_steer_themselves_to_the_end():
    log, exercise = stand_ins_log("road-march", "average")
    counters = exercise.counters
    assert (counters.collisions, counters.off_road, counters.left, counters.safety_steps) == (0, 0, 5, 0)
    assert np.median(log["speed"]) == pytest.approx(8, 0.05)


def test_traffic_makes_way_for_an_operator_in_the_city(run):
    exercise = run(map={"grid": {"size": [3, 3]}}, populations=[{"count": 60}], operators=[{}]).drive(900)
    assert (exercise.counters.collisions, exercise.counters.off_road) == (0, 0)
    assert exercise.exercise.seats[0].counters.summary()["mean_speed"] > 4
