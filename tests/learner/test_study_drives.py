import functools
import json
import shutil

import numpy as np
import pytest
from safsim.entities import load_agent
from safsim.entities.cxbr.contexts import walk
from safsim.entities.traffic import Exercise
from safsim.learner.coverage import GOALS, Coverage
from safsim.protocol.classes import EVENTS, OBSERVATIONS, Batch
from safsim.protocol.events import BOOKMARK
from safsim.protocol.messages import Operator
from safsim.protocol.observation import YELLOW
from safsim.protocol.recording import RecordingWriter
from safsim.scenarios import load_scenario
from safsim.scenarios.study import BEGAN, COMPLETED
from safsim.scenarios.study_files import load_parts

PARTS = "practice", "training", "validation"
STYLES = "careful", "average", "hasty"


@functools.cache
def stand_ins_drive(part, style):
    scenario = load_parts(load_scenario("study"), load_scenario)[PARTS.index(part)]
    operator = scenario.operators[0].model_copy(update={"stand_in": style})
    exercise, records = Exercise(scenario.model_copy(update={"operators": (operator,)})), []
    while not exercise.finished:
        exercise.step()
        records.append(exercise.seats[0].observations)
    assert exercise.seats[0].finished and (exercise.counters.collisions, exercise.counters.off_road) == (0, 0)
    return scenario, OBSERVATIONS.joined(records)


def record(path, driver, part, style, share=1.0):
    """As a station does."""
    scenario, log = stand_ins_drive(part, style)
    marks = np.zeros(1 + (share == 1), EVENTS.dtype)
    marks["id"], marks["kind"], marks["text"] = 1, BOOKMARK, [BEGAN + part, COMPLETED + part][: len(marks)]
    with RecordingWriter(path, scenario.to_json()) as writer:
        writer.add_operator(Operator(name=driver, entity=1, scripted=True))
        writer.write(EVENTS.name, Batch(0, marks))
        writer.write(OBSERVATIONS.name, Batch(0, log[: int(share * len(log))]))


def coverage_of(log):
    coverage = Coverage()
    for seen in log:
        coverage.add(seen)
    return coverage.counts


@pytest.mark.parametrize("style", STYLES)
def test_the_training_route_meets_every_goal_that_the_page_shows(style):
    counts = coverage_of(stand_ins_drive("training", style)[1])
    assert [key for key, goal in GOALS.items() if counts[key] < goal.wanted] == []
    assert (counts["turns"], counts["limits"], counts["queue"]) == (14, 4, pytest.approx(3, abs=1))


def test_coverage_counts_what_the_practice_run_holds():
    counts = coverage_of(stand_ins_drive("practice", "average")[1])
    assert [counts[key] for key in ("limits", "turns", "green", "yellow", "red")] == [2, 2, 2, 1, 1]


@pytest.mark.parametrize("part", ["training", "validation"])
@pytest.mark.parametrize("style", STYLES)
def test_stopping_is_not_confounded_with_turning_and_the_leader_stops(part, style):
    log = stand_ins_drive(part, style)[1]
    passings = np.flatnonzero((log["light_distance"][:-1] < 3) & np.isnan(log["light_distance"][1:]))
    approaches = [log[start + 1 : end + 1] for start, end in zip([0, *passings], passings, strict=False)]
    yellows = [each for each in approaches if YELLOW in each["light_state"]]
    assert len({(each["speed"][-200:].min() < 0.5, each["turn_distance"][-1] < 30) for each in yellows}) == 4
    assert np.ptp([each["light_distance"][each["light_state"] == YELLOW][0] for each in yellows]) > 50
    assert ((log["lead_speed"] == 0) & (log["speed"] == 0)).sum() > 50


@pytest.mark.slow
def test_a_study_reads_a_stations_recordings_as_they_are_and_leaves_no_context_on_doctrine(cli, tmp_path):
    folder, out = tmp_path / "drives", tmp_path / "out"
    (folder / "agents").mkdir(parents=True)
    record(folder / "a-practice-001.mcap", "A", "practice", "hasty")
    record(folder / "a-training-001.mcap", "A", "training", "hasty")
    record(folder / "a-training-002.mcap", "A", "training", "average")
    record(folder / "a-training-003.mcap", "A", "training", "average", share=0.1)
    record(folder / "renamed.mcap", "A", "validation", "average", share=0.9)
    record(folder / "b-training-001.mcap", "B", "training", "careful")
    shutil.copy(__file__, folder / "broken.mcap")
    cli("study", folder, "--out", out, "--effort", 0.2)

    manifest = json.loads((out / "manifest.json").read_text())
    assert set(manifest["inputs"]) == {"a-training-002.mcap", "renamed.mcap"}
    assert ["broken.mcap" in manifest["left_out"][0], *manifest["left_out"][1:]] == [
        True,
        f"{folder}: has no validation drive by B",
    ]
    agent = load_agent(out / "agents" / "A-cxbr-seed-0.json").file
    assert {context.source for context in walk(agent.speed.contexts)} == {"evolved"}
    assert not [note for note in agent.origin.notes if note.startswith(("The log", "The driver", "Too few", "Every"))]


def test_the_protocol_can_be_copied_and_edited_and_a_mistake_is_found_before_anyone_drives(cli, tmp_path):
    cli("station", "study", "--copy-to", tmp_path)
    protocol = tmp_path / "study.toml"
    assert "already exists" in cli("station", "study", "--copy-to", tmp_path, fails=True).stderr
    (tmp_path / "study-practice.toml").write_text(
        (tmp_path / "study-practice.toml").read_text().replace("study-practice", "mine")
    )
    assert [each.name for each in load_parts(load_scenario(protocol), load_scenario)][:2] == ["mine", "study"]
    protocol.write_text(protocol.read_text().replace("study-validation.toml", "city"))
    message = cli("station", protocol, "--no-browser", fails=True, cwd=tmp_path).stderr
    assert "study.toml" in message and "parts[3]" in message and "needs a route" in message
    assert not list(tmp_path.glob("*.mcap"))
