import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.learner.logs.read import read_log, tracks_by_driver
from safsim.learner.logs.resample import at_agent_rate
from safsim.learner.logs.tidy import write_tidy
from safsim.learner.logs.track import Track
from safsim.protocol.errors import InputError

CLEAN = "driver,run,t,speed,light_distance,light_state\nA,1,0.0,1.5,,\nA,1,0.1,2.5,40.5,red\nA,1,0.2,3.5,40.2,green\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN + "Total,3,0.3,7.5,80.7,\n",
        CLEAN.replace("light_distance", "Light Distance"),
        "Monday's drive\n\n" + CLEAN,
        CLEAN.replace("\nA,1,0.1", "\n\n,,,,,\nA,1,0.1") + "\n\n",
        CLEAN.replace("1.5,,", "1.5,NaN,NA"),
        CLEAN + CLEAN.splitlines(keepends=True)[-1],
        "".join(CLEAN.splitlines(keepends=True)[at] for at in (0, 3, 2, 1)),
        CLEAN.replace("\n", ",x\n").replace("light_state,x", "light_state,driver_id"),
    ],
    ids=range(15),
)
def test_a_log_as_people_save_it_reads_as_a_clean_one(read, text):
    (track,) = read(text)
    assert (track.driver, track.run) == ("A", "1")
    np.testing.assert_array_equal(track["speed"], [1.5, 2.5, 3.5])
    np.testing.assert_array_equal(track["light_distance"], [np.nan, 40.5, 40.2])
    np.testing.assert_array_equal(track["light_state"], [np.nan, 2, 0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("t,speed\n", "no rows"),
        ("a,b\n1,2\n", "no column for the time and no column for a speed or a position among 'a', 'b'"),
        ("t,heading\n1,2\n", "--column speed=NAME"),
        ("t,speed,speed\n1,2,3\n", "two columns are named speed"),
        ("t,speed,lead_gapp\n1,2,3\n", "did you mean 'lead_gap'"),
        (CLEAN.replace("2.5", "fast"), "line 3, column speed: expected a number, not 'fast'"),
        ("t,speed\n" + "".join(f"{t},{90 + t}\n" for t in range(20)), "101 m/s at t = 11 .* --unit speed=km/h"),
        (CLEAN.replace("red", "blue"), "line 3, column light_state: expected green, yellow or red"),
        (CLEAN.replace("0.1", "about 0.1"), "line 3, column t: expected a number"),
        (CLEAN.replace("40.5", "4e6"), "column light_distance: expected -100 to 1e.05 m, not 4e.06 at t = 0.1"),
        (CLEAN + "A,1,0.3,4,5,red,6,7\n", "line 5: has more cells than the 6 of the header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode().replace(b"A", b"\xc4"), "line 2: a name is not UTF-8"),
        (CLEAN + "A,1,0.3,4", "last line: the file ends in the middle"),
        ("t,speed\n0,5\n100,5\n200,5\n", "100 s apart.* --unit t=ms"),
        ("t,x,y,speed\n" + "".join(f"{t},{10 * t},0,36\n" for t in range(20)), "move 0.28 times as fast"),
    ],
    ids=range(17),
)
def test_a_bad_log_is_refused_with_the_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"log\.csv: .*{message}"):
        read(content)


@given(st.binary(max_size=80) | st.text('t,;speedxy"\n\r0123.-', max_size=60).map(lambda text: "t,speed\n" + text))
def test_any_content_reads_or_gives_an_input_error(read, content):
    try:
        assert all((np.diff(track["t"]) > 0).all() for track in read(content))
    except InputError as error:
        assert "\n" not in str(error)


def test_speed_comes_from_positions_where_there_is_none(read):
    (track,) = read("t,x,y\n0,0,0\n1,3,4\n2,6,8\n")
    assert track["speed"] == pytest.approx([5, 5, 5])


def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path):
    track = Track('=cmd|"x"', "-1", {"t": np.array([0, 0.1]), "speed": np.array([1.0, 2.0])})
    write_tidy([track], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == '"\'=cmd|""x""",\'-1,0.0,1.0'
    assert [(each.driver, each.run) for each in read_log(tmp_path / "out.csv")] == [(track.driver, "-1")]


def test_a_slow_log_is_resampled_and_a_dropout_splits_it():
    t = np.r_[0:6, 20:24].astype(float)
    light = np.where(t < 3, 28 - 10 * t, np.where(t < 6, 120 - 10 * t, np.nan))
    first, second = at_agent_rate(Track("A", "1", {"t": t, "speed": np.full(len(t), 10.0), "light_distance": light}))
    assert (len(first), len(second), second["t"][0]) == (51, 31, 20)
    assert first["light_distance"][[5, 25, 29, 30]] == pytest.approx([23, 3, np.nan, 90], nan_ok=True)


def test_logs_that_name_no_driver_are_one_drivers(tmp_path):
    paths = [tmp_path / "monday.csv", tmp_path / "tuesday.csv"]
    for path in paths:
        path.write_text("t,speed\n0,1\n1,2\n")
    assert {name: [track.run for track in tracks] for name, tracks in tracks_by_driver(paths).items()} == {
        "monday": ["monday", "tuesday"]
    }


def test_a_moment_that_a_sensor_missed_is_filled_but_a_new_leader_is_not():
    gaps, nan = np.array([20, 21, np.nan, 23, np.nan, 60]), np.nan
    columns = {
        "lead_gap": gaps,
        "light_state": np.array([2, nan, 2, 0, 0, nan]),
        "speed_limit": np.array([9, 0, 9, 9, 0, 0.0]),
    }
    (track,) = at_agent_rate(Track("A", "1", {"t": np.arange(6) / 10, "speed": np.ones(6), **columns}))
    np.testing.assert_array_equal(track["lead_gap"], [20, 21, 22, 23, nan, 60])
    np.testing.assert_array_equal(track["light_state"], [2, 2, 2, 0, 0, nan])
    np.testing.assert_array_equal(track["speed_limit"], [9, 9, 9, 9, nan, nan])
