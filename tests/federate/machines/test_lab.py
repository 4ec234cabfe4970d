"""One exercise across three network namespaces, started through a real sshd."""

import contextlib
import json
import os
import re
import signal
import sys
import time

import numpy as np
import pytest
from safsim.entities import doctrine_agent
from safsim.protocol.errors import SafsimError
from safsim.protocol.recording import Recording
from waiting import until

SCENARIO = """
duration = 600
map.grid = {}
federation.federates = 3
populations = [{ count = 24, observed = true }]
operators = [{ name = "bot" }]
hosts = [
    { name = "alpha", ssh = "alpha", safs = 1, stand_ins = ["bot"] },
    { name = "bravo", ssh = "bravo", safs = 1 },
]
"""

# A user's own federate. It says who published each entity in three seconds of the exercise.
CENSUS = """
import json, sys
from safsim.federate import ENTITIES, Federate
from safsim.protocol.records import REMOVED

class Census(Federate):
    subscribes, exact_states, owners = [ENTITIES], True, {}

    def receive(self, _, batch):
        for state in batch.records[batch.records["flags"] & REMOVED == 0]:
            self.owners.setdefault(batch.step, {}).setdefault(int(state["id"]), set()).add(batch.sender)

    def step(self):
        if len(self.owners) > 60:
            self.resign()

census = Census(sys.argv[1], "census")
census.run()
print(json.dumps([census.owners[step] for step in sorted(census.owners)[20:50]], default=sorted))
"""


def run(lab, *options):
    (lab.launcher.folder / "lab.toml").write_text(SCENARIO)
    return lab.launcher.safsim("run", "lab.toml", "--no-browser", "--json", *options)


def recorded(lab):
    with contextlib.suppress(SafsimError):
        return Recording(lab.launcher.folder / "a.mcap").observations()
    return ()


def under_way(lab):
    command = run(lab, "--record", "a.mcap")
    until(lambda: len(recorded(lab)) or command.process.poll() is not None)
    assert len(recorded(lab)), command.err
    return command


def test_three_machines_get_the_digest_of_one(lab):
    (lab.launcher.folder / "anna.json").write_text(doctrine_agent().to_json())
    (lab.launcher.folder / "mine.py").write_text(
        "import os, pathlib\npathlib.Path(os.environ['SAFSIM_HOME'], 'ran').write_text(__file__)"
    )
    options = "--lockstep", "--duration", 30, "--agent", "anna.json", "--plugin", "mine.py"
    across = json.loads(run(lab, *options).finish().out)
    shipped = [(machine.home / "ran").read_text() for machine in (lab.alpha, lab.bravo)]
    alone = json.loads(run(lab, *options, "--here", "--federates", 1).finish().out)
    assert across["state_digest"] == alone["state_digest"] is not None
    assert across["vehicle_steps"] == alone["vehicle_steps"] > 0
    assert len(set(shipped)) == 2 and not any(map(os.path.exists, shipped))
    assert lab.left_running() == []


@pytest.mark.slow
def test_loss_delay_and_a_partition_cost_no_observation(lab):
    lab.delay(one_way_ms=50)
    for machine in lab.machines.values():
        lab.filter(machine, "loss", "numgen random mod 100 < 5 counter drop")
    command = under_way(lab)
    with lab.cut_off("alpha"):
        time.sleep(10)
    command.wait_for(r"saf-2: was evicted, and has joined again")
    command.wait_for(r"station-1: was evicted, and has joined again")
    join_file = command.wait_for(r"\S+\.join")[0]
    census = json.loads(lab.bravo.start(sys.executable, "-c", CENSUS, join_file).finish().out)
    os.kill(*lab.launcher.pids("lab.toml"), signal.SIGINT)
    summary = json.loads(command.finish(130).out)

    assert all(lab.unfilter(machine, "loss") > 10 for machine in lab.machines.values())
    assert (summary["evicted"], summary["rejoined"]) == (["station-1"], ["saf-2"])
    assert {len(names) for owners in census for names in owners.values()} == {1}
    # On a slow link, one that crosses a border goes unpublished while it is on its way to its new owner.
    assert len(set().union(*census)) == max(map(len, census)) == 24
    observations = recorded(lab)
    assert len(observations) == summary["vehicle_steps"]  # every vehicle observes in each step that it is driven
    assert len(np.unique(observations[["id", "time"]])) == len(observations)
    operator = observations[observations["id"] == 1]["sequence"]
    assert len(operator) > 100 and np.array_equal(operator, np.arange(len(operator)))
    assert lab.left_running() == []


@pytest.mark.slow
def test_a_stop_does_not_wait_for_a_host_that_is_cut_off(lab):
    command = under_way(lab)
    assert (lab.alpha.roles(), lab.bravo.roles()) == (["saf", "station"], ["saf"])
    with lab.cut_off("alpha"):
        os.kill(*lab.launcher.pids("lab.toml"), signal.SIGINT)
        command.finish(130, seconds=10)
        assert "lost host alpha" in command.err
        assert lab.launcher.roles() == lab.launcher.pids("alpha") == lab.bravo.roles() == []
    until(lambda: not lab.left_running(), 35)
    assert list(lab.alpha.home.glob("spool/*/unconfirmed-*.mcap"))


def test_a_killed_launcher_leaves_nothing_on_any_machine(lab):
    under_way(lab)
    for pid in (*lab.alpha.pids("station"), *lab.launcher.pids("saf")):
        os.kill(pid, signal.SIGSTOP)
    os.kill(*lab.launcher.pids("lab.toml"), signal.SIGKILL)
    until(lambda: not lab.left_running(), 10)


def test_the_doctor_names_what_to_fix_on_each_host(lab):
    lab.delay(one_way_ms=50)
    others = """{ name = "bare", ssh = "bravo", safsim = "/no/safsim" }, { name = "locked", ssh = "nobody@bravo" },"""
    (lab.launcher.folder / "lab.toml").write_text(SCENARIO.replace("hosts = [", f"hosts = [{others}"))
    lab.filter(lab.bravo, "firewall", "ip saddr 192.0.2.2 tcp dport 5650-5699 drop")
    findings = json.loads(lab.launcher.safsim("doctor", "lab.toml", "--json").finish(1).out)["findings"]
    faults = {(each["machine"], each["check"]): each["text"] for each in findings if not each["ok"]}
    assert faults.keys() == {("bare", "reach"), ("locked", "reach"), ("alpha", "paths")}
    assert "`/no/safsim` did not start there" in faults["bare", "reach"]
    assert "Permission denied" in faults["locked", "reach"]
    assert faults["alpha", "paths"].endswith("open TCP ports 5601 to 5699 on bravo")
    round_trips = [re.search(r"round trip (\d+) ms", each["text"]) for each in findings if each["check"] == "clock"]
    assert [int(each[1]) >= 100 for each in round_trips] == [True, True]


def test_nothing_leaves_loopback_without_keys(lab):
    listening = lab.launcher.start(sys.executable, "-c", "from safsim.federate import Rti; Rti('tcp://192.0.2.1:5600')")
    joining = lab.alpha.safsim("order", "any", "halt", "--join", "tcp://192.0.2.1:5600")
    assert "refused: no key" in joining.finish(1).err
    listening.wait_for("cannot be listened on without keys")
