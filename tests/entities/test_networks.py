import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.entities import Agent, doctrine_agent
from safsim.entities.agent_file import AgentFile
from safsim.entities.neural.networks import Network, NeuralSpeed, NeuralSteering
from safsim.entities.neural.operations import sigmoid
from safsim.protocol.errors import InputError
from safsim.protocol.observation import COLUMNS

WEIGHTS = np.random.default_rng(0).normal(0, 0.4, (6, 6))
NEAR_A_TURN = {"speed": 6, "speed_limit": 12, "waypoint_distance": 30, "centre_offset": -1.5}
HEADINGS = {"heading": 1.0, "segment_heading": 1.2, "next_heading": 2.4}


def neural_agent(variant="difference", weights=WEIGHTS):
    network = Network.from_weights(weights)
    speed = NeuralSpeed(variant=variant, reach=60, network=network)
    steering = NeuralSteering(variant=variant, reach=40, ordered_speed=8, network=network)
    return Agent(AgentFile(name="networks", speed=speed, steering=steering))


AGENTS = {variant: neural_agent(variant) for variant in ("difference", "ratio")}


def first_action(agent, observation):
    agent.reset()
    return agent.step(observation)


def by_the_papers_equations(inputs):
    hidden = 1 / (1 + np.exp(-(WEIGHTS[:5] @ [*inputs, 1])))
    return WEIGHTS[5] @ [*hidden, 1]


def test_the_sigmoid_is_the_logistic_function():
    values = np.linspace(-40, 40, 2001)
    assert [sigmoid(value) for value in np.float32(values)] == pytest.approx(1 / (1 + np.exp(-values)), abs=1e-6)


@pytest.mark.parametrize(("variant", "headings"), [("difference", [0.2, 1.4]), ("ratio", [1.2, 2.4])])
def test_an_agent_computes_the_papers_networks(variant, headings):
    action = first_action(Agent.from_json(AGENTS[variant].to_json()), NEAR_A_TURN | HEADINGS)
    assert action.acceleration == pytest.approx(by_the_papers_equations([30 / 60, -1.5 / 12, 0.5, *headings]), abs=1e-5)
    assert action.yaw_rate == pytest.approx(
        6 * by_the_papers_equations([30 / 40, -1.5 / 8, 6 / 8, *headings]), abs=1e-5
    )


@pytest.mark.parametrize("rotation", [-1.0, 2.0, 2.2, -3.9, 20.0])
def test_rotating_the_map_changes_only_the_ratio_variant(rotation):
    rotated = NEAR_A_TURN | {name: math.remainder(value + rotation, math.tau) for name, value in HEADINGS.items()}
    for variant, agent in AGENTS.items():
        before, after = first_action(agent, NEAR_A_TURN | HEADINGS), first_action(agent, rotated)
        assert (after[:2] == pytest.approx(before[:2], abs=1e-5)) == (variant == "difference")


@pytest.mark.parametrize("variant", AGENTS)
@given(st.lists(st.dictionaries(st.sampled_from(COLUMNS), st.floats() | st.just(0.0)), min_size=1, max_size=3))
def test_actions_are_finite_for_any_observation(variant, observations):
    AGENTS[variant].reset()
    for observation in observations:
        action = AGENTS[variant].step(observation)
        assert -9 <= action.acceleration <= 4
        assert math.isfinite(action.yaw_rate)


@pytest.mark.parametrize("variant", AGENTS)
def test_it_does_not_turn_without_a_route_or_at_rest(variant):
    assert first_action(AGENTS[variant], {"speed": 10, "centre_offset": 30}).yaw_rate == 0
    assert first_action(AGENTS[variant], NEAR_A_TURN | HEADINGS | {"speed": 0}).yaw_rate == 0


def test_far_off_the_line_doctrine_steers_back():
    astray = NEAR_A_TURN | HEADINGS | {"centre_offset": 25}
    assert first_action(AGENTS["difference"], astray).yaw_rate == first_action(doctrine_agent(), astray).yaw_rate < 0


def test_whatever_the_speed_network_says_it_neither_stalls_nor_runs_away_nor_ignores_traffic():
    timid, reckless = (neural_agent(weights=np.r_[np.zeros(35), bias]) for bias in (-5, 5))
    cruising = {"speed": 12, "speed_limit": 14}
    assert first_action(timid, cruising | {"speed": 0}).acceleration > 0
    assert first_action(reckless, cruising).acceleration > 0
    for danger, context in (
        ({"speed": 15}, "Urban-Driving"),
        (HEADINGS | {"waypoint_distance": 20}, "Urban-Driving"),
        ({"light_distance": 30, "light_state": "red"}, "Red-Light-Driving"),
        ({"lead_gap": 15, "lead_speed": 3}, "Car-Following"),
    ):
        action = first_action(reckless, cruising | danger)
        assert (action.acceleration < 0, action.context) == (True, context)


def test_a_network_of_another_shape_is_refused_with_its_place():
    file = json.loads(AGENTS["ratio"].to_json())
    file["steering"]["network"]["hidden"][2].pop()
    with pytest.raises(InputError, match=r"anna.json: steering.*hidden\[3\]: .*at least 6"):
        Agent.from_json(json.dumps(file), "anna.json")
