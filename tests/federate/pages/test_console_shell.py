"""All that the console does, from a shell."""

import json
import math
import re

import pytest
from commands import for_live_learning
from safsim.entities import doctrine_agent, load_agent
from safsim.protocol.classes import EVENTS
from safsim.protocol.recording import Recording
from waiting import until

TOWN = """
version = 1
name = "town\\u001b[2J"
duration = 3000
map.grid = { size = [3, 3], block = 100 }
populations = [{ count = 2 }]
vehicle_types.van = {}
doctrines.slow = { limit_factor = 0.6 }
"""
ROAD = """
version = 1
duration = 3000
map.roads = [{ points = [[0, 0], [20000, 0]] }]
operators = [{ name = "anna", route = [[0, 0], [20000, 0]] }]
"""


@pytest.fixture
def exercise(start, cli, tmp_path):
    for name, text in {"town.toml": TOWN, "road.toml": ROAD}.items():
        (tmp_path / name).write_text(text)

    def run(*arguments, **settings):
        command = start(*arguments, "--no-browser", **settings)

        def shell(*words, fails=False):
            done = cli(*words, "--join", command.address, cwd=tmp_path, fails=fails)
            return done.stderr if fails else json.loads(done.stdout) if "--json" in words else done.stdout

        def status_when(condition, *words):
            return until(lambda: condition(status := shell("status", "--json", *words)) and status)

        command.page_url("console")
        status_when(lambda status: status["state"] == "running")
        return command, shell, status_when

    return run


def test_an_exercise_is_run_from_the_shell(exercise, tmp_path):
    command, shell, status_when = exercise("run", "town.toml", "--record", "drive.mcap")
    (tmp_path / "anna.json").write_text(json.dumps(json.loads(doctrine_agent().to_json()) | {"name": "anna"}))
    anna = shell("inject", "anna.json", "--near", 20, -2, "--json")["entity"]
    slow = int(re.fullmatch(r"Injected slow as entity (\d+), at [\d.]+ s\n", shell("inject", "slow"))[1])
    assert "nobody.json: cannot be read" in shell("inject", "nobody.json", fails=True)
    assert f"Routed entity {anna}" in shell("control", "route", anna, "--via", "2,150")
    assert "--via: '2' is not metres east and north" in shell("control", "route", anna, "--via", 2, fails=True)
    assert "Removed entity 1000000" in shell("control", "remove", 1_000_000)
    assert "no SAF drives an entity 1000000" in shell("control", "remove", 1_000_000, fails=True)

    frozen_at = float(re.fullmatch(r"Frozen at ([\d.]+) s\n", shell("control", "freeze"))[1])
    assert shell("control", "bookmark", "look here") == f"Set a bookmark at {frozen_at} s\n"
    status = shell("status", "--entities", "--json")
    assert (status["state"], status["time"], status["duration"], status["run"]) == ("frozen", frozen_at, 3000, 1)
    federates = {each["name"]: each for each in status["federates"]}
    assert federates.keys() == {"saf-1", "recorder", "console", "learner"} and federates["saf-1"]["entities"] == 3
    drivers = {each["id"]: each["driver"] for each in status["entities"]}
    assert drivers == {anna: "anna", slow: "doctrine", 1_000_001: "doctrine"}
    text = shell("status", "--entity", anna)
    assert text.startswith(f"town?[2J: frozen at {frozen_at} of 3000 s, run 1\n")
    assert re.search(rf"drive\.mcap.*{anna} .* anna, [\w-]+, \w+\n.*  acceleration: ", text, re.S)

    shell("control", "start")
    shell("control", "reset")
    status = status_when(lambda status: status["run"] == 2 and status["entities"], "--entities")
    assert [each["id"] for each in status["entities"]] == [1_000_000, 1_000_001]
    shell("control", "stop")
    assert command.wait().returncode == 0
    ((event,),) = (batch.records for batch in Recording(tmp_path / "drive.mcap").batches(EVENTS.name))
    assert (event["time"], event["text"]) == (pytest.approx(frozen_at), b"look here")


@pytest.mark.slow
def test_a_vehicle_is_taken_over_and_handed_back_and_the_replay_of_that_is_sought(exercise, start, tmp_path):
    command, shell, status_when = exercise("run", "town.toml", "--record", "drive.mcap")
    start("station", "--join", command.address, "--driver", "Anna B", "--vehicle", "van", "--no-browser").page_url(
        "station"
    )
    (station,) = status_when(lambda status: status["stations"])["stations"]
    assert [each["vehicle"] for each in shell("status", "--json")["operators"]] == ["van"]
    refusal = f"no station, and nobody at one, is named 'saf-1'; the exercise's stations: {station} (Anna B)\n"
    assert shell("control", "take-over", 1_000_000, "saf-1", fails=True).endswith(refusal)

    def vehicle_when(condition):
        def find(status):
            return next((each for each in status["entities"] if each["id"] % 10**7 == 1_000_000 and condition(each)), 0)

        return find(status_when(find, "--entities"))

    assert f"Gave entity 1000000 to {station} (Anna B) at " in shell("control", "take-over", 1_000_000, "Anna B")
    stopped = vehicle_when(lambda it: it["decided_by"] == "operator" and it["speed"] == 0)
    assert stopped["driver"] == "Anna B"
    assert "hand that back first" in shell("control", "take-over", 1_000_001, station, fails=True)
    back_s = float(re.fullmatch(r"Handed entity 1000000 back at (.+) s\n", shell("control", "hand-back", 1_000_000))[1])
    vehicle_when(lambda it: it["driver"] == "doctrine" and it["decided_by"] != "operator")
    assert "entity 1000000" in shell("control", "hand-back", 1_000_000, fails=True)
    shell("control", "stop")
    assert command.wait().returncode == 0

    _, shell, status_when = exercise("replay", "drive.mcap", "--speed", 0, "--hold")
    start_of_all = vehicle_when(lambda it: it["driver"] == "doctrine")
    assert shell("control", "seek", "--time", back_s - 0.5) == f"Set the replay to {back_s - 0.5:.1f} s\n"
    sought = vehicle_when(lambda it: it["decided_by"] == "operator")
    assert [sought["x"], sought["y"]] == pytest.approx([stopped["x"], stopped["y"]], abs=0.1)
    assert math.dist(*([each["x"], each["y"]] for each in (start_of_all, sought))) > 1
    assert "speed is from 0 to" in shell("control", "seek", "--speed", -1, fails=True)


def test_a_lockstep_run_has_no_console_and_can_still_be_looked_at(start, cli):
    command = start("run", "city", "--lockstep", "--vehicles", 3, "--duration", 2_000_000)
    join = "--join", command.address
    until(lambda: len(json.loads(cli("status", "--entities", "--json", *join).stdout)["entities"]) == 3)
    status = json.loads(cli("status", "--json", *join).stdout)
    assert [each["name"] for each in status["federates"]] == ["saf-1"] and "http" not in command.stderr
    cli("control", "freeze", *join)
    assert "start it first" in cli("status", "--entities", *join, fails=True).stderr


@pytest.mark.slow
def test_a_driver_is_learned_from_in_the_shell_and_in_a_console_that_joins(exercise, start, browser, tmp_path):
    command, shell, status_when = exercise("run", "road.toml", **for_live_learning(0.05))
    assert "no operator is named 'bob'; the exercise has anna" in shell("control", "learn", "bob", fails=True)
    page = browser.open(start("console", "--join", command.address, "--no-browser").page_url("console"), 1200, 720)
    status_when(lambda status: status["time"] > 14)

    page.click(".learn-start")
    page.locator(".learn progress").wait_for()
    page.frame_locator("dialog.report iframe").get_by_text("anna").first.wait_for(timeout=400_000)
    page.get_by_text("Inject this agent").click()
    page.mouse.click(*page.evaluate("() => import('/page/app.js').then((app) => app.pixelOf(5000, 0))"))
    page.locator("#contexts .active").filter(has_text="learned").wait_for()
    page.select_option("#agent", label="anna, version 1")

    said = shell("control", "learn", "anna", "--inject", "--near", 9000, -2)
    found = re.fullmatch(r"Learned version 2 of anna\. Saved as (\S+)\nInjected it as entity (\d+) at .*\n", said)
    status_when(lambda status: int(found[2]) in [each["id"] for each in status["entities"]], "--entities")
    (entity,) = status_when(lambda status: status["entities"][0]["speed"] > 0, "--entity", found[2])["entities"]
    assert entity["driver"] == load_agent(tmp_path / found[1]).name and entity["x"] > 8990
