"""Recorders that stall, die, come back or run out of room."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
from mcap.reader import make_reader
from safsim.federate import ENTITIES, OBSERVATIONS, Federate
from safsim.federate.roles.recorder import Recorder
from safsim.federate.transport import streams
from safsim.protocol import messages
from safsim.protocol.classes import EVENTS
from safsim.protocol.errors import InputError
from safsim.protocol.recording import Recording, RecordingWriter, recover
from waiting import until

posix_only = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX")


class Driver(Federate):
    """Sends an observation and an event in each step."""

    publishes = (OBSERVATIONS, EVENTS)
    operators = (messages.Operator(name="anna", entity=0, scripted=True),)

    def __init__(self, address, folder):
        super().__init__(address, "driver")
        self.spool_folder, self.sent = folder, 0

    def step(self):
        observation = np.zeros(1, OBSERVATIONS.dtype)
        observation["sequence"], observation["time"] = self.sent, self.time
        self.publish(OBSERVATIONS, observation)
        self.publish(EVENTS, np.zeros(1, EVENTS.dtype))
        self.sent += 1

    def restarted(self):
        self.sent = 0


def stored(path):
    """The sequence numbers in the order of the file, so far."""
    try:
        batches = list(Recording(path).batches("observation"))
    except InputError:
        return []
    return [number for batch in batches for number in batch.records["sequence"].tolist()]


def wait_for_more(path):
    before = len(stored(path))
    until(lambda: len(stored(path)) > before + 3)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_only_stated_gaps(path):
    recording = Recording(path)
    steps = [batch.step for batch in recording.batches("event")]
    missing = set(range(steps[0], steps[-1])) - set(steps)
    stated = [range(round(gap.after_s * 10) + 1, round(gap.before_s * 10)) for gap in recording.gaps if not gap.stream]
    assert missing == set().union(*stated) != set()


@posix_only
@pytest.mark.parametrize("mishap", ["killed", "suspended"])
def test_observations_arrive_once_and_in_order_through_a_lost_recorder(federation, tmp_path, start, mishap):
    address, path = federation.open(silence_s=1.0), tmp_path / "a.mcap"
    driver = Driver(address, tmp_path)
    running, recorder = federation.start(driver), start("record", path, "--join", address)
    until(lambda: driver.now > 0 and driver.safekeeping.stored and driver.safekeeping.safe)

    recorder.process.send_signal(signal.SIGKILL if mishap == "killed" else signal.SIGSTOP)
    until(lambda: not driver.safekeeping.recorders and driver.safekeeping.waiting > 8)
    assert not driver.safekeeping.safe
    if mishap == "killed":
        recorder = start("record", path, "--join", address)
    else:
        recorder.process.send_signal(signal.SIGCONT)
    wait_for_more(path)
    wait_for_more(path)
    federation.rti.stop()
    running.result(60)

    assert "Incomplete: states and events are missing between" in recorder.wait().stdout
    assert (stored(path), names(tmp_path)) == (list(range(driver.sent)), ["a.mcap"])
    assert_only_stated_gaps(path)


def test_a_stalled_recorder_loses_no_observation_and_states_what_else_it_missed(federation, tmp_path):
    address, flooded = federation.open(expect=["driver", "recorder"]), threading.Event()

    class Flooder(Driver):
        def step(self):
            super().step()
            if self.now == 3:  # more than the queues and the operating system's buffers hold
                for _ in range(1000):
                    self.publish(EVENTS, np.zeros(300, EVENTS.dtype))
                    super().step()
                flooded.set()

    class Stalled(Recorder):
        def step(self):
            super().step()
            assert flooded.wait(60)

    driver, recorder = Flooder(address, tmp_path), Stalled(address, tmp_path / "a.mcap")
    running = [federation.start(driver), federation.start(recorder)]
    until(lambda: len(stored(tmp_path / "a.mcap")) > 1010)
    federation.rti.stop()
    for each in running:
        each.result(60)
    assert stored(tmp_path / "a.mcap") == list(range(driver.sent))
    gaps = Recording(tmp_path / "a.mcap").gaps
    assert sum(gap.missing for gap in gaps) == recorder.faults["missed"] > 0
    assert all(gap.sender == "driver" and not gap.stream and gap.before_s > 0.3 for gap in gaps)
    assert gaps[0].after_s < 0.3


def test_messages_that_were_dropped_just_before_the_end_are_a_gap(federation, tmp_path):
    address, path = federation.open(expect=["flooder", "recorder"], last_step=8), tmp_path / "a.mcap"
    flooded = threading.Event()

    def flood(self):
        if self.now == 3:
            for _ in range(1000):
                self.publish(EVENTS, np.zeros(300, EVENTS.dtype))
            flooded.set()

    class Stalled(Recorder):
        def step(self):
            assert flooded.wait(60)
            super().step()

    federation.run(federation.federate("flooder", publishes=[EVENTS], step=flood), Stalled(address, path))
    recording = Recording(path)
    assert sum(gap.missing for gap in recording.gaps) == 1000 - len(list(recording.batches("event"))) > 0
    assert all(gap.sender == "flooder" and gap.after_s < 0.3 < gap.before_s < 1 for gap in recording.gaps)


def test_what_waited_through_a_stall_is_written_in_order_of_time(federation, tmp_path):
    address, path = federation.open(expect=["a", "b", "recorder"], last_step=20), tmp_path / "a.mcap"

    def step(self):
        self.publish(EVENTS, np.zeros(1, EVENTS.dtype))

    senders = [federation.federate(name, publishes=[EVENTS], step=step) for name in "ab"]

    class Stalled(Recorder):
        def step(self):
            until(lambda: all(sender.now > 12 for sender in senders))
            super().step()

    federation.run(*senders, Stalled(address, path))
    steps = [batch.step for batch in Recording(path).batches("event") if 3 < batch.step < 12]
    assert steps == sorted(2 * list(range(4, 12)))


MORTAL_DRIVER = """
    import sys
    import numpy as np
    from safsim.federate import OBSERVATIONS, Federate

    class Driver(Federate):
        publishes = [OBSERVATIONS]

        def step(self):
            observation = np.zeros(1, OBSERVATIONS.dtype)
            observation["time"] = self.time
            self.publish(OBSERVATIONS, observation)

    Driver(sys.argv[1], "mortal").run()
"""


@posix_only
@pytest.mark.parametrize("fate", ["killed", "killed with the recorder", "suspended"])
def test_a_lost_sender_is_an_open_gap_unless_it_comes_back(federation, tmp_path, start, fate):
    address, path = federation.open(silence_s=1.0), tmp_path / "a.mcap"
    driver, mortal = Driver(address, tmp_path), federation.spawn(MORTAL_DRIVER, address)
    running, recorder = federation.start(driver), start("record", path, "--join", address)

    def its_times():
        batches = Recording(path).batches("observation")
        return [time for batch in batches if batch.sender == "mortal" for time in batch.records["time"]]

    def gaps():
        return [gap for gap in Recording(path).gaps if gap.stream]

    until(lambda: stored(path) and its_times())
    if fate == "killed with the recorder":
        recorder.process.kill()
        recorder.wait()
    mortal.send_signal(signal.SIGSTOP if fate == "suspended" else signal.SIGKILL)
    if fate == "killed with the recorder":
        recorder = start("record", path, "--join", address)
    until(gaps)
    if fate == "suspended":
        mortal.send_signal(signal.SIGCONT)
        until(lambda: not gaps())
    federation.rti.stop()
    running.result(60)
    said, times = recorder.wait().stdout, its_times()
    if fate == "suspended":
        assert "Nothing is missing" in said
    else:
        assert [(gap.sender, gap.first, gap.after_s) for gap in gaps()] == [("mortal", len(times), times[-1])]
        assert f"mortal was lost, and any observations that it made after {times[-1]:.1f} s are missing" in said


@posix_only
def test_a_recorder_that_sleeps_through_the_end_says_that_it_was_cut_short(federation, tmp_path, start):
    address, path = federation.open(silence_s=1.0), tmp_path / "a.mcap"
    driver = Driver(address, tmp_path)
    running, recorder = federation.start(driver), start("record", path, "--join", address)
    wait_for_more(path)
    recorder.process.send_signal(signal.SIGSTOP)
    until(lambda: not driver.safekeeping.recorders)
    federation.rti.stop()
    running.result(60)
    federation.outcome()
    recorder.process.send_signal(signal.SIGCONT)
    assert recorder.wait().returncode == 1
    recover(path)
    recording = Recording(path)
    assert stored(path) == list(range(driver.sent))
    assert [(gap.after_s, gap.is_open) for gap in recording.gaps] == [(recording.last_step_of("event") * 0.1, True)]


@posix_only
def test_what_could_not_be_kept_is_an_exact_gap_until_the_spools_fill_it(federation, tmp_path, start, monkeypatch):
    address, path = federation.open(), tmp_path / "a.mcap"
    driver = Driver(address, tmp_path / "elsewhere")
    running, recorder = federation.start(driver), start("record", path, "--join", address)
    wait_for_more(path)
    recorder.process.kill()
    recorder.wait()
    with monkeypatch.context() as patch:
        patch.setattr(streams, "KEPT_LIMIT", 12)
        until(lambda: list(tmp_path.glob("elsewhere/*.mcap")))
    recorder = start("record", path, "--join", address)
    wait_for_more(path)
    federation.rti.stop()
    running.result(60)
    recorder.wait()

    missing = sorted(set(range(driver.sent)) - set(stored(path)))
    (gap,) = [gap for gap in Recording(path).gaps if gap.stream]
    assert (gap.first, gap.missing) == (missing[0], len(missing))
    assert (gap.after_s, gap.before_s) == pytest.approx(((missing[0] - 1) / 10, (missing[-1] + 1) / 10))
    assert str(gap) in start("convert", path, tmp_path / "a.csv").wait().stderr

    said = start("recover", path, *tmp_path.glob("elsewhere/*")).wait().stdout
    assert f"Took in {len(missing)} observations" in said and "observations are missing" not in said
    assert Recording(path).observations()["sequence"].tolist() == list(range(driver.sent))


@posix_only
def test_a_recorder_that_is_stopped_on_purpose_leaves_nothing_to_spool(federation, tmp_path, start):
    driver = Driver(federation.open(), tmp_path)
    running, recorder = federation.start(driver), start("record", "--join", federation.address)
    wait_for_more(tmp_path / "recording-001.mcap")
    result = recorder.interrupt()
    until(lambda: driver.safekeeping.waiting > 2)
    federation.rti.stop()
    running.result(60)
    assert (result.returncode, names(tmp_path)) == (0, ["recording-001.mcap"])
    assert "Operator anna, a scripted stand-in" in result.stdout and "Nothing is missing" in result.stdout


def test_each_reset_begins_a_numbered_recording_and_replaces_none(federation, tmp_path):
    (tmp_path / "a-002.mcap").write_text("precious")
    address = federation.open(expect=["driver", "recorder"])
    driver, recorder = Driver(address, tmp_path), Recorder(address, tmp_path / "a.mcap", overwrite=True)
    running = [federation.start(driver), federation.start(recorder)]
    wait_for_more(tmp_path / "a.mcap")
    with Federate(address, "instructor") as instructor:
        assert instructor.ask(messages.Reset()).done
    wait_for_more(tmp_path / "a-003.mcap")
    federation.rti.stop()
    for each in running:
        each.result(60)
    assert names(tmp_path) == ["a-002.mcap", "a-003.mcap", "a.mcap"]
    first, second = map(Recording, recorder.paths)
    assert first.whole and second.whole and first.exercise != second.exercise and second.operators == Driver.operators
    assert (stored(second.path), (tmp_path / "a-002.mcap").read_text()) == (list(range(driver.sent)), "precious")
    assert stored(first.path) == list(range(len(stored(first.path))))


def test_an_earlier_exercises_file_is_refused_before_any_sender_waits_for_it(federation, tmp_path, start):
    RecordingWriter(tmp_path / "a.mcap", "{}", exercise=9).close()
    driver = Driver(federation.open(), tmp_path)
    running = federation.start(driver)
    assert "a.mcap: already exists" in start("record", "a.mcap", "--join", federation.address).wait().stderr
    federation.rti.stop()
    running.result(60)
    assert driver.sent and names(tmp_path) == ["a.mcap"]


@posix_only
def test_the_same_command_continues_the_file_that_a_reset_began(federation, tmp_path, start):
    driver, command = Driver(federation.open(), tmp_path), ("record", "a.mcap", "--join", federation.address)
    running, recorder = federation.start(driver), start(*command)
    wait_for_more(tmp_path / "a.mcap")
    with Federate(federation.address, "instructor") as instructor:
        assert instructor.ask(messages.Reset()).done
    wait_for_more(tmp_path / "a-002.mcap")
    recorder.process.kill()
    recorder.wait()
    first, recorder = (tmp_path / "a.mcap").read_bytes(), start(*command, "--overwrite")
    wait_for_more(tmp_path / "a-002.mcap")
    federation.rti.stop()
    running.result(60)
    assert (recorder.wait().returncode, names(tmp_path)) == (0, ["a-002.mcap", "a.mcap"])
    assert (stored(tmp_path / "a-002.mcap"), (tmp_path / "a.mcap").read_bytes()) == (list(range(driver.sent)), first)


@posix_only
def test_after_every_process_is_killed_at_most_the_last_second_is_missing(tmp_path, start):
    import fcntl

    path = tmp_path / "a.mcap"
    exercise = start("run", "road-march", "--duration", 600, "--record", path, "--no-browser", start_new_session=True)
    address = exercise.address
    wait_for_more(path)
    with Federate(address, "witness") as witness:
        step = witness.ask(messages.Status()).health.step
        os.killpg(exercise.process.pid, signal.SIGKILL)
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # which it gets once the recorder is dead
    recording = Recording(path)
    assert not recording.whole and stored(path) == list(range(len(stored(path))))
    assert len(stored(path)) >= step - 10
    with path.open("rb") as file:
        found = [channel.topic for _, channel, _ in make_reader(file, validate_crcs=True).iter_messages()]
    assert found.count(ENTITIES.name) == len(list(recording.batches(ENTITIES.name))) > 0
    assert (recover(path), Recording(path).whole) == (0, True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_stops_the_recording_loudly_and_costs_no_observation(federation, tmp_path, start):
    import resource

    driver, path = Driver(federation.open(), tmp_path), tmp_path / "a.mcap"
    running, recorder = federation.start(driver), start("record", path, "--join", federation.address)
    wait_for_more(path)
    resource.prlimit(recorder.process.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 700,) * 2)
    result = recorder.wait()
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == f"safsim: {path}: cannot be written (File too large)"
    federation.rti.stop()
    running.result(60)
    assert 0 < len(stored(path)) < driver.sent
    recover(path)
    assert (stored(path), names(tmp_path)) == (list(range(driver.sent)), ["a.mcap"])
