import numpy as np
import pytest
from safsim.entities.traffic import Order
from safsim.protocol.classes import Handover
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


@pytest.mark.parametrize(
    ("saved_s", "adopted_s", "away"),
    [(0, 10, range(1000, 1005)), *((30, seconds, [member]) for seconds in (170, 175) for member in (1000, 1002, 1004))],
)
def test_members_that_are_adopted_with_old_luggage_arrive_as_if_nothing_had_happened(run, saved_s, adopted_s, away):
    """As after a checkpoint from before they entered, or a person's long drive."""
    crossings = range(100, 2000, 100)
    main = {"points": [[x, 0] for x in (0, *crossings, 2000)], "speed_limit": 15}
    roads = [main, *({"points": [[x, 0], [x, 60]], "speed_limit": 5} for x in crossings)]
    convoy = CONVOY | {"route": [[70, -2], [1050, -2], [1950, -2]]}
    original, heir = (run(map={"roads": roads}, convoys=[convoy]) for _ in range(2))
    (old,) = original.drive(saved_s).exercise.fleets[0].checkpoint()
    (new,) = original.drive(adopted_s - saved_s).exercise.fleets[0].checkpoint()
    is_away, fleet = np.isin(new.states["id"], away), heir.exercise.fleets[0]
    fleet.start_empty(adopted_s * 10)
    fleet.adopt(Handover(new.states[~is_away], new.luggage))
    fleet.adopt(Handover(new.states[is_away], old.luggage))
    expected, ends = (np.array([own[-1] for own in members(each.drive(270 - adopted_s))]) for each in (original, heir))
    assert (expected["flags"] & REMOVED).all()
    assert ends["time"] == pytest.approx(expected["time"], abs=2)


def test_a_route_that_no_road_serves_is_refused(run):
    roads = [{"points": [[0, 0], [500, 0]]}, {"points": [[0, 300], [500, 300]]}]
    with pytest.raises(InputError, match=r"convoys\[1\].route\[2\]: no road leads there"):
        run(map={"roads": roads}, convoys=[CONVOY | {"route": [[0, 0], [400, 300]]}])
