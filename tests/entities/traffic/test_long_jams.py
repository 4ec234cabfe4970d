"""Gridlock, which users of other traffic simulators cure by teleporting vehicles."""

import importlib.util

import numpy as np
import pytest
from safsim.entities.traffic import Exercise
from safsim.protocol.records import REMOVED
from safsim.scenarios import load_scenario

DRIVERS = "drivers = { doctrine = 1, stand-in-careful = 1, stand-in-hasty = 1 }"


def drive_an_hour(folder, chart, vehicles):
    """Checks every step of every vehicle, a minute at a time, and gives the counters."""
    (folder / "hour.toml").write_text(f"duration = 3600\n{chart}\npopulations = [{{ count = {vehicles}, {DRIVERS} }}]")
    exercise = Exercise(load_scenario(folder / "hour.toml"))
    latest = exercise.states
    at_first = len(latest)
    while not exercise.finished:
        published = [latest.tobytes()]
        for _ in range(600):
            exercise.step()
            published.append(exercise.fleets[0].states.tobytes())
        states, latest = np.frombuffer(b"".join(published), latest.dtype), exercise.states
        order = np.argsort(states["id"], kind="stable")
        ids, x, y, speed, flags = (states[name][order] for name in ("id", "x", "y", "speed", "flags"))
        same = ids[1:] == ids[:-1]
        assert (np.hypot(np.diff(x), np.diff(y)) - (speed[1:] + speed[:-1]) * 0.05)[same].max() < 0.2
        vanished = np.r_[~same, True] & (flags & REMOVED == 0) & ~np.isin(ids, latest["id"])
        counters = exercise.counters
        assert not vanished.any() and speed.max() > 1
        assert at_first + counters.entered - counters.left == np.count_nonzero(latest["flags"] & REMOVED == 0)
    assert (exercise.counters.collisions, exercise.counters.stuck) == (0, 0)
    return exercise.counters


def test_an_hour_on_a_dense_grid_loses_nobody_and_each_deadlock_is_broken_and_counted(tmp_path):
    counters = drive_an_hour(tmp_path, "map.grid = { size = [3, 3], block = 80 }", 96)
    assert counters.left == 0 and counters.deadlocks_broken > 0


@pytest.mark.skipif(not importlib.util.find_spec("sumo"), reason="needs the osm extra")
def test_an_hour_on_an_openstreetmap_network_loses_nobody_and_leaves_nobody_stuck(shared, tmp_path):
    counters = drive_an_hour(tmp_path, f"map.file = '{shared / 'data' / 'maps' / 'neukolln.osm'}'", 40)
    assert counters.left > 500


def test_cross_traffic_keeps_flowing_while_an_exit_is_full(run, crossroads):
    blockage = {"name": "wreck", "count": 1, "route": [[60, -2]], "orders": [{"order": "halt"}]}
    main, side = {"count": 12, "route": [[-290, 0], [290, 0]]}, {"count": 6, "route": [[0, -290], [0, 290]]}
    exercise = run(map=crossroads(), populations=[main, side], convoys=[blockage]).drive(400)
    crossings = [np.flatnonzero(np.diff(track["y"] > 20)) for track in exercise.tracks()]
    late = exercise.history[len(exercise.history) * 3 // 4 :]
    assert ((np.abs(late["y"] - 30) < 5) & (late["speed"] > 3)).any() and sum(map(len, crossings)) >= 6
