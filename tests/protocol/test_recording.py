import contextlib
import subprocess
import sys
import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer
from safsim.protocol.errors import InputError
from safsim.protocol.recording import (
    Batch,
    Gap,
    Operator,
    Recording,
    RecordingWriter,
    is_recording,
    reader,
    recover,
    shortcomings,
    write_spool,
)
from safsim.protocol.recording.gaps import Ledger
from safsim.protocol.records import ENTITY_STATE, OBSERVATION

STAND_IN = Operator(name="Zoë", entity=7, scripted=True)
ENDING_BYTES = 50  # after the data of a file that is still open


def observed(first, stop, stream=5):
    """Observations of one stream, one a step."""
    records = np.zeros(stop - first, OBSERVATION)
    records["sequence"], records["time"] = range(first, stop), np.arange(first, stop) / 10
    return Batch(stop - 1, records, sender="station", stream=stream, first=first)


def sequences(path):
    return Recording(path).observations()["sequence"].tolist()


def by_the_library(path):
    with path.open("rb") as file:
        messages = make_reader(file, validate_crcs=True).iter_messages(topics=["observation"])
        packed = b"".join(msgpack.unpackb(message.data)["records"] for _, _, message in messages)
    return np.frombuffer(packed, OBSERVATION)["sequence"].tolist()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A recording of three steps, and where its data ended after each sync."""
    path, sizes = tmp_path_factory.mktemp("recording") / "drive.mcap", []
    with RecordingWriter(path, '{"name": "city"}') as writer:
        writer.add_operator(STAND_IN)
        for step in range(3):
            observation, states = np.zeros(1, OBSERVATION), np.zeros(2, ENTITY_STATE)
            observation["sequence"], states["x"] = step, [step, -step]
            writer.write("observation", Batch(step, observation))
            writer.write("entity_state", Batch(step, states, True, "saf-1"))
            writer.sync()
            sizes.append(path.stat().st_size - ENDING_BYTES)
    return path, sizes


def test_what_was_written_is_read(written):
    read = Recording(written[0])
    assert (read.scenario, read.operators, read.whole) == ('{"name": "city"}', (STAND_IN,), True)
    assert read.observations()["sequence"].tolist() == [0, 1, 2]
    batches = [
        (each.step, each.records["x"].tolist(), each.snapshot, each.sender) for each in read.batches("entity_state")
    ]
    assert batches == [(step, [step, -step], True, "saf-1") for step in range(3)]
    assert list(read.batches("collision")) == []


def test_the_standard_library_reads_it(written):
    with written[0].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        found = list(reader.iter_messages(topics=["entity_state"]))
        assert [attachment.name for attachment in reader.iter_attachments()] == ["scenario.json"]
        assert {"name": "Zoë", "entity": "7", "federate": "", "kind": "scripted stand-in"} in [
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
    for size in [*range(sizes[0], sizes[2] + 20, 3), *sizes, *range(sizes[2] + 20, len(content) - 8, 17)]:
        cut.write_bytes(content[:size])
        read = Recording(cut)
        assert sequences(cut) == list(range(sum(synced <= size for synced in sizes)))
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
    monkeypatch.setattr(reader, "FORMAT_VERSION", 2)
    with pytest.raises(InputError, match="has format version '1'"):
        Recording(written[0])


def test_a_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "a.mcap"
    path.write_text("precious")
    with pytest.raises(InputError, match="already exists"):
        RecordingWriter(path, "{}")
    assert path.read_text() == "precious"
    RecordingWriter(path, "{}", overwrite=True).close()
    assert len(Recording(path).observations()) == 0


def test_the_standard_library_reads_a_file_that_was_never_closed(tmp_path):
    with RecordingWriter(tmp_path / "a.mcap", "{}") as writer:
        for stop in (3, 6):
            writer.write("observation", observed(stop - 3, stop))
            writer.sync()
            assert by_the_library(writer.path) == list(range(stop))
            assert not Recording(writer.path).whole


def test_a_file_that_the_standard_library_has_rewritten_is_read(written, tmp_path):
    with written[0].open("rb") as file, (tmp_path / "copy.mcap").open("wb") as output:
        original, copy = make_reader(file), Writer(output)
        copy.start(profile="safsim")
        for metadata in original.iter_metadata():
            copy.add_metadata(metadata.name, metadata.metadata)
        for attachment in original.iter_attachments():
            copy.add_attachment(**vars(attachment))
        summary, channels = original.get_summary(), {}
        for channel in summary.channels.values():
            schema = summary.schemas[channel.schema_id]
            schema_id = copy.register_schema(schema.name, schema.encoding, schema.data)
            channels[channel.id] = copy.register_channel(channel.topic, channel.message_encoding, schema_id)
        for _, channel, message in list(original.iter_messages())[2:]:
            copy.add_message(channels[channel.id], message.log_time, message.data, message.publish_time)
        copy.finish()
    assert (sequences(tmp_path / "copy.mcap"), Recording(tmp_path / "copy.mcap").operators) == ([1, 2], (STAND_IN,))


def test_damage_in_a_file_that_was_never_closed_is_not_taken_for_its_end(tmp_path):
    with RecordingWriter(tmp_path / "a.mcap", "{}") as writer:
        place = writer.path.stat().st_size
        for step in range(3):
            writer.write("observation", observed(step, step + 1))
            writer.sync()
        content = bytearray(writer.path.read_bytes())
    content[place] ^= 1
    (tmp_path / "b.mcap").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Recording(tmp_path / "b.mcap")


def test_reading_begins_at_any_step(written):
    read = Recording(written[0])
    assert (read.first_step, read.last_step) == (0, 2)
    assert [[each.step for each in read.batches("entity_state", since)] for since in (-5, 2, 3)] == [[0, 1, 2], [2], []]


@pytest.mark.parametrize("torn_bytes", [0, 30, 150])
def test_a_recording_of_the_same_exercise_is_continued_with_nothing_doubled(tmp_path, torn_bytes):
    with RecordingWriter(tmp_path / "live.mcap", "{}", exercise=9) as writer:
        writer.add_operator(STAND_IN, "station")
        for stop in (4, 8):
            writer.write("observation", observed(stop - 4, stop))
            writer.sync()
        content = writer.path.read_bytes()
    path = tmp_path / "a.mcap"
    path.write_bytes(content[: len(content) - torn_bytes])
    with pytest.raises(InputError, match="already exists"):
        RecordingWriter(path, "{}", exercise=10)
    with RecordingWriter(path, "{}", overwrite=True, exercise=9) as writer:
        writer.add_operator(STAND_IN, "station")
        writer.write("observation", observed(2, 12))
    read = Recording(path)
    assert (read.whole, read.gaps, read.operators) == (True, [], (STAND_IN,))
    assert sequences(path) == by_the_library(path) == list(range(12))
    with path.open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == len(list(read.batches("observation")))


def test_two_writers_never_share_a_file(tmp_path):
    with RecordingWriter(tmp_path / "a.mcap", "{}", exercise=9) as writer:
        writer.write("observation", observed(0, 2))
        for exercise in (9, 10):
            with pytest.raises(InputError, match="another recorder is writing it"):
                RecordingWriter(writer.path, "{}", overwrite=True, exercise=exercise)
    assert sequences(writer.path) == [0, 1]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), min_size=1, max_size=12))
def test_the_ledger_admits_each_observation_once_and_names_exactly_those_between(spans):
    ledger, admitted = Ledger(), []
    for first, count in spans:
        for part in ledger.admit(observed(first, first + count)):
            assert part.records["sequence"][0] == part.first
            admitted += part.records["sequence"].tolist()
    assert sorted(admitted) == sorted({number for first, count in spans for number in range(first, first + count)})
    missing = [number for gap in ledger.gaps(began_s=10) for number in range(gap.first, gap.first + gap.missing)]
    assert sorted(missing + admitted) == list(range(min(admitted), max(admitted) + 1))


def test_a_gap_is_stated_exactly_until_spool_files_fill_it(tmp_path):
    path = tmp_path / "a.mcap"
    with RecordingWriter(path, "{}", exercise=9) as writer:
        writer.write("observation", observed(0, 10))
        writer.write("observation", observed(40, 50))
    assert Recording(path).gaps == [Gap(0.9, 4.0, "station", 30, stream=5, first=10)]
    with path.open("rb") as file:
        (stated,) = [each.metadata["text"] for each in make_reader(file).iter_metadata() if each.name == "gap"]
    assert stated == "30 of station's observations are missing between 0.9 s and 4.0 s"

    stranger = write_spool(tmp_path, "{}", 10, [], observed(0, 99))
    spool = write_spool(tmp_path, "{}", 9, [STAND_IN], observed(5, 25))
    assert spool.name in shortcomings(Recording(path))[1]
    assert recover(path) == 15
    assert Recording(path).gaps == [Gap(2.4, 4.0, "station", 15, stream=5, first=25)]
    with pytest.raises(InputError, match="not from the same run"):
        recover(path, [stranger])

    elsewhere = write_spool(tmp_path / "other machine", "{}", 9, [], observed(25, 40))
    assert recover(path, [elsewhere]) == 15
    assert (shortcomings(Recording(path)), Recording(path).operators) == ([], (STAND_IN,))
    assert sequences(path) == by_the_library(path) == list(range(50))
    assert (spool.exists(), stranger.exists(), elsewhere.exists()) == (False, True, True)


def test_a_recovered_recording_still_says_that_it_was_cut_short_until_it_is_continued(tmp_path):
    path = tmp_path / "a.mcap"
    with RecordingWriter(tmp_path / "live.mcap", "{}", exercise=9) as writer:
        writer.write("entity_state", Batch(12, np.zeros(1, ENTITY_STATE)))
        writer.sync()
        path.write_bytes(writer.path.read_bytes())
    for stop in (20, 30):
        write_spool(tmp_path, "{}", 9, [], observed(0, stop))
        recover(path)
        assert Recording(path).whole and sequences(path) == list(range(stop))
        assert shortcomings(Recording(path)) == ["it was cut short at 1.2 s, and has no states or events after that"]
    RecordingWriter(path, "{}", exercise=9).close()
    assert Recording(path).gaps == []


def test_an_observation_with_no_time_does_not_spoil_the_file(tmp_path):
    timeless = observed(0, 2)
    timeless.records["time"] = np.nan
    with RecordingWriter(tmp_path / "a.mcap", "{}") as writer:
        for batch in (timeless, observed(4, 6), observed(2, 4)):
            writer.write("observation", batch)
            writer.sync()
    assert (Recording(writer.path).gaps, sorted(sequences(writer.path))) == ([], list(range(6)))


@pytest.mark.parametrize("spooled_stop", [8, 10, 14])
def test_a_lost_sender_stays_a_gap_until_its_spool_file_shows_where_it_ended(tmp_path, spooled_stop):
    path = tmp_path / "a.mcap"
    with RecordingWriter(path, "{}", exercise=9) as writer:
        writer.write("observation", observed(0, 10))
        writer.note_sender("station", is_lost=True)
    write_spool(tmp_path, "{}", 9, [], observed(5, spooled_stop))
    recover(path)
    assert Recording(path).gaps == [Gap(0.9, np.inf, "station", stream=5, first=10)] * (spooled_stop < 10)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("limit", [20_000, 20_170])
def test_a_write_that_finds_no_room_leaves_the_file_as_it_was_last_synced(tmp_path, limit):
    source = """if True:
        import pathlib, resource, sys
        import numpy as np
        from safsim.protocol.recording import Batch, RecordingWriter
        from safsim.protocol.records import OBSERVATION

        with RecordingWriter(pathlib.Path(sys.argv[1]), "{}") as writer:
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
            for step in range(1000):
                records = np.frombuffer(bytearray(np.random.default_rng(step).bytes(OBSERVATION.itemsize)), OBSERVATION)
                records["sequence"] = records["time"] = step
                writer.write("observation", Batch(step, records))
                writer.sync()
                print(step)
    """
    path = tmp_path / "a.mcap"
    result = subprocess.run([sys.executable, "-c", source, path, str(limit)], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("a.mcap: cannot be written (File too large)")
    assert sequences(path) == by_the_library(path) == list(map(int, result.stdout.split())) != []


def test_memory_does_not_grow_with_the_recording(tmp_path):
    def peak_bytes(steps):
        path, states = tmp_path / f"{steps}.mcap", np.zeros(2000, ENTITY_STATE)
        tracemalloc.start()
        with RecordingWriter(path, "{}") as writer:
            for step in range(steps):
                writer.write("entity_state", Batch(step, states))
        assert sum(1 for _ in Recording(path).batches("entity_state")) == steps
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(500) < 1.1 * peak_bytes(50)
