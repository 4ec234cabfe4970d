import numpy as np
import pytest
from safsim.entities.traffic import Order
from safsim.protocol.errors import InputError
from safsim.protocol.records import REMOVED

GRID = {"grid": {"size": [4, 4]}}
CONVOY = {"name": "alpha", "count": 5, "speed": 9, "interval": 30, "route": [[20, -2], [500, 375], [750, 625]]}


def members(exercise):
    return [track for track in exercise.tracks() if track["id"][0] < 1_000_000]


def gaps(tracks):
    """Along the route, between neighbours, at each step when all are on the map."""
    start, stop = tracks[-1]["time"][0], tracks[0]["time"][-1]
    driven = [(np.cumsum(track["speed"]) * 0.1)[(track["time"] >= start) & (track["time"] <= stop)] for track in tracks]
    return -np.diff(driven, axis=0) - tracks[0]["length"][0]


def test_a_convoy_starts_on_time_and_keeps_its_order_and_interval(run):
    roads = [{"points": [[0, 0], [400, 0], [800, 0]]}, {"points": [[400, -99], [400, 0], [400, 900]]}]
    convoy = CONVOY | {"start": 12, "route": [[20, -2], [400, 850]]}
    tracks = members(run(map={"roads": roads}, convoys=[convoy]).drive(200))
    assert tracks[0]["time"][0] == pytest.approx(12, abs=0.3)
    assert tracks[0]["speed"].max() == tracks[0]["speed"][-1] == pytest.approx(9)
    assert gaps(tracks)[:, -1] == pytest.approx(30, abs=2)
    assert 14 < gaps(tracks).min() < gaps(tracks).max() < 65


@pytest.mark.parametrize("lanes", [1, 2])
def test_it_arrives_in_order_through_signals_and_traffic(run, lanes):
    exercise = run(map={"grid": GRID["grid"] | {"lanes": lanes}}, convoys=[CONVOY], populations=[{"count": 60}]).drive(
        600
    )
    ends = np.array([track[-1] for track in members(exercise)])
    assert (ends["flags"] & REMOVED).all()
    assert ends["y"] == pytest.approx(625, abs=2)
    assert (np.diff(ends["time"]) > 0).all()
    assert exercise.counters.collisions == 0


def test_it_halts_and_resumes_on_order(run):
    exercise = run(map={"roads": [{"points": [[0, 0], [2000, 0]]}]}, convoys=[CONVOY | {"route": [[0, -2]]}])
    exercise.exercise.command(Order(600, "alpha", "halt"))
    exercise.exercise.command(Order(4200, "alpha", "resume"))
    assert not exercise.drive(67).exercise.states["speed"].any()
    assert not exercise.drive(353).exercise.states["speed"].any()
    assert exercise.drive(30).exercise.states["speed"] == pytest.approx(9, abs=0.7)
    assert exercise.counters.stuck == exercise.counters.stalls_broken == 0


def test_every_member_takes_a_new_route_where_the_leader_did(run):
    exercise = run(map=GRID, convoys=[CONVOY])
    exercise.exercise.command(Order(400, "alpha", "reroute", route=[(0, 625)]))
    tracks = members(exercise.drive(600))
    for track in tracks:
        assert (track["x"][-1], track["y"][-1]) == pytest.approx((0, 625), abs=3)
        assert set(track["link"]) == set(tracks[0]["link"])


def test_a_route_that_no_road_serves_is_refused(run):
    roads = [{"points": [[0, 0], [500, 0]]}, {"points": [[0, 300], [500, 300]]}]
    with pytest.raises(InputError, match=r"convoys\[1\].route\[2\]: no road leads there"):
        run(map={"roads": roads}, convoys=[CONVOY | {"route": [[0, 0], [400, 300]]}])
