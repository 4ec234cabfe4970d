import copy
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.entities import Agent, doctrine_agent, load_agent
from safsim.entities.agent import ACTION_ROWS
from safsim.entities.describe import describe
from safsim.entities.export import as_python
from safsim.entities.motion import advance
from safsim.protocol.errors import InputError
from safsim.protocol.observation import COLUMNS


def agent_of(*contexts, **habits):
    return Agent.from_json(
        json.dumps({"name": "test", "habits": habits, "speed": {"kind": "cxbr", "contexts": contexts}})
    )


def drive(agent, steps, observe, speed=0.0):
    """Positions and speeds, with `observe` given the time and the position."""
    position, speed, states = 0.0, float(speed), []
    for step in range(steps):
        speed, covered = advance(speed, agent.step({"speed": speed, **observe(step / 10, position)}, 0.1).acceleration)
        position += covered
        states.append((position, speed))
    return np.array(states).T


def test_doctrine_stops_short_of_a_red_light_and_leaves_on_green():
    def light(t, position):
        seen = {"light_distance": 90 - position, "light_state": "red" if t < 30 else "green"}
        return {"speed_limit": 13.9} | (seen if position <= 90 else {})

    position, speed = drive(doctrine_agent(), 600, light, speed=13.9)
    assert 86 < position[295] < 90 and speed[295] < 0.1
    assert speed[-1] == pytest.approx(13.9, abs=0.1)


@pytest.mark.parametrize(("distance", "context"), [(20, "Traffic-Light-Driving"), (60, "Red-Light-Driving")])
def test_doctrine_runs_only_a_yellow_light_that_is_too_near(distance, context):
    action = doctrine_agent().step(
        {"speed": 13.9, "speed_limit": 13.9, "light_distance": distance, "light_state": "yellow"}
    )
    assert action.context == context
    assert (action.acceleration < -0.5) == (context == "Red-Light-Driving")
    assert action.yaw_rate == 0


def test_doctrine_keeps_the_gap_that_idm_predicts():
    position, _ = drive(
        doctrine_agent(), 2000, lambda t, x: {"speed_limit": 20, "lead_gap": 50 + 10 * t - x, "lead_speed": 10}
    )
    assert 50 + 10 * 200 - position[-1] == pytest.approx((2 + 1.2 * 10) / math.sqrt(1 - 0.5**4), abs=0.05)


def test_doctrine_slows_for_a_turn():
    def turn(_, position):
        return {"speed_limit": 16} | ({"turn_distance": 100 - position, "turn_angle": -1.57} if position <= 100 else {})

    position, speed = drive(doctrine_agent(), 300, turn, speed=16)
    assert 4 < np.interp(100, position, speed) < 6.5
    assert speed[-1] > 15 and (np.diff(speed[position > 108]) > 0).all()


def test_a_context_stays_engaged_until_it_leaves_or_its_need_fails():
    agent = agent_of(
        {"name": "Cruise", "action": "1"},
        {"name": "Brake", "needs": "light_in_sight", "enter": "speed > 10", "leave": "speed < 2", "action": "-2"},
    )
    speeds, in_sight = (5, 11, 5, 1, 5, 11, 5, 5), (1, 1, 1, 1, 1, 1, 0, 1)
    actions = [
        agent.step({"speed": v, "light_distance": 50 if seen else None})
        for v, seen in zip(speeds, in_sight, strict=True)
    ]
    assert "".join(action.context[0] for action in actions) == "CBBCCBCC"
    assert [action.acceleration for action in actions[:2]] == [1, -2]


def test_only_a_permitted_successor_takes_over():
    agent = agent_of(
        {"name": "A", "action": "0", "successors": ["B"]},
        {"name": "B", "needs": "speed > 5", "action": "0"},
        {"name": "C", "needs": "light_in_sight", "action": "0"},
    )
    steps = [
        {"speed": 0},
        {"speed": 0, "light_distance": 9},
        {"speed": 6, "light_distance": 9},
        {"speed": 6, "light_distance": 9},
    ]
    assert [agent.step(observation).context for observation in steps] == ["A", "A", "B", "C"]


def test_a_context_calls_those_beneath_it_and_the_lower_acceleration_wins_beside_them():
    inner = {"name": "Inner", "needs": "light_red", "action": "otherwise - 1"}
    agent = agent_of(
        {"name": "Cruise", "action": "2"},
        {"name": "Outer", "needs": "light_in_sight", "action": "sub_context / 4", "contexts": [inner]},
        {"name": "Follow", "needs": "lead_in_sight", "beside": True, "action": "lead_gap - 10"},
    )
    red = {"light_distance": 9, "light_state": "red"}
    assert agent.step(red | {"lead_gap": 30}) == (0.25, 0, "Inner")
    assert agent.step(red | {"lead_gap": 7}) == (-3, 0, "Follow")
    assert agent.step(red | {"light_state": "green"}) == (0.5, 0, "Outer")


def test_a_change_of_light_is_noticed_after_the_reaction_time():
    agent = agent_of({"name": "Go", "action": "light_green"}, reaction_time=0.3)
    states = ["red"] * 5 + ["green"] * 5
    assert [agent.step({"light_distance": 5, "light_state": state}).acceleration for state in states] == [0] * 8 + [
        1
    ] * 2


def test_agents_decide_ten_times_a_second_whatever_the_step():
    def counted(dt, steps):
        agent = agent_of({"name": "Count", "action": "light_age"})
        return [round(agent.step({"light_distance": 5}, dt).acceleration, 3) for _ in range(steps)]

    assert counted(0.1, 3) == [0.1, 0.2, 0.3]
    assert counted(0.05, 5) == [0.1, 0.1, 0.2, 0.2, 0.3]
    assert counted(0.3, 3) == [0.1, 0.4, 0.7]


@pytest.fixture(scope="module")
def agents(learned_path):
    wild = agent_of({"name": "Wild", "action": "square(square(square(square(1e9 * speed)))) * (lead_gap - lead_gap)"})
    return doctrine_agent(), load_agent(learned_path), wild


@given(st.lists(st.dictionaries(st.sampled_from(COLUMNS), st.floats() | st.none()), min_size=1, max_size=5))
def test_actions_are_finite_for_any_observation(agents, observations):
    for agent in agents:
        agent.reset(seed=1, variability=True)
        for observation in [*observations, {"speed": 5.0}]:
            action = agent.step(observation, 0.1)
            assert -9.001 <= action.acceleration <= 4.001 and math.isfinite(action.yaw_rate)


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ({"sped": 3}, "did you mean 'speed'"),
        ({"light_state": "blue"}, "green, yellow or red"),
        ({"speed": "x"}, "speed"),
    ],
)
def test_a_bad_observation_is_refused(observation, cause):
    with pytest.raises(InputError, match=cause):
        doctrine_agent().step(observation)


def test_variability_is_off_unless_asked_and_follows_its_seed():
    agent = agent_of({"name": "Cruise", "action": "below_limit"}, speed_spread=0.08, haste_time=10)

    def speeds(**options):
        agent.reset(**options)
        return drive(agent, 12_000, lambda *_: {"speed_limit": 10}, speed=10)[1]

    assert np.ptp(speeds(seed=3)) == 0
    varied = speeds(seed=3, variability=True)
    assert varied.std() == pytest.approx(0.8, rel=0.25)
    assert (varied == speeds(seed=3, variability=True)).all() and (varied != speeds(seed=4, variability=True)).any()


def test_a_fleet_decides_as_single_agents_do(agents):
    agent, lanes = agents[1], 150
    observations = np.float32(np.random.default_rng(0).uniform(0, 3, (8, len(COLUMNS), lanes)) ** 3)
    memory, actions = np.zeros((agent.memory_rows, lanes), np.float32), np.zeros((ACTION_ROWS, lanes), np.float32)
    for step in observations:
        agent.decide(step, memory, actions, 0, 70)
        agent.decide(step, memory, actions, 70, lanes)
    for lane in (0, 69, 70, 149):
        agent.reset()
        last = [agent.step(dict(zip(COLUMNS, step[:, lane], strict=True))) for step in observations][-1]
        assert last[:2] == tuple(actions[:2, lane])


def test_copies_are_the_same_driver(agents):
    for twin in (copy.deepcopy(agents[1]), pickle.loads(pickle.dumps(agents[1]))):
        assert twin.to_json() == agents[1].to_json()


def test_the_exported_module_drives_the_same_with_the_standard_library_alone(agents, training_log, tmp_path):
    script = """
import csv, json, sys
sys.path.insert(0, sys.argv[1])
from exported import Agent
agent = Agent()
print(json.dumps([agent.step(row, 0.1) for row in csv.DictReader(open(sys.argv[2]))]))
"""
    header, *rows = training_log.read_text().splitlines()
    rows = rows[1000:3000] + rows[-2500:-1500]
    (tmp_path / "part.csv").write_text("\n".join([header, *rows]))
    for agent in agents:
        (tmp_path / "exported.py").write_text(as_python(agent.file), encoding="utf-8")
        output = subprocess.check_output([sys.executable, "-BIS", "-c", script, tmp_path, tmp_path / "part.csv"])
        agent.reset()
        own = [list(agent.step(dict(zip(header.split(","), row.split(","), strict=True)))) for row in rows]
        assert json.loads(output) == own


def test_a_name_stays_text_in_the_description_and_the_export():
    file = doctrine_agent().file.model_copy(update={"name": 'x"""\nraise SystemExit\r\x1b[2J'})
    assert "\x1b" not in describe(file)
    module = {}
    exec(as_python(file), module)
    assert module["Agent"]().step({"speed": 0}).acceleration == 2


def test_a_description_shows_a_doctrine_rule_once_it_is_edited():
    base = doctrine_agent().file.speed.context_base()
    stock, changed = (
        doctrine_agent().file.model_copy(update={"speed": each})
        for each in (base, base.changed("Car-Following", action=-1.5))
    )
    assert "acceleration [m/s²] =" not in describe(stock) and "acceleration [m/s²] = -1.5" in describe(changed)


def edited(**changes):
    contexts = [{"name": "Cruise", "action": "1"}, {"name": "Other"} | changes.pop("context", {})]
    return json.dumps({"name": "a", "speed": {"kind": "cxbr", "contexts": contexts}} | changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[1]", "not a safsim agent file"),
        (" " * 2_000_000, "larger than the limit"),
        (edited(version=2), "version 2"),
        (edited(habits={"pedal_lg": 1}), "habits: unknown key 'pedal_lg'; the nearest valid one is 'pedal_lag'"),
        (edited(habits={"pedal_lag": math.nan}), "habits.pedal_lag"),
        (edited(context={"action": "sped"}), r"contexts\[2\].action: unknown sensor 'sped'; did you mean 'speed'"),
        (edited(context={"action": "open('x')"}), "unknown function 'open'"),
        (edited(context={"name": "cruise"}), "two contexts are named"),
        (edited(context={"name": "Previous Cruise"}), "the word Previous"),
        (edited(context={"successors": ["Nowhere"]}), "not one of its siblings"),
        (edited(speed={"kind": "cxbr", "contexts": [{"name": "A", "action": "free_road"}]}), "depends on itself"),
    ],
    ids=range(13),
)
def test_a_malformed_agent_gives_one_error_that_names_the_file(tmp_path, text, message):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=message) as error:
        load_agent(path)
    assert str(error.value).startswith(str(path)) and "\n" not in str(error.value)


def test_an_agent_saved_by_a_windows_editor_loads(tmp_path):
    text = doctrine_agent().to_json()
    (tmp_path / "a.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_agent(tmp_path / "a.json").to_json() == text
