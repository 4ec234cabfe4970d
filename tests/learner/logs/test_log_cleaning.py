import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.learner.evaluation import drives_of
from safsim.learner.logs.resample import at_agent_rate
from safsim.protocol.errors import InputError


def columns_of(drive, *names):
    return {name: getattr(drive, name).copy() for name in ("t", *names)}


def length(track):
    return np.hypot(np.diff(track["x"]), np.diff(track["y"])).sum()


def spans(tracks):
    return np.array([track["t"][[0, -1]] for track in tracks])


def test_repeated_swapped_and_stray_times(read, trip, assert_same):
    drive, rows = trip(), np.r_[0:20, 19, 21, 20, 22:60, 50:120]
    columns = {name: values[rows] for name, values in columns_of(drive, "x", "y", "speed").items()}
    columns["speed"][20] += 1
    columns = {name: np.insert(values, 90, 9e5 if name == "t" else 1) for name, values in columns.items()}
    assert_same(read(columns), drive)
    assert "repeated rows: 10; rows with a repeated time: 1" in read.told


def test_a_clock_that_starts_again_begins_another_drive(read, trip, assert_same):
    drives = trip(), trip(speed=lambda t: 20 + 0 * t)
    tracks = read(
        {name: np.r_[getattr(drives[0], name), getattr(drives[1], name)] for name in ("t", "x", "y", "speed")}
    )
    for track, drive in zip(tracks, drives, strict=True):
        assert_same([track], drive)


@pytest.mark.parametrize("names", [("x", "y"), ("x", "y", "speed"), ("speed",)], ids=" ".join)
def test_a_dropout_splits_the_drive_and_no_driving_is_invented(read, trip, names):
    tracks = read(columns_of(trip(np.r_[0:50, 58:120]), *names))
    assert spans(tracks).tolist() == [[0, 49], [58, 119]]
    assert tracks[0]["speed"][-1] == pytest.approx(trip().speed[49], abs=0.3)


@pytest.mark.parametrize(
    "written",  # in the tunnel; None is the last value again
    [
        {"lat": None, "lon": None, "speed": None},
        {"lat": None, "lon": None},
        {"lat": None, "lon": None, "speed": 0},
        {"lat": 0, "lon": 0, "speed": 0},
        {"speed": 255 / 3.6},
    ],
    ids=str,
)
def test_what_a_logger_writes_without_a_signal_is_a_dropout(read, trip, written):
    columns = columns_of(trip(), *written)
    for name, value in written.items():
        columns[name][50:70] = columns[name][49] if value is None else value
    assert spans(read(columns)).tolist() == [[0, 49], [70, 119]]


def test_a_logger_that_writes_only_when_something_changes_has_no_dropouts(read, trip):
    t = np.r_[np.cumsum(np.tile([1, 1, 1, 12, 1, 8], 4)), 100:106, 150:170]
    drive = trip(t, lambda t: np.interp(t, [96, 104, 151, 160], [12, 0, 0, 12]))
    (track,) = at_agent_rate(*read(columns_of(drive, "lat", "lon")))
    assert track.travelled()[-1] == pytest.approx(length(vars(drive)), rel=0.01)
    assert not track["speed"][(track["t"] > 106) & (track["t"] < 149)].any()


def test_fixes_that_are_repeated_between_updates_are_joined(read, trip):
    drive = trip(np.arange(601) / 10)
    (track,) = read({"t": drive.t, "lat": drive.lat[::10].repeat(10)[:601], "lon": drive.lon[::10].repeat(10)[:601]})
    assert track["speed"][10:-10] == pytest.approx(drive.speed[10:-10], abs=0.1)


def test_a_fix_every_five_seconds_is_driving_and_a_longer_one_is_a_stop(read, trip):
    drive = trip(np.arange(301), lambda t: np.interp(t, [100, 110, 170, 180], [20, 0, 0, 20]))
    (track,) = read({"t": drive.t, "lat": drive.lat[::5].repeat(5)[:301], "lon": drive.lon[::5].repeat(5)[:301]})
    assert (track.travelled()[-1], track["t"][-1]) == pytest.approx((length(vars(drive)), 300), rel=0.01)
    assert not track["speed"][115:165].any()


@pytest.mark.parametrize("rows", [[0], [40], [40, 41], [40, 70, 119]], ids=str)
@pytest.mark.parametrize("degrees", [0.0005, 2.0])
def test_position_spikes_are_dropped(read, trip, rows, degrees):
    columns = columns_of(trip(), "lat", "lon")
    columns["lat"][rows] += degrees
    (track,) = read(columns)
    inner = (track["t"] > 1) & (track["t"] < 118)
    assert track["speed"][inner] == pytest.approx(trip().speed[2:-2], abs=0.4)
    assert f"position spikes: {len(rows)}" in read.told


def test_a_receiver_that_corrects_its_fix_shows_no_burst_of_speed(read, trip):
    drive = trip(np.arange(600) / 10)
    (track,) = read({"t": drive.t, "x": drive.x + 1.5 * (drive.t // 7 % 2), "y": drive.y})
    assert track["speed"] == pytest.approx(drive.speed, abs=0.4)


def test_absurd_and_unknown_speeds_are_replaced(read, trip, assert_same):
    columns = columns_of(trip(), "lat", "lon", "speed")
    columns["speed"][[20, 50, 80]] = 30_000, 70, -1
    columns["speed"][90:110] = np.nan
    columns["speed"][30:40] = 0
    columns["lat"][5] = columns["lon"][5] = 0
    (track,) = read(columns)
    assert track["speed"] == pytest.approx(trip().speed, abs=0.05)
    assert "positions without a fix: 1; absurd speeds: 2; speeds stuck at zero: 10" in read.told


@pytest.mark.parametrize(("rate", "noise"), [(1, 3.0), (10, 0.5)])
def test_noisy_positions_give_the_distance_and_speed_and_a_stop_stays_still(read, trip, rate, noise):
    drive = trip(np.arange(300 * rate) / rate, lambda t: np.interp(t, [100, 110, 170, 180], [14, 0, 0, 14]))
    errors = np.random.default_rng(1).normal(0, noise, (2, len(drive.t)))
    (track,) = read({"t": drive.t, "x": drive.x + errors[0], "y": drive.y + errors[1]})
    assert [length(track), track.travelled()[-1]] == pytest.approx([length(vars(drive))] * 2, rel=0.01)
    assert np.std(track["speed"] - drive.speed) < 0.6
    assert not track["speed"][115 * rate : 165 * rate].any()


@pytest.mark.parametrize(("pace", "cause"), [(1.4, "on foot"), (0, "parked")])
def test_walking_and_parking_are_cut_out(read, trip, pace, cause):
    drive = trip(np.arange(800), lambda t: np.interp(t, [100, 110, 690, 700], [14, pace, pace, 14]))
    drift = np.cumsum(np.random.default_rng(1).normal(0, 0.3, (2, 800)), axis=1)
    columns = {"t": drive.t, "x": drive.x + drift[0], "y": drive.y + drift[1]}
    assert spans(read(columns)) == pytest.approx(np.array([[0, 112], [688, 799]]), abs=3)
    assert f"seconds {cause}: 57" in read.told
    assert sum(map(len, read(columns, keep_slow=True))) == 800


def test_a_walk_is_refused_but_a_jam_behind_a_leader_is_driving(read, trip):
    columns = columns_of(trip(speed=lambda t: 1.4 + 0 * t), "x", "y", "speed")
    with pytest.raises(InputError, match=r"never moves faster than a walk.* --keep-slow"):
        read(columns)
    (track,) = read(columns | {"lead_gap": np.full(120, 4)})
    assert len(track) == 120


@given(
    speeds=st.lists(st.sampled_from([0, 0, 1.4, 4, 15, 30]), min_size=2, max_size=8),
    rate=st.sampled_from([0.2, 1, 5]),
    noise=st.sampled_from([0, 2]),
    names=st.sampled_from([("x", "y"), ("x", "y", "speed"), ("speed",)]),
    faults=st.lists(st.tuples(st.floats(0, 1), st.integers(1, 30), st.sampled_from([np.nan, 0, 900, -40])), max_size=4),
)
def test_any_drive_with_faults_gives_a_road_or_an_input_error(read, trip, speeds, rate, noise, names, faults):
    t = np.arange(0, 25 * len(speeds) - 24, 1 / rate)
    columns = columns_of(trip(t, lambda t: np.interp(t / 25, np.arange(len(speeds)), speeds)), *names)
    random = np.random.default_rng(0)
    for name in [name for name in names if name != "speed"]:
        columns[name] += random.normal(0, noise, len(t))
    for share, rows, change in faults:
        columns[random.choice([*columns])][int(share * len(t)) :][:rows] += change
    try:
        tracks = read(columns)
        pieces = [piece for track in tracks for piece in at_agent_rate(track)]
        drives = drives_of(pieces, "log") if pieces else []
    except InputError:
        return
    assert all((np.diff(track["t"]) > 0).all() and (track["speed"] >= 0).all() for track in tracks)
    assert all((drive.course.limits[:, 1] > 0).all() and np.isfinite(drive.course.lights).all() for drive in drives)
