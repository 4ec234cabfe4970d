from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.learner.logs.track import Track
from safsim.learner.road.curves import with_turns
from safsim.learner.route import ROUTE_COLUMNS, line_of, observe_route, route_of, route_through, with_route


def route(track):
    return route_of(track, line_of(track))


def changed(track, **columns):
    return replace(track, columns=track.columns | columns)


@pytest.mark.parametrize(("radius", "degrees"), [(15, 90), (8, -90), (25, 45), (10, -120)])
def test_a_single_turn_is_its_entry_and_exit_lines_meeting_at_one_waypoint(simulated_drive, radius, degrees):
    turn, end = route(simulated_drive(40, (radius, degrees), 40, heading=0))
    angle = np.radians(degrees)
    assert turn[:2] == pytest.approx([40 + radius * np.tan(abs(angle) / 2), 0], abs=0.3)
    assert [*turn[2:], *end[2:]] == pytest.approx([0, angle, angle, angle], abs=0.01)


def test_the_columns_of_a_turn(simulated_drive):
    track = with_turns(with_route(simulated_drive(150, (20, 90), 60, heading=0)))
    first, near, cut = 0, np.searchsorted(track["x"], 120), track["centre_offset"].argmax()
    assert np.isnan(track["turn_distance"][[first, -1]]).all()
    assert track["waypoint_distance"][near] == pytest.approx(170 - track["x"][near], abs=0.3)
    assert track["turn_distance"][near] == pytest.approx(150 + 5 * np.pi - track["x"][near], abs=1)
    assert track["turn_angle"][near] == pytest.approx(np.pi / 2, abs=0.02)
    assert track["centre_offset"][cut] == pytest.approx(20 * (1 - np.sqrt(0.5)), abs=0.4)
    # The waypoint changes on the bisector, where the heading is half way round.
    change = np.flatnonzero(np.diff(track["segment_heading"]))
    assert track["heading"][change] == pytest.approx([np.pi / 4], abs=0.04)


def test_a_change_of_lane_and_jitter_at_a_standstill_are_not_turns(simulated_drive):
    track = simulated_drive(30, (40, 14), (40, -14), 30)
    standing = np.insert(np.arange(len(track)), 20, np.full(300, 20))
    track, jitter = track.part(standing), np.random.default_rng(0).normal(0, 0.3, (2, len(standing)))
    still = standing == 20
    x, y = [track["x"], track["y"]] + jitter * still
    track = changed(track, t=np.arange(len(x)) / 10, x=x, y=y, speed=track["speed"] * ~still)
    assert not with_turns(track).has("turn_distance")
    assert len(route(track)) == 1


@pytest.mark.parametrize("bend", [(12, 180), (100, -90), (400, 60), (20, 400)])
def test_a_long_bend_gets_enough_waypoints_to_stay_near(simulated_drive, bend):
    track = with_route(simulated_drive(80, bend, 80))
    assert np.abs(track["centre_offset"]).max() < 12
    assert track["waypoint_distance"][-1] < 2


@pytest.mark.parametrize("kept", [ROUTE_COLUMNS, ROUTE_COLUMNS[:3]])
def test_a_logged_route_is_used_and_not_inferred_again(simulated_drive, kept):
    track = simulated_drive(60, (15, 90), 60, heading=0)
    logged = route_through(np.array([[0, 1.0], [77, 1], [77, 200]]))
    columns = observe_route(logged, np.c_[track["x"], track["y"]])[1]
    track = changed(track, **{name: columns[name] for name in kept})
    assert route(track)[:, :3] == pytest.approx(logged[:, :3], abs=0.01)
    assert with_route(track)["centre_offset"] == pytest.approx(columns["centre_offset"], abs=0.01)


def test_a_logged_road_that_curves_without_waypoints_is_followed(simulated_drive):
    track = with_route(simulated_drive(50, (300, 80), 50))
    far, heading = np.full(len(track), 250.0), track["heading"]
    track = changed(track, waypoint_distance=far, centre_offset=0 * far, segment_heading=heading, next_heading=heading)
    assert np.abs(observe_route(route(track), np.c_[track["x"], track["y"]])[1]["centre_offset"]).max() < 0.5


def test_a_track_that_goes_nowhere_is_left_alone():
    t = np.arange(100) / 10
    for columns in ({"speed": t}, {"speed": 0 * t, "x": 0 * t, "y": 0 * t}, {"speed": t, "x": 0 * t, "y": 0 * t}):
        track = Track("simulated", "1", {"t": t} | columns)
        assert with_route(track) is track


@given(st.lists(st.tuples(st.floats(-40, 40), st.floats(-40, 40)), min_size=2, max_size=8))
def test_any_scribble_gives_a_finite_route_or_none(corners):
    t = np.arange(0, 5 * len(corners), 0.1)
    x, y = (np.interp(t, 5 * np.arange(len(corners)), values) for values in zip(*corners, strict=True))
    track = Track("simulated", "1", {"t": t, "x": x, "y": y, "speed": np.hypot(np.gradient(x, t), np.gradient(y, t))})
    routed = with_route(track)
    assert routed is track or np.isfinite([routed[name] for name in ("heading", *ROUTE_COLUMNS)]).all()
