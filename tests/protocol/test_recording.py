import contextlib

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from safsim.protocol import recording
from safsim.protocol.errors import InputError
from safsim.protocol.recording import Batch, Operator, Recording, RecordingWriter, is_recording
from safsim.protocol.records import ENTITY_STATE, OBSERVATION

STAND_IN = Operator(name="Zoë", entity=7, scripted=True)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A recording of three steps, and its size after each sync."""
    path, sizes = tmp_path_factory.mktemp("recording") / "drive.mcap", []
    with RecordingWriter(path, '{"name": "city"}') as writer:
        writer.add_operator(STAND_IN)
        for step in range(3):
            observation, states = np.zeros(1, OBSERVATION), np.zeros(2, ENTITY_STATE)
            observation["sequence"], states["x"] = step, [step, -step]
            writer.write("observation", Batch(step, observation))
            writer.write("entity_state", Batch(step, states, True, "saf-1"))
            writer.sync()
            sizes.append(path.stat().st_size)
    return path, sizes


def test_what_was_written_is_read(written):
    read = Recording(written[0])
    assert (read.scenario, read.operators, read.whole) == ('{"name": "city"}', (STAND_IN,), True)
    assert read.observations()["sequence"].tolist() == [0, 1, 2]
    batches = [(each.step, each.records["x"].tolist(), *each[2:]) for each in read.batches("entity_state")]
    assert batches == [(step, [step, -step], True, "saf-1") for step in range(3)]
    assert list(read.batches("collision")) == []


def test_the_standard_library_reads_it(written):
    with written[0].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        found = list(reader.iter_messages(topics=["entity_state"]))
        assert [attachment.name for attachment in reader.iter_attachments()] == ["scenario.json"]
        assert {"name": "Zoë", "entity": "7", "kind": "scripted stand-in"} in [
            m.metadata for m in reader.iter_metadata()
        ]
    schema, _, message = found[2]
    fields = [field.split(":") for field in schema.data.decode().split(",")]
    dtype = [(name, f"<{code}") for name, code in fields]
    assert message.log_time == 200_000_000
    assert np.frombuffer(msgpack.unpackb(message.data)["records"], dtype)["x"].tolist() == [2, -2]


def test_a_file_cut_anywhere_gives_all_that_was_synced(written, tmp_path):
    path, sizes = written
    content, cut = path.read_bytes(), tmp_path / "cut.mcap"
    for size in [*range(sizes[0], sizes[2] + 20), *range(sizes[2] + 20, len(content) - 8, 17)]:
        cut.write_bytes(content[:size])
        read = Recording(cut)
        sequences = read.observations()["sequence"].tolist()
        assert sequences == list(range(len(sequences)))
        assert len(sequences) >= sum(synced <= size for synced in sizes)
        assert not read.whole


def test_a_tail_of_zeros_from_a_power_cut_costs_only_the_last_chunk(written, tmp_path):
    path, sizes = written
    (tmp_path / "cut.mcap").write_bytes(path.read_bytes()[: sizes[1] + 70] + bytes(4096))
    assert Recording(tmp_path / "cut.mcap").observations()["sequence"].tolist() == [0, 1]


def test_a_damaged_byte_gives_one_clear_error_or_the_true_content(written, tmp_path):
    content, damaged = written[0].read_bytes(), tmp_path / "damaged.mcap"
    for place in [*written[1], *range(0, written[1][-1], 7)]:
        damaged.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        with contextlib.suppress(InputError):
            read = Recording(damaged)
            assert (read.scenario, read.operators) == ('{"name": "city"}', (STAND_IN,)), place
            assert read.observations()["sequence"].tolist() == [0, 1, 2], place


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "not a recording"), (b"t,speed\n0,1\n", "not a recording"), (b"\x89MCAP0\r\n", "ends before its scenario")],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "a.mcap").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.mcap: {cause}"):
        Recording(tmp_path / "a.mcap")


def test_somebody_elses_mcap_file_is_refused(tmp_path):
    writer = Writer(str(tmp_path / "robot.mcap"))
    writer.start(profile="ros2")
    writer.finish()
    assert is_recording(tmp_path / "robot.mcap")
    assert not is_recording(tmp_path / "absent.mcap")
    with pytest.raises(InputError, match="not a safsim recording"):
        Recording(tmp_path / "robot.mcap")


def test_another_format_version_is_refused(written, monkeypatch):
    monkeypatch.setattr(recording, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match="has format version '1'"):
        Recording(written[0])


def test_a_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "a.mcap"
    path.write_text("precious")
    with pytest.raises(InputError, match="File exists"):
        RecordingWriter(path, "{}")
    assert path.read_text() == "precious"
    RecordingWriter(path, "{}", overwrite=True).close()
    assert len(Recording(path).observations()) == 0
