import numpy as np
import pytest
from safsim.entities import Agent, doctrine_agent, load_agent
from safsim.entities.cxbr.contexts import Habits
from safsim.entities.motion import advance
from safsim.entities.programs.assembler import assemble
from safsim.entities.programs.expression import parse
from safsim.learner import evaluate
from safsim.learner.closed_loop.course import GREEN_AT, LINE_M, RED_AT, TRIGGER_M, YELLOW_AT, drives_from, usual_limit
from safsim.learner.closed_loop.episodes import logged_episode, pack
from safsim.learner.closed_loop.own_drive import own_drive
from safsim.learner.closed_loop.rollout import code_of, score
from safsim.learner.closed_loop.tuning import tune_constants
from safsim.learner.coverage import coverage_notes
from safsim.learner.evaluation import evaluate_on
from safsim.learner.idm import calibrate_idm
from safsim.learner.logs.read import tracks_by_driver
from safsim.learner.logs.tidy import write_tidy
from safsim.learner.logs.track import Track
from safsim.protocol.errors import InputError
from safsim.protocol.observation import COLUMNS
from safsim.protocol.recording import Recording

LIGHTS = [(300, 70, 8), (600, 15, 5), (900, 50, 12), (1200, 60, 10)]
TURNS = [(450, 1.5), (915, -1.2)]


@pytest.fixture(scope="module")
def logged(drive_through):
    return drives_from([drive_through(doctrine_agent(), 1400, LIGHTS, TURNS)])[0]


def test_a_course_holds_what_the_driver_met(logged):
    lights = logged.course.lights
    assert lights[:, LINE_M] == pytest.approx([300, 600, 900, 1200])
    assert lights[:, TRIGGER_M] == pytest.approx([70, 15, 50, 60], abs=0.7)
    assert logged.course.turns == pytest.approx(np.array(TURNS))
    # The second light was run, so its phases are the medians of the others'.
    assert lights[:, [YELLOW_AT, RED_AT, GREEN_AT]].tolist() == [[0, 30, 110], [0, 30, 130], [0, 30, 150], [0, 30, 130]]


def test_a_driver_scores_zero_on_its_own_log_and_another_does_not(logged):
    lanes = pack([logged_episode(logged, 0, 400), logged_episode(logged, 560, 900)])
    assert score(doctrine_agent().program, lanes)[0] < 0.002
    assert score(doctrine_agent(limit_factor=0.9).program, lanes)[0] > 0.5
    figures = evaluate_on(doctrine_agent(), [logged]).figures
    assert figures["speed_rms_kmh"] < 0.01 and figures["same_choice_at_yellow"] == 1 and figures["finished"]


def test_a_parked_agent_gets_a_defined_and_bad_score(logged):
    parked = Agent.from_json(
        '{"name": "parked", "speed": {"kind": "cxbr", "contexts": [{"name": "Park", "action": "-1"}]}}'
    )
    figures = evaluate_on(parked, [logged]).figures
    assert (figures["correlation"], figures["finished"]) == (0, False)
    assert figures["speed_rms_kmh"] > 30


def test_tuning_finds_the_constants_that_drove(drive_through):
    drive = drives_from([drive_through(doctrine_agent(max_acceleration=1.3, limit_factor=1.1), 400)])[0]
    rule = parse("gain * (1 - square(square(limit_share / factor)))")
    listing = Habits().model_dump() | {"commanded_acceleration": rule, "gain": 2.5, "factor": 0.8}
    program = assemble(listing, ("commanded_acceleration",))
    rows = np.array([program.first_constant_row + program.parameters[name] for name in ("gain", "factor")])
    values = np.float32([2.5, 0.8])
    tune_constants(code_of(program), pack([logged_episode(drive, 0, 300)]), rows, values, 20)
    assert values == pytest.approx([1.3, 1.1], rel=0.01)


def test_calibration_finds_the_parameters_that_drove(drive_through):
    truth = {"max_acceleration": 1.2, "limit_factor": 1.15, "stop_margin": 5.0}
    speed, _ = calibrate_idm(drives_from([drive_through(doctrine_agent(**truth), 1400, LIGHTS, TURNS)]), seed=0)
    assert {name: getattr(speed, name) for name in truth} == pytest.approx(truth, rel=0.1)
    assert speed.standstill_gap == doctrine_agent().file.speed.standstill_gap  # no leader was seen


def test_stopping_only_when_turning_draws_a_warning(drive_through):
    lines = np.arange(1, 9) * 300
    lights = [(line, 70 if number % 2 else 15, 12) for number, line in enumerate(lines)]

    def notes(turning):
        track = drive_through(doctrine_agent(), 2500, lights, [(line + 14, 1.5) for line in turning])
        return " ".join(coverage_notes(drives_from([track])))

    assert "stopped at yellow lights only when turning" in notes(lines[1::2])
    assert "only when" not in notes(lines[:4])
    assert "one speed limit, 50 km/h" in notes(lines[:4])


SCENARIO = """
duration = 200
safety_layer = false
variability = false
[map]
signals = [
    { at = [250, 0], trigger = 70, phases = [["green", 0], ["yellow", 3], ["red", 9], ["green", 0]] },
    { at = [500, 0], trigger = 14, phases = [["green", 0], ["yellow", 3], ["red", 9], ["green", 0]] },
]
[[map.roads]]
one_way = true
lane_width = 5.0
corner_radius = 14.0
speed_limit = 13.9
points = [[0, 0], [700, 0], [700, 2500]]
[[populations]]
count = 1
route = [[0, 0], [700, 2500]]
observed = true
[[convoys]]
name = "lead"
count = 1
vehicle = "car"
route = [[700, 300]]
wait_for_follower = 40
orders = [{ at = 0, order = "speed", speed = 9 }, { at = 30, order = "halt" }, { at = 45, order = "resume" }]
"""


def test_one_trajectory_in_a_live_saf_in_the_kernel_and_through_step(safsim, learned_path, tmp_path):
    scenario = SCENARIO.replace("observed = true", f"observed = true\ndrivers = {{ '{learned_path}' = 1 }}")
    (tmp_path / "one.toml").write_text(scenario)
    safsim("run", tmp_path / "one.toml", "--lockstep", "--record", tmp_path / "live.mcap")
    (entity,) = np.unique(Recording(tmp_path / "live.mcap").observations()["id"])
    ((live,),) = tracks_by_driver([tmp_path / "live.mcap"], f"vehicle-{entity}").values()
    assert all(live.has(column) for column in ("light_distance", "turn_distance", "lead_gap"))
    agent = load_agent(learned_path)

    speeds = [live["speed"][0]]
    for row in live.observations().T[:-1]:
        action = agent.step(dict(zip(COLUMNS, row, strict=True)) | {"speed": speeds[-1]})
        speeds.append(advance(speeds[-1], action.acceleration)[0])
    assert speeds == pytest.approx(live["speed"], abs=1e-3)

    kernel = own_drive(agent.program, drives_from([live])[0], "kernel").track["speed"]
    assert len(kernel) == pytest.approx(len(live), abs=1)
    assert kernel[: len(live) - 1] == pytest.approx(live["speed"][:-1], abs=0.02)


def test_the_fit_in_the_file_is_that_of_an_independent_replay(learned_path, training_recording):
    agent = load_agent(learned_path)
    figures = evaluate(agent, training_recording).figures
    assert agent.file.origin.fit == {name: figures[name] for name in ("time_rms_s", "speed_rms_kmh", "gap_rms_m")}


def steady_track(seconds, speed=10.0, **columns):
    t = np.arange(round(seconds * 10)) / 10
    return Track(
        "simulated", "1", {"t": t, "speed": np.full(len(t), speed)} | {name: of(t) for name, of in columns.items()}
    )


def test_a_red_light_that_the_driver_ran_turns_green_for_an_agent_that_stops():
    track = steady_track(
        30,
        light_distance=lambda t: np.where(t < 9, 90 - 10 * t, np.nan),
        light_state=lambda t: np.where(t < 9, 2, np.nan),
    )
    result = evaluate_on(doctrine_agent(stop_margin=8), drives_from([track]))
    assert result.figures["finished"] and result.own_drives[0].track["speed"].min() < 5


def test_without_a_limit_an_agent_assumes_its_drivers_cruising_speed():
    assert usual_limit(drives_from([steady_track(30, speed=12.0)])) == 12
    assert usual_limit(drives_from([steady_track(30, lead_gap=lambda t: 15 + 0 * t)])) == 14


@pytest.mark.parametrize("track", [steady_track(60, speed=0.0), steady_track(0.5)], ids=["standing", "brief"])
def test_a_log_with_nothing_to_compare_is_refused(track, tmp_path):
    write_tidy([track], tmp_path / "log.csv")
    with pytest.raises(InputError, match="too little to use"):
        evaluate(doctrine_agent(), tmp_path / "log.csv")
