"""Which part a sitting begins with, as whom, and in which file. The drive itself is left out."""

import numpy as np
import pytest
from safsim.federate.station.sitting import Sitting, missed_marks
from safsim.learner.study.recordings import attempt_in
from safsim.learner.study.subjects import find_drivers
from safsim.protocol.classes import EVENTS, Batch
from safsim.protocol.events import BOOKMARK
from safsim.protocol.messages import Operator
from safsim.protocol.recording import RecordingWriter, recover
from safsim.scenarios import load_scenario
from safsim.scenarios.study import BEGAN, COMPLETED


@pytest.fixture
def sit(monkeypatch):
    """Completes one part of the bundled study, and gives its name."""
    parts = []

    def complete(_sitting, scenario, driver, record, study):
        parts.append(study.parts[study.current].name)
        mark = np.array([(0, 1, 0, 0, 0, BOOKMARK, COMPLETED + parts[-1])], EVENTS.dtype)
        record.unlink(missing_ok=True)
        with RecordingWriter(record, scenario.to_json()) as writer:
            writer.add_operator(Operator(name=driver, entity=1, scripted=False))
            writer.write(EVENTS.name, Batch(0, mark))

    def sit(folder, **options):
        folder.mkdir(exist_ok=True)
        monkeypatch.chdir(folder)
        Sitting(None, **options).drive(load_scenario("study"), load_scenario)
        return parts[-1]

    monkeypatch.setattr(Sitting, "_host", complete)
    return sit


def test_a_part_counts_although_the_recorder_was_down_when_it_was_completed(tmp_path):
    began, completed = (
        np.array([(0, 1, 0, 0, 0, BOOKMARK, mark + "training")], EVENTS.dtype) for mark in (BEGAN, COMPLETED)
    )
    with RecordingWriter(path := tmp_path / "a.mcap", load_scenario("study").to_json(), exercise=5) as writer:
        writer.add_operator(Operator(name="anna", entity=1, scripted=False))
        writer.write(EVENTS.name, Batch(0, began))
    assert missed_marks(path, {5: began}) == missed_marks(path, {6: completed}) == []
    recover(path, events=missed_marks(path, {5: completed}))
    assert attempt_in(path) == (path, "anna", "training", True) and missed_marks(path, {5: completed}) == []


def test_people_who_give_no_name_are_not_taken_for_one(sit, tmp_path):
    for name in ("first", "second"):
        sit(tmp_path / name)
        sit(tmp_path, record=tmp_path / f"{name}.mcap")
    drivers, problems = find_drivers(tmp_path, tmp_path / "out")
    assert (len(drivers), problems) == (4, [])


def test_a_driver_goes_on_where_they_left_off_unless_that_recording_is_being_replaced(sit, tmp_path):
    assert [sit(tmp_path, driver="anna") for _ in range(3)] == ["practice", "training", "validation"]
    assert sit(tmp_path, driver="ann") == "practice"
    replacing = {"driver": "ben", "record": tmp_path / "ben.mcap", "overwrite": True}
    assert [sit(tmp_path, **replacing) for _ in range(2)] == ["practice", "practice"]
