import numpy as np
import pytest
import structlog
from safsim.learner.logs import spill
from safsim.learner.logs.read import tracks_by_driver
from safsim.learner.logs.recorded import read_recording
from safsim.protocol.recording import Batch, Gap, Operator, RecordingWriter
from safsim.protocol.records import CONTROLS, ENTITY_STATE, OBSERVATION

ANNA = Operator(name="anna", entity=1, scripted=False)


def observations(entity, steps, controls=0.0):
    records = np.zeros(len(steps), OBSERVATION)
    records["id"], records["sequence"], records["time"], records["speed"] = entity, steps, np.divide(steps, 10), 5
    for name in CONTROLS:
        records[name] = controls
    return records


def state(entity, step):
    records = np.zeros(1, ENTITY_STATE)
    records["id"], records["time"], records["x"], records["speed"] = entity, step / 10, step, 10
    return Batch(step, records)


def steps_of(tracks):
    return [(track.driver, track.run, np.rint(track["t"] * 10).astype(int).tolist()) for track in tracks]


@pytest.fixture
def writer(tmp_path):
    with RecordingWriter(tmp_path / "a.mcap", "{}") as writer:
        yield writer


def test_what_an_operator_did_not_drive_is_left_out_and_never_bridged(writer):
    records = observations(1, range(10))
    records[[0, 4]] = observations(1, [0, 4], np.nan)
    writer.add_operator(ANNA, "station")
    writer.write("observation", Batch(9, records, sender="station"))
    writer.close()
    expected = [("anna", "a.1", [1, 2, 3]), ("anna", "a.2", [5, 6, 7, 8, 9])]
    assert steps_of(tracks_by_driver([writer.path])["anna"]) == expected


def test_two_who_take_turns_at_one_entity_each_get_their_own_driving(writer):
    writer.add_operator(ANNA, "station-a")
    writer.add_operator(Operator(name="bo", entity=1, scripted=False), "station-b")
    writer.add_operator(Operator(name="idle", entity=2, scripted=False), "station-c")
    writer.write("observation", Batch(1, observations(1, [0, 1]), sender="station-a"))
    writer.write("observation", Batch(3, observations(1, [2, 3], np.nan), sender="saf"))
    writer.write("observation", Batch(5, observations(1, [4, 5]), sender="station-b"))
    writer.write("observation", Batch(5, observations(2, [4, 5], np.nan), sender="station-c"))
    writer.close()
    expected = [("anna", "a", [0, 1]), ("bo", "a", [4, 5]), ("vehicle-1", "a", [2, 3])]
    assert steps_of(read_recording(writer.path, everyone=True)) == expected


def test_an_operator_in_another_simulator_has_a_track_from_its_observations_or_its_states(writer):
    records = observations(1, range(3))
    records["throttle"] = records["steering"] = records["turn_distance"] = np.nan
    writer.add_operator(ANNA, "gateway")
    writer.add_operator(Operator(name="bo", entity=2**48 + 7, scripted=False), "gateway")
    writer.write("observation", Batch(2, records, sender="gateway"))
    for batch in (state(2**48 + 7, 0), state(3, 0), state(2**48 + 7, 3)):
        writer.write("entity_state", batch)
    writer.close()
    anna, bo = read_recording(writer.path, everyone=False)
    assert steps_of([anna, bo]) == [("anna", "a", [0, 1, 2]), ("bo", "a", [0, 1, 2, 3])]
    assert "turn_distance" not in anna.columns  # so that turns are inferred from its positions
    assert bo.operated and bo["x"] == pytest.approx([0, 1, 2, 3])


def test_a_gap_is_told_and_no_driving_is_invented_across_it(writer):
    for step in (0, 30):
        writer.write("entity_state", state(3, step))
    writer.add_gap(Gap(0.2, 3.0))
    writer.close()
    with structlog.testing.capture_logs() as logs:
        assert steps_of(read_recording(writer.path, everyone=True)) == [("vehicle-3", "a", [0, 1, 2, 30])]
    assert "states and events are missing between 0.2 s and 3.0 s" in logs[0]["event"]


def test_regrouping_through_a_file_gives_what_sorting_in_memory_does(monkeypatch):
    monkeypatch.setattr(spill, "BLOCK_BYTES", 5000)
    random, records = np.random.default_rng(1), np.zeros(2000, ENTITY_STATE)
    records["id"], records["time"] = random.zipf(1.3, 2000), random.random(2000)
    groups = list(spill.by_entity(np.array_split(records, 150), ENTITY_STATE))
    assert [group["id"][0] for group in groups] == sorted(set(records["id"]))
    assert np.array_equal(np.concatenate(groups), np.sort(records, order=["id", "time"]))
    assert list(spill.by_entity([], ENTITY_STATE)) == []
