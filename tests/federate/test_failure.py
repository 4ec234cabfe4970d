"""Federates and RTIs that die, stall or talk nonsense."""

import signal
import threading
import time

import msgpack
import numpy as np
import pytest
import structlog
import zmq
from safsim.federate import OBSERVATIONS, Federate, ObjectClass
from safsim.federate.roles.recorder import Recorder
from safsim.protocol import messages
from safsim.protocol.errors import SafsimError
from safsim.protocol.recording import Recording

COUNTER = ObjectClass("counter", [("id", "u8"), ("value", "i8")])
VICTIM = """
    import ctypes, sys
    import numpy as np
    from safsim.federate import Federate, ObjectClass

    COUNTER = ObjectClass("counter", [("id", "u8"), ("value", "i8")])

    class Victim(Federate):
        publishes = [COUNTER]

        def step(self):
            self.publish(COUNTER, np.array([(1, self.now)], COUNTER.dtype))
            if self.now == 1 and sys.argv[2] == "busy":
                ctypes.PyDLL(None).sleep(2)  # holds the GIL

    Victim(sys.argv[1], "victim").run()
"""
posix_only = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX")


class Watcher(Federate):
    subscribes = (COUNTER,)

    def __init__(self, address):
        super().__init__(address, "watcher")
        self._count, self._changed = 0, threading.Condition()

    def step(self):
        with self._changed:
            self._count = len(self.objects(COUNTER))
            self._changed.notify()

    def sees(self, count):
        with self._changed:
            return self._changed.wait_for(lambda: self._count == count, 60)


class Observer(Federate):
    publishes = (OBSERVATIONS,)
    operators = (messages.Operator(name="anna", entity=0, scripted=True),)

    def __init__(self, address, folder, **settings):
        super().__init__(address, "observer", **settings)
        self.spool_folder, self.sent, self.under_way = folder, 0, threading.Event()

    def step(self):
        observation = np.zeros(1, OBSERVATIONS.dtype)
        observation["sequence"] = self.sent
        self.publish(OBSERVATIONS, observation)
        self.sent += 1
        if self.sent == 3:
            self.under_way.set()


def sequences(path):
    return Recording(path).observations()["sequence"].tolist()


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_killed_federate_is_named_and_the_rest_go_on(federation, lockstep):
    watcher = Watcher(federation.open(lockstep=lockstep, expect=["victim", "watcher"]))
    with structlog.testing.capture_logs() as logs:
        victim = federation.spawn(VICTIM, federation.address, "plain")
        federation.start(watcher)
        assert watcher.sees(1)
        victim.kill()
        assert watcher.sees(0)
        federation.rti.stop()
        assert federation.outcome().evicted == ["victim"]
    assert "victim fell silent and was evicted" in [entry["event"] for entry in logs]


@posix_only
@pytest.mark.parametrize("lockstep", [True, False])
def test_a_suspended_federate_is_evicted_and_can_come_back(federation, lockstep):
    watcher = Watcher(federation.open(lockstep=lockstep, expect=["victim", "watcher"], silence_s=1.0))
    victim = federation.spawn(VICTIM, federation.address, "plain")
    federation.start(watcher)
    assert watcher.sees(1)
    victim.send_signal(signal.SIGSTOP)
    assert watcher.sees(0)
    victim.send_signal(signal.SIGCONT)
    assert watcher.sees(1)
    federation.rti.stop()
    assert (federation.outcome().evicted, victim.wait(60)) == (["victim"], 0)


@posix_only
def test_a_busy_federate_is_not_taken_for_dead(federation):
    address = federation.open(lockstep=True, last_step=3, silence_s=1.0)
    assert federation.spawn(VICTIM, address, "busy").wait(60) == 0
    outcome = federation.outcome()
    assert (outcome.evicted, outcome.steps) == ([], 3)
    assert outcome.stepping_seconds > 2


def test_without_an_rti_a_federate_gives_up_and_says_so(free_address):
    with pytest.raises(SafsimError, match=r"no RTI answered in 0\.3 s"):
        Federate(free_address, "alone", patience_s=0.3).run()


@pytest.mark.parametrize("lockstep", [True, False])
def test_when_the_rti_dies_federates_stop_with_their_data_on_disk(federation, tmp_path, lockstep):
    rti = federation.spawn(f"""
        from safsim.federate import Rti
        rti = Rti(lockstep={lockstep}, expect=["observer", "recorder"])
        print(rti.address)
        rti.run()
    """)
    address = rti.stdout.readline().strip()
    observer = Observer(address, tmp_path, patience_s=1.0)
    running = [federation.start(observer), federation.start(Recorder(address, tmp_path / "a.mcap", patience_s=1.0))]
    assert observer.under_way.wait(60)
    rti.kill()
    for each in running:
        with pytest.raises(SafsimError, match="the RTI fell silent"):
            each.result(60)
    assert Recording(tmp_path / "a.mcap").whole
    assert {number for path in tmp_path.iterdir() for number in sequences(path)} == set(range(observer.sent))


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_recorder_that_joins_late_gets_every_observation(federation, tmp_path, lockstep):
    observer = Observer(federation.open(lockstep=lockstep), tmp_path)
    recorder = Recorder(federation.address, tmp_path / "a.mcap")
    running = [federation.start(observer)]
    assert observer.under_way.wait(60)
    running.append(federation.start(recorder))
    while recorder.now < 0:
        time.sleep(0.01)
    federation.rti.stop()
    for each in running:
        each.result(60)
    assert sequences(tmp_path / "a.mcap") == list(range(observer.sent))
    assert Recording(tmp_path / "a.mcap").operators == Observer.operators
    assert [path.name for path in tmp_path.iterdir()] == ["a.mcap"]


def test_a_federate_that_resigns_in_lockstep_first_sees_its_observations_stored(federation, tmp_path):
    class Leaver(Observer):
        def step(self):
            super().step()
            if self.now == 4:
                self.resign()

    address = federation.open(lockstep=True, last_step=9, expect=["observer", "recorder"])
    federation.run(Leaver(address, tmp_path), Recorder(address, tmp_path / "a.mcap"))
    assert {path.name: sequences(path) for path in tmp_path.iterdir()} == {"a.mcap": [0, 1, 2, 3, 4]}


def test_what_a_killed_recorder_had_not_stored_is_spooled(federation, tmp_path):
    address = federation.open(expect=["observer", "recorder"])
    recorder = federation.spawn(
        """
        import os, pathlib, sys
        from safsim.federate.roles.recorder import Recorder

        class Doomed(Recorder):
            def step(self):
                super().step()
                if self.now >= 9:
                    os._exit(1)

        Doomed(sys.argv[1], pathlib.Path(sys.argv[2])).run()
        """,
        address,
        tmp_path / "a.mcap",
    )
    observer = Observer(address, tmp_path)
    running = federation.start(observer)
    recorder.wait(60)
    federation.rti.stop()
    running.result(60)
    recorded, spooled = sequences(tmp_path / "a.mcap"), sequences(tmp_path / "unconfirmed-observer-001.mcap")
    assert recorded and not Recording(tmp_path / "a.mcap").whole
    assert sorted({*recorded, *spooled}) == list(range(observer.sent))


def test_a_stalled_reader_slows_nobody_gets_the_newest_state_and_loses_no_observation(federation, tmp_path):
    address = federation.open(expect=["observer", "reader"])
    flooded, values, heard = threading.Event(), [], []

    class Flooder(Observer):
        publishes = (OBSERVATIONS, COUNTER)

        def step(self):
            if self.now == 1:  # more than the queues and the operating system's buffers hold
                for value in range(1, 1001):
                    self.publish(COUNTER, np.full(4000, value, COUNTER.dtype))
                    super().step()
                flooded.set()

    def receive(self, record_class, batch):
        if record_class is OBSERVATIONS:
            heard.extend(batch.records["sequence"])

    def step(self):
        assert flooded.wait(60)
        values[:] = self.objects(COUNTER)["value"][:1]
        if values == [1000] and len(heard) >= 1000:
            self.send(messages.Stop())

    reader = federation.federate("reader", subscribes=[COUNTER, OBSERVATIONS], receive=receive, step=step)
    federation.run(Flooder(address, tmp_path), reader)
    assert (values, heard) == ([1000], list(range(1000)))
    assert reader.faults["missed"] > 0


def test_malformed_messages_are_dropped_and_counted_without_a_flood_of_logs(federation):
    address = federation.open(lockstep=True, expect=["target"])
    target = federation.federate("target", subscribes=[COUNTER])
    header = {
        "version": messages.VERSION,
        "kind": "records",
        "topic": "counter",
        "step": 0,
        "sender": 99,
        "sequence": 1,
    }
    rubbish = [[b""], [b"\xc1"], [b"a", b"b", b"c"], [msgpack.packb({"version": 1, "kind": "grant"})]] * 100

    with structlog.testing.capture_logs() as logs, zmq.Context() as context:
        running = federation.start(target)
        with context.socket(zmq.DEALER) as to_rti, context.socket(zmq.PUSH) as to_target:
            to_rti.connect(address)
            for frames in rubbish:
                to_rti.send_multipart(frames)
            to_rti.send(msgpack.packb({"version": 99, "kind": "join"}))
            assert "protocol version 99" in msgpack.unpackb(to_rti.recv())["reason"]
            while target.now < 0:
                time.sleep(0.01)
            to_target.connect(target.members[0].inbox)
            for frames in [*rubbish, [msgpack.packb(header), bytes(16)]]:
                to_target.send_multipart(frames)
            while target.faults["malformed"] < 401:
                time.sleep(0.01)
        federation.rti.stop()
        running.result(60)
    assert federation.outcome().faults == target.faults == {"malformed": 401}
    assert [entry["total"] for entry in logs if entry["federate"] == "rti"] == [1, 10, 100]
