import json

import numpy as np
import pytest
from safsim.entities import doctrine_agent
from safsim.learner import Importing, evaluate
from safsim.learner.closed_loop.course import LINE_M
from safsim.learner.evaluation import drives_of
from safsim.learner.logs.read import read_log, tracks_by_driver
from safsim.learner.logs.track import Track
from safsim.learner.road.curves import curves_of
from safsim.learner.road.saving import scenario_text
from safsim.protocol.errors import InputError
from safsim.protocol.geodesy import Frame
from safsim.scenarios import load_scenario
from safsim.scenarios.network import build_network

# A simulated commute, as seconds and m/s: a town with a red light and a stop sign, then a faster road.
SECONDS = 0, 40, 50, 70, 80, 120, 128, 136, 170, 182, 320
SPEEDS = 12, 12, 0, 0, 12, 12, 2, 12, 12, 24, 24
LIGHT_M, SIGN_M, TURN_M, FASTER_M = 540, 1136, 1400, 1650


def commute(noise_m=0.0, drift=0.0):
    """Its t, x, y and speed at 1 Hz, with one right angle to the left."""
    t = np.arange(0, SECONDS[-1], 0.01)
    speed = np.interp(t, SECONDS, SPEEDS) * (1 + drift * np.sin(t / 5))
    heading = np.interp(np.cumsum(speed) / 100, [TURN_M - 15, TURN_M + 15], [0, np.pi / 2])
    x, y = np.cumsum(speed * [np.cos(heading), np.sin(heading)], axis=1)[:, ::100] / 100
    errors = np.random.default_rng(2).normal(0, noise_m, (2, len(x)))
    return {"t": t[::100], "x": x + errors[0], "y": y + errors[1], "speed": speed[::100]}


def drive_of(path, importing=Importing()):  # noqa: B008
    ((track,),) = tracks_by_driver([path], importing=importing).values()
    return drives_of([track], path)[0]


def written(path, columns):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in (columns, *zip(*columns.values(), strict=True))))
    return path


@pytest.mark.parametrize("noise_m", [0, 2])
def test_the_road_of_a_phones_positions(tmp_path, noise_m):
    columns = commute(noise_m, drift=0.05)
    del columns["speed"]
    course = drive_of(written(tmp_path / "log.csv", columns)).course
    assert course.lights[:, LINE_M] == pytest.approx([LIGHT_M, SIGN_M], abs=15)
    assert course.turns[:, 0] == pytest.approx([TURN_M], abs=15)
    assert course.turns[:, 1] == pytest.approx([np.pi / 2], abs=0.15 + noise_m / 8)
    # The driver's drift of 5% is no part of the road.
    assert course.limits[:, 1] == pytest.approx([12, 24], abs=0.6)
    assert course.limits[1, 0] == pytest.approx(FASTER_M, abs=80)


def test_no_section_is_under_500_m_however_the_speed_changes():
    t = np.arange(6000) / 10
    (drive,) = drives_of([Track("simulated", "1", {"t": t, "speed": 20 + 12 * np.sin(t / 5 + np.sin(t / 40))})], "")
    starts = drive.course.limits[1:, 0]
    assert len(starts) > 3
    assert np.diff([0, *starts, drive.position[-1]]).min() >= 500


def test_a_wide_bend_is_gentle_turns_and_a_change_of_lane_is_none(simulated_drive):
    assert curves_of(simulated_drive(200, (150, -90), 200))[:, 1] == pytest.approx(-44 / 150, abs=0.02)
    assert curves_of(simulated_drive(200, (15, 90), 20, (15, -90), 200))[:, 1] == pytest.approx([1.5, -1.5], abs=0.1)
    assert not len(curves_of(simulated_drive(200, (120, 10), (120, -10), 200)))


def test_a_log_that_knows_its_traffic_is_given_no_stops_or_limits():
    columns = commute()
    (drive,) = drives_of([Track("simulated", "1", columns | {"lead_gap": columns["speed"] + 5})], "")
    assert not len(drive.course.lights)
    assert not drive.track.has("speed_limit")


def test_a_templates_empty_road_columns_do_not_stop_the_inference(tmp_path):
    empty = dict.fromkeys(("speed_limit", "light_distance", "light_state", "turn_distance"), [""] * SECONDS[-1])
    course = drive_of(written(tmp_path / "log.csv", commute() | empty)).course
    assert (len(course.limits), len(course.lights), len(course.turns)) == (2, 2, 1)


TOWN = """
[origin]
latitude = 48.1
longitude = 11.5
[map]
signals = [{ at = [300, 0] }, { at = [565, 0] }, { at = [700, -14] }]
roads = [
    { points = [[-50, 0], [300, 0], [565, 0], [900, 0]], speed_limit = 10 },
    { points = [[900, 0], [1404, 0], [1404, 1500]], speed_limit = 14 },
    { points = [[300, -100], [300, 0], [300, 100]], speed_limit = 5 },
    { points = [[620, -14], [880, -14]], speed_limit = 3 },
]
"""


def test_a_map_gives_its_signals_and_limits_and_the_rest_is_inferred(tmp_path):
    (tmp_path / "town.toml").write_text(TOWN)
    columns = commute(noise_m=2)
    columns["lat"], columns["lon"] = Frame(48.1, 11.5).to_geodetic(columns.pop("x"), columns.pop("y") - 2)
    drive = drive_of(written(tmp_path / "log.csv", columns), Importing(map=tmp_path / "town.toml"))
    assert drive.course.lights[:, LINE_M] == pytest.approx([288, 565, SIGN_M], abs=8)
    red = drive.position[drive.track["light_state"] == 2]
    assert (red.min(), red[red < 600].max()) == pytest.approx((465, LIGHT_M), abs=8)
    assert drive.course.limits[:, 1] == pytest.approx([10, 14, 24], abs=0.3)
    assert drive.course.limits[1:, 0] == pytest.approx([900, 2900], abs=30)
    columns["lat"] += 0.1
    with pytest.raises(InputError, match=r"town\.toml: only 0% of the driving lies on its roads"):
        drive_of(written(tmp_path / "log.csv", columns), Importing(map=tmp_path / "town.toml"))


@pytest.mark.parametrize(
    "pieces",
    [[150, (20, 180)] * 7, [300, (2, 180), 300], [100, (30, 270), 200]],
    ids=["laps", "there and back", "loop"],
)
def test_a_road_that_comes_back_over_itself_can_be_saved(tmp_path, simulated_drive, pieces):
    (drive,) = drives_of([simulated_drive(*pieces)], "")
    (tmp_path / "road.toml").write_text(scenario_text(drive, "doctrine", ""))
    network = build_network(load_scenario(tmp_path / "road.toml"))
    assert network.links["length"].sum() == pytest.approx(drive.position[-1], rel=0.02)


def test_a_phones_log_learns_an_agent_that_beats_doctrine_and_drives_its_saved_road(cli, tmp_path):
    log, agent, road = tmp_path / "commute.csv", tmp_path / "me.json", tmp_path / "road.toml"
    columns = commute(noise_m=1)
    columns["speed"] *= 3.6
    written(log, {"Time" if name == "t" else name: values for name, values in columns.items()})
    said = cli("learn", log, "--out", agent, "--effort", 0.2).stderr
    assert "speed in km/h" in said
    assert "limits: 2, stops: 2, curves: 1" in said
    figures = json.loads(cli("evaluate", agent, log, "--json").stdout)
    assert figures["finished"]
    assert figures["speed_rms_kmh"] < evaluate(doctrine_agent(), log).figures["speed_rms_kmh"]

    cli("road", log, "--agent", agent, "--out", road)
    cli("run", road, "--lockstep", "--record", tmp_path / "run.mcap")
    driven, *_ = read_log(tmp_path / "run.mcap")
    assert (driven["x"][-1], driven["y"][-1]) == pytest.approx((columns["x"][-1], columns["y"][-1]), abs=20)
    assert driven["speed"][np.abs(driven["x"] - LIGHT_M) < 15].min() < 0.5
    assert driven["t"][-1] == pytest.approx(SECONDS[-1], rel=0.1)
