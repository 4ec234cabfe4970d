"""Each process of a whole exercise is killed or suspended in turn."""

import contextlib
import json
import os
import signal
import socket
import sys
import time

import pytest
from commands import is_running, roles_of
from ports import free_port
from safsim.federate import Federate
from safsim.protocol import messages
from safsim.protocol.errors import SafsimError
from safsim.protocol.recording import Recording
from waiting import until

NAMED_S, ENDED_S = 5, 10
VEHICLES = 30

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
both_times = pytest.mark.parametrize("lockstep", [True, False])


class Run:
    def __init__(self, start, folder, lockstep):
        dis = "" if lockstep else f"dis = {{ port = {free_port(socket.SOCK_DGRAM)}, send = false }}"
        (folder / "a.toml").write_text(f"""
            duration = 100_000
            map.grid = {{}}
            populations = [{{ count = {VEHICLES} }}]
            operators = [{{}}]
            {dis}
        """)
        self.recording = folder / "a.mcap"
        options = ["--federates", 2, "--record", self.recording, "--no-browser", "--json"]
        self.command = start("run", "a.toml", *options, *["--lockstep"] * lockstep)
        self.until(lambda health: health.step > 15 and sum(not each.ready for each in health.federates) == 1, 400)
        until(self.has_observations_on_disk)  # any that a killed sender still holds die with it
        self.pids = set(roles_of(self.command.process))

    def has_observations_on_disk(self):
        with contextlib.suppress(SafsimError):
            return len(Recording(self.recording).observations()) > 10

    def strike(self, role, fate):
        pid = next(pid for pid, each in roles_of(self.command.process).items() if each == role)
        os.kill(pid, getattr(signal, fate))

    def until(self, condition, seconds=60):
        with Federate(self.command.address, "probe") as probe:
            return until(lambda: condition(health := probe.ask(messages.Status()).health) and health, seconds)

    def stop(self):
        self.pids |= set(roles_of(self.command.process))
        began = time.monotonic()
        ended = self.command.interrupt()
        assert time.monotonic() - began < ENDED_S
        assert not any(map(is_running, self.pids))
        return ended

    def assert_recording_is_whole(self):
        recording = Recording(self.recording)
        sequence = recording.observations()["sequence"].tolist()
        assert recording.whole and len(sequence) > 10 and sequence == list(range(len(sequence)))
        assert [path.name for path in self.recording.parent.glob("*.mcap")] == ["a.mcap"]


@both_times
@pytest.mark.parametrize("fate", ["SIGKILL", pytest.param("SIGSTOP", marks=pytest.mark.slow)])
def test_each_federate_is_named_and_the_rest_go_on(start, tmp_path, lockstep, fate):
    run = Run(start, tmp_path, lockstep)
    names = ["saf-1", "recorder", *([] if lockstep else ["console", "learner", "gateway"]), "station-1"]
    for name in names:
        run.strike(name.partition("-")[0], fate)
        began = time.monotonic()
        run.command.wait_for(f"{name} fell silent")
        assert time.monotonic() - began < NAMED_S
        step = run.until(lambda health: True).step
        run.until(lambda health, step=step: health.step > step + 5)
    run.until(lambda health: [each.entities for each in health.federates if each.name == "saf-2"] == [VEHICLES])
    summary = json.loads(run.stop().stdout)
    lost = summary["evicted"] + (summary["rejoined"] if fate == "SIGSTOP" else [])  # a stop wakes the suspended
    assert {"saf-1", "station-1"} <= set(lost) and summary["state_digest"] is None
    run.assert_recording_is_whole()


@both_times
@pytest.mark.parametrize("fate", ["SIGKILL", pytest.param("SIGSTOP", marks=pytest.mark.slow)])
def test_without_the_rti_every_process_ends_with_its_data_on_disk(start, tmp_path, lockstep, fate):
    run = Run(start, tmp_path, lockstep)
    run.strike("rti", fate)
    if fate == "SIGKILL":
        last_line = run.command.wait().stderr.splitlines()[-1]
        assert last_line == "safsim: the process rti ended unexpectedly (killed by signal 9)"
        assert not any(map(is_running, run.pids))
    else:
        with pytest.raises(SafsimError, match="no RTI answered"), Federate(run.command.address, "late", patience_s=1):
            pass
        run.stop()
    run.assert_recording_is_whole()
