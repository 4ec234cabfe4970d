"""Whole exercises, as `safsim run` starts them."""

import contextlib
import csv
import json
import os
import re
import signal
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
from commands import SAFSIM, is_running, roles_of
from safsim.entities import doctrine_agent
from safsim.entities.traffic import Exercise
from safsim.entities.traffic.forces.fleet import HEARING_STEPS
from safsim.federate.launcher import Injection, run_exercise
from safsim.federate.roles.saf import Saf
from safsim.protocol.errors import SafsimError
from safsim.protocol.recording import Recording
from safsim.protocol.records import PARKED, state_digest
from safsim.scenarios import Scenario, load_scenario
from waiting import until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """A file that lists the addresses for which a browser was opened."""
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/opened\n')
    opener.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(opener))
    return tmp_path / "opened"


@pytest.fixture
def under_way(tmp_path, opened):
    """A real-time exercise that has observations on disk, and its processes' ids by role."""
    (tmp_path / "drives").mkdir()
    path = tmp_path / "drives" / "a.mcap"
    command = [SAFSIM, "run", "road-march", "--duration", "600", "--record", path, "--json", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def has_recorded():
        assert launcher.poll() is None
        with contextlib.suppress(SafsimError):
            return len(Recording(path).observations())

    with subprocess.Popen(command, start_new_session=True, **pipes) as launcher:
        try:
            until(has_recorded)
            roles = {role: pid for pid, role in roles_of(launcher).items()}
            assert set(roles) == {"rti", "saf", "station", "recorder", "console", "learner"}
            yield launcher, roles, path
            assert not any(map(is_running, roles.values())) and not opened.exists()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)


def assert_whole(path):
    recording = Recording(path)
    sequence = recording.observations()["sequence"]
    assert recording.whole and sequence.tolist() == list(range(len(sequence)))
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_the_digest_follows_the_seed_and_not_the_number_of_processes(safsim):
    def run(federates):
        options = ["--vehicles", 60, "--duration", 30, "--seed", 5, "--federates", federates]
        done = safsim("run", "city", "--lockstep", "--no-browser", "--json", *options)
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return json.loads(done.stdout)

    def digest_without_a_federation(seed):
        exercise = Exercise(load_scenario("city", vehicles=60, duration=30, seed=seed))
        while not exercise.finished:
            exercise.step()
        return state_digest(exercise.states)

    one, three = run(1), run(3)
    assert one["state_digest"] == digest_without_a_federation(5) != digest_without_a_federation(6)
    assert one.pop("stepping_seconds") > 0 and three.pop("stepping_seconds") > 0
    assert one == three
    assert one["vehicle_steps"] >= 60 * 300 and one["mean_speed"] > 1 and one["collisions"] == 0


def test_a_recording_holds_what_the_world_did_without_a_federation(tmp_path):
    scenario = load_scenario("road-march", duration=20)
    summary = run_exercise(scenario, lockstep=True, record=tmp_path / "drive.mcap")
    exercise, observed = Exercise(scenario), []
    for _ in range(scenario.steps):
        exercise.step()
        observed.append(exercise.seats[0].observations.tobytes())

    recording = Recording(tmp_path / "drive.mcap")
    assert Scenario.from_json(recording.scenario, "recording").to_json() == scenario.to_json()
    assert [(each.entity, each.scripted) for each in recording.operators] == [(scenario.operator_id(0), True)]
    assert recording.observations().tobytes() == b"".join(observed)
    last = np.concatenate([batch.records for batch in recording.batches("entity_state") if batch.step == 200])
    assert state_digest(last) == state_digest(exercise.states) == summary.state_digest


def test_convert_rebuilds_every_vehicle_of_a_real_time_recording(cli, tmp_path):
    cli("run", "city", "--vehicles", 5, "--duration", 3, "--record", tmp_path / "live.mcap", "--no-browser")
    cli("convert", tmp_path / "live.mcap", tmp_path / "live.csv")
    rows = list(csv.DictReader((tmp_path / "live.csv").read_text().splitlines()))
    assert len({row["driver"] for row in rows}) == 5
    for driver in {row["driver"] for row in rows}:
        t = [float(row["t"]) for row in rows if row["driver"] == driver and row["x"] and row["speed"]]
        assert t == pytest.approx(np.arange(len(rows) // 5) / 10) and t[-1] > 1
    assert "no operator drove in it" in cli("learn", tmp_path / "live.mcap", fails=True, cwd=tmp_path).stderr


def test_an_exercise_ends_when_its_operators_have_arrived(tmp_path):
    (tmp_path / "short.toml").write_text("""
        version = 1
        duration = 300
        ends_with_operators = true
        map.roads = [{ points = [[0, 0], [200, 0]] }, { points = [[0, 50], [100, 50]] }]
        operators = [{ name = "far", route = [[0, 0], [200, 0]] }, { name = "near", route = [[0, 50], [100, 50]] }]
    """)
    scenario = load_scenario(tmp_path / "short.toml")
    exercise, steps = Exercise(scenario), 0
    while not exercise.finished:
        exercise.step()
        steps += 1
    assert run_exercise(scenario, lockstep=True).steps == steps + 2 < scenario.steps


def test_an_injected_agent_appears_at_its_step_and_drives(tmp_path):
    injection = Injection(doctrine_agent(), step=30)
    scenario = load_scenario("city", vehicles=10, duration=20)
    summary = run_exercise(scenario, lockstep=True, federates=2, injections=[injection], record=tmp_path / "a.mcap")
    batches = Recording(tmp_path / "a.mcap").batches("entity_state")
    track = [
        (each.step, state) for each in batches for state in each.records[each.records["id"] == summary.injected[0]]
    ]
    assert [step for step, _ in track] == list(range(30 + HEARING_STEPS, 201))
    assert max(state["speed"] for _, state in track) > 3


def test_a_refused_injection_is_an_error():
    with pytest.raises(SafsimError, match=r"could not be injected.*hovercraft"):
        scenario = load_scenario("city", vehicles=4, duration=1)
        run_exercise(scenario, lockstep=True, injections=[Injection(doctrine_agent(), vehicle="hovercraft")])


def test_an_agent_is_injected_from_the_shell(cli, federation, tmp_path):
    (tmp_path / "anna.json").write_text(doctrine_agent().to_json())
    scenario = load_scenario("city", vehicles=2, duration=600).to_json()
    saf = Saf(federation.open(scenario=scenario, expect=["saf"]))
    running = federation.start(saf)
    done = cli("inject", "anna.json", "--join", federation.address, "--near", 100, 0, cwd=tmp_path)
    (entity,) = re.findall(r"Injected anna\.json as entity (\d+)", done.stdout)
    until(lambda: int(entity) in saf.vehicles.states["id"], 60)  # it enters a few steps after the answer
    federation.rti.stop()
    running.result(60)
    assert int(entity) in saf.vehicles.states["id"] and len(saf.vehicles.states) == 3


def test_a_convoy_takes_orders_from_the_shell(cli, federation):
    convoy = {"name": "alpha", "count": 2, "route": [[20, -2]]}
    scenario = Scenario.model_validate({"duration": 600, "map": {"grid": {}}, "convoys": [convoy]})
    saf = Saf(federation.open(scenario=scenario.to_json(), expect=["saf"]))
    running = federation.start(saf)

    def order(*words, fails=False):
        return cli("order", *words, "--join", federation.address, fails=fails)

    order("alpha", "reroute", "--via", "-2,400")
    order("alpha", "halt")
    unknown, incomplete = order("bravo", "halt", fails=True), order("alpha", "speed", fails=True)
    federation.rti.stop()
    running.result(60)
    assert saf.vehicles.states["flags"][0] & PARKED
    assert "there is no convoy named 'bravo'; the exercise has alpha" in unknown.stderr
    assert 'speed is needed with order = "speed"' in incomplete.stderr


def test_a_map_is_drawn_and_an_earlier_picture_kept(cli, tmp_path):
    command = ["map", "city", "city.png", "--vehicles", 20, "--after", 5]
    cli(*command, cwd=tmp_path)
    assert (tmp_path / "city.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in cli(*command, cwd=tmp_path, fails=True).stderr


def test_every_saf_loads_the_plugins(safsim, tmp_path):
    (tmp_path / "mine.py").write_text("import sys\nwith open('loaded', 'a') as file: file.write(sys.argv[1] + ' ')")
    options = ["--lockstep", "--vehicles", 2, "--duration", 1, "--federates", 2, "--plugin", "mine.py"]
    safsim("run", "city", *options, cwd=tmp_path)
    assert (tmp_path / "loaded").read_text().split() == ["run", "saf", "saf"]


def test_a_recording_is_replaced_only_when_asked(cli, tmp_path):
    (tmp_path / "a.mcap").write_text("precious")
    command = ["run", "road-march", "--lockstep", "--duration", 1, "--record", "a.mcap"]
    refused = cli(*command, cwd=tmp_path, fails=True)
    assert refused.returncode == 1
    assert refused.stderr == "safsim: a.mcap: already exists; choose another name, or pass --overwrite\n"
    assert (tmp_path / "a.mcap").read_text() == "precious"
    replaced = cli(*command, "--overwrite", cwd=tmp_path)
    assert "scripted stand-in" in replaced.stderr and "Recorded in a.mcap" in replaced.stdout
    assert_whole(tmp_path / "a.mcap")


def test_a_failure_in_a_child_is_one_error_and_costs_no_recording(safsim, tmp_path):
    (tmp_path / "a.mcap").write_text("precious")
    (tmp_path / "anna.json").write_text('{"format": "something else"}')
    options = ["--agent", "anna.json", "--federates", 2, "--record", "a.mcap", "--overwrite", "--no-browser"]
    done = safsim("run", "city", *options, cwd=tmp_path, fails=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"(city in real time.*\n)?(The console is at .*\n)?safsim: .*anna\.json.*\n", done.stderr)
    assert (tmp_path / "a.mcap").read_text() == "precious"


@linux_only
def test_ctrl_c_ends_every_process_with_the_recording_whole(under_way):
    launcher, _, path = under_way
    os.killpg(launcher.pid, signal.SIGINT)  # as a terminal does
    output, errors = launcher.communicate(timeout=30)
    summary = json.loads(output)
    assert (launcher.returncode, summary["interrupted"], summary["evicted"]) == (130, True, []), errors
    assert len(Recording(path).observations()) == summary["steps"]
    assert_whole(path)


@linux_only
def test_a_killed_launcher_leaves_no_orphan(under_way):
    launcher, roles, path = under_way
    launcher.kill()
    until(lambda: not any(map(is_running, roles.values())), 30)
    assert_whole(path)


@linux_only
def test_a_killed_saf_is_named_and_the_exercise_goes_on(under_way):
    launcher, roles, path = under_way
    os.kill(roles["saf"], signal.SIGKILL)
    assert any("saf-1 fell silent and was evicted" in line for line in launcher.stderr)
    before = len(Recording(path).observations())
    until(lambda: len(Recording(path).observations()) >= before + 10)
    launcher.terminate()
    summary = json.loads(launcher.communicate(timeout=30)[0])
    assert (summary["evicted"], summary["state_digest"]) == (["saf-1"], None)
    assert_whole(path)


@linux_only
def test_a_real_time_run_opens_its_console_with_no_token_on_the_command_line(start, opened):
    command = start("run", "city", "--vehicles", 1, "--duration", 600)
    url = command.page_url("console")
    address = until(lambda: opened.exists() and opened.read_text().strip())
    assert url.partition("token=")[2] not in address
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
        assert response.url == url
    assert command.interrupt().returncode == 130
    assert opened.read_text().split() == [address]
