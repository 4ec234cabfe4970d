import math
from dataclasses import replace

import numpy as np
import pytest
from safsim.entities import Agent, doctrine_agent
from safsim.entities.agent_file import DoctrineSteering
from safsim.entities.traffic import Exercise
from safsim.learner.logs.read import tracks_by_driver
from safsim.learner.neural import calibrate_follower, drive_route, learn_networks, learn_steering, why_no_steering
from safsim.learner.route import line_of, observe_route, route_of, turns_of, with_route
from safsim.scenarios import load_scenario


@pytest.fixture(scope="module")
def training(simulated_drive):
    """Left turns only, in one direction of travel each."""
    return [simulated_drive(200, (16, 90), 200, (16, 70), 200, (16, 100), 200)]


@pytest.fixture(scope="module")
def agent(training):
    return Agent(learn_networks(training, seed=1, threads=2))


def steered_by(steering):
    return Agent(doctrine_agent().file.model_copy(update={"steering": steering}))


def test_one_seed_gives_one_agent_on_any_number_of_threads(training, agent):
    assert Agent(learn_networks(training, seed=1, threads=1)).to_json() == agent.to_json()


def test_it_takes_unseen_turns_to_either_side_more_like_its_driver_than_doctrine(simulated_drive, training, agent):
    unseen = simulated_drive(120, (16, -90), 150, (16, 80), 150, (16, -75), 100, heading=-2.5)
    networks, stock = drive_route(agent, unseen), drive_route(doctrine_agent(), unseen)
    calibrated = drive_route(steered_by(calibrate_follower(training)), unseen, own_speed=False)
    assert networks.finished
    assert networks.lateral_rms < calibrated.lateral_rms < stock.lateral_rms / 2
    assert networks.speed_rms < 0.6
    assert math.isnan(calibrated.speed_rms)


def test_it_hugs_the_side_of_the_road_as_its_driver_does(training):
    track = with_route(training[0])
    right = {"x": track["x"] + 1.2 * np.sin(track["heading"]), "y": track["y"] - 1.2 * np.cos(track["heading"])}
    seen = observe_route(route_of(track, line_of(track)), np.c_[right["x"], right["y"]])[1]
    track = replace(track, columns=track.columns | right | seen)
    own = drive_route(steered_by(learn_steering([track])), track).track
    assert np.median(own["centre_offset"]) == pytest.approx(-1.2, abs=0.1)


def test_the_closed_loop_agrees_with_agent_step(simulated_drive, agent):
    own = drive_route(agent, simulated_drive(80, (16, -90), 60)).track
    agent.reset()
    actions = [agent.step({name: values[at] for name, values in own.columns.items()}) for at in range(len(own) - 1)]
    acceleration, yaw_rate = np.array([action[:2] for action in actions]).T
    assert np.diff(own["speed"]) == pytest.approx(acceleration / 10, abs=1e-4)
    assert np.diff(own["heading"]) == pytest.approx(yaw_rate / 10, abs=1e-4)
    assert np.hypot(np.diff(own["x"]), np.diff(own["y"])).sum() == pytest.approx(own.travelled()[-1], rel=1e-4)


@pytest.mark.parametrize("order", [3.0, 10.0, 22.0])
@pytest.mark.parametrize(("offset", "heading"), [(0, 0), (8, 0), (-9, 1.2), (60, 3.0)])
def test_from_rest_anywhere_it_settles_on_the_line_at_the_ordered_speed(agent, order, offset, heading):
    agent.reset()
    speed, straight = 0.0, {"speed_limit": order, "segment_heading": 0, "next_heading": 2, "waypoint_distance": 500}
    for _ in range(1000):
        action = agent.step(straight | {"speed": speed, "heading": heading, "centre_offset": offset})
        speed, heading = max(speed + action.acceleration / 10, 0), heading + action.yaw_rate / 10
        offset += speed * math.sin(heading) / 10
    assert abs(offset) < 0.4
    assert speed == pytest.approx(order, rel=0.06)


def test_it_holds_the_road_for_a_whole_march_in_an_exercise(agent, tmp_path):
    agent.save(tmp_path / "networks.json")
    exercise = Exercise(load_scenario("road-march", agents=[tmp_path / "networks.json"], duration=900))
    while not exercise.finished:
        exercise.step()
    counters = exercise.counters
    assert (counters.off_road, counters.collisions, len(exercise.states)) == (0, 0, 0)


def test_an_agent_that_cannot_turn_is_not_scored_only_on_what_it_reached(simulated_drive):
    result = drive_route(steered_by(DoctrineSteering(gain=1e-6)), simulated_drive(50, (16, 90), 200))
    assert not result.finished
    assert result.lateral_rms > 50


def test_where_a_light_held_the_driver_up_the_agent_is_given_that_speed(simulated_drive, agent):
    track = simulated_drive(300, cruise=4.0, cornering=4.0)
    red = {"light_distance": np.where(track["t"] < 30, 20.0, np.nan), "light_state": np.full(len(track), 2.0)}
    speed = drive_route(agent, replace(track, columns=track.columns | red)).track["speed"]
    assert speed[:290] == pytest.approx(4.0)
    assert speed[-1] > 9


def test_calibration_recovers_the_line_of_a_follower_with_other_settings(simulated_drive):
    road = with_route(simulated_drive(80, (16, 90), 120, (16, -60), 80))
    truth = DoctrineSteering(switch_distance=11, look_ahead=16, gain=0.7)
    found = calibrate_follower([drive_route(steered_by(truth), road, own_speed=False).track])
    assert (found.switch_distance, found.look_ahead, found.gain) == pytest.approx((11, 16, 0.7), rel=0.15)


def test_what_a_log_lacks_for_steering_is_named(simulated_drive, training):
    straight = simulated_drive(300)
    blind = replace(straight, columns={name: straight[name] for name in ("t", "speed")})
    assert why_no_steering(training) is None
    assert "no positions" in why_no_steering([blind])
    assert drive_route(doctrine_agent(), blind) is None
    with pytest.raises(ValueError, match="no turn of 20 degrees"):
        learn_steering([straight])


@pytest.mark.slow
def test_on_real_turns_of_unseen_vehicles_it_halves_the_error_of_doctrine(shared):
    (tracks,) = tracks_by_driver([shared / "data" / "junction" / "tracks.csv"]).values()
    turning = [track for track in tracks if (line := line_of(track)) and len(turns_of(line)) == 1]
    unseen = turning[::3]
    seen = [track for track in tracks if track.run not in {track.run for track in unseen}]
    network, calibrated, stock = (
        np.mean([drive_route(steered_by(steering), track, own_speed=False).lateral_rms for track in unseen])
        for steering in (learn_steering(seen), calibrate_follower(seen), DoctrineSteering())
    )
    assert network < min(stock / 2, calibrated)
