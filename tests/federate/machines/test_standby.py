"""The standing command, the doctor, and what the launcher does when processes fail. All on loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import sys

import msgpack
import pytest
from safsim.federate.processes import Processes
from safsim.federate.transport.keys import new_secret
from safsim.protocol.errors import SafsimError
from safsim.protocol.recording import Recording
from waiting import until

KEYS = {"secret_key": new_secret(), "launcher_key": new_secret()}


def recorded(site):
    with contextlib.suppress(SafsimError):
        return Recording(site.launcher.folder / "a.mcap").observations()["sequence"].tolist()
    return []


def findings(site, status, *options):
    doctor = site.launcher.safsim("doctor", "site.toml", "--json", *options).finish(status)
    return {(each["machine"], each["check"], each["ok"]): each["text"] for each in json.loads(doctor.out)["findings"]}


def on_start_up(machine, source):
    """Have each Python process of a machine run this first."""
    (machine.folder / "sitecustomize.py").write_text(source)
    machine.env["PYTHONPATH"] = str(machine.folder)


@pytest.fixture
def under_way(site):
    site.write(more="federation.federates = 2")
    site.invite()
    standby, run = site.stand_by(), site.run("--record", "a.mcap")
    until(lambda: recorded(site) or run.process.poll() is not None)
    assert site.annex.roles() == ["host", "saf", "station"], run.err
    yield standby, run
    until(lambda: site.annex.roles() == site.launcher.roles() == [], 10)


@pytest.mark.slow
def test_one_standing_command_serves_one_exercise_after_another(site):
    (site.launcher.folder / "mine.py").write_text("open(__file__ + '.ran', 'a').write('x')\n")
    (site.annex.folder / "copy.py").write_bytes(b"open(__file__ + '.ran', 'a').write('x')\r\n")
    (site.launcher.folder / "other.py").write_text("open(__file__ + '.ran', 'a').write('y')\n")
    site.invite()
    standby = site.stand_by("--plugin", "copy.py")
    refused = site.run("--plugin", "other.py").finish(1)
    assert "host annex: refused: a standing command runs no code that is sent to it; copy other.py" in refused.err
    options = "--lockstep", "--duration", 10
    across, alone = site.run(*options, "--plugin", "mine.py").finish(), site.run(*options, "--here").finish()
    assert json.loads(across.out)["state_digest"] == json.loads(alone.out)["state_digest"] is not None
    assert (site.annex.folder / "copy.py.ran").read_text() == "xx"  # by the command itself, and by its SAF
    assert not list(site.launcher.home.glob("*.join"))
    standby.process.terminate()
    standby.finish()


def test_guests_join_with_either_file_and_no_key_shows(site, under_way):
    standby, run = under_way
    guest_file = site.launcher.home / run.wait_for(r"exercise-\S+\.join")[0]
    for join_file in (guest_file, site.join_file):
        assert "no convoy named" in site.annex.safsim("order", "any", "halt", "--join", join_file).finish(1).err
    files = guest_file, site.join_file, site.launcher.home / "keys.json"
    keys = {key for file in files for key in re.findall(r'"([^"\s]{40})"', file.read_text())}
    shown = [run.err, standby.err]
    for pid, words in (site.launcher.processes() | site.annex.processes()).items():
        with open(f"/proc/{pid}/environ", errors="replace") as environment:  # noqa: PTH123
            shown += [*words, environment.read()]
    run.process.kill()
    assert len(keys) == 5 and not any(key in text for key in keys for text in shown)
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 3


@pytest.mark.slow
def test_when_the_rti_dies_what_a_host_spooled_reaches_the_recording(site, under_way):
    _, run = under_way
    (recorder,) = site.launcher.pids("recorder")
    os.kill(recorder, signal.SIGSTOP)
    run.wait_for("recorder fell silent")
    before = len(recorded(site))
    os.kill(*site.launcher.pids("rti"), signal.SIGKILL)
    os.kill(recorder, signal.SIGKILL)
    assert run.finish(1, seconds=10).err.endswith("the process rti ended unexpectedly (killed by signal 9)\n")
    assert "fetched observations that annex had spooled" in run.err
    assert len(recorded(site)) >= before + 20 and recorded(site) == list(range(len(recorded(site))))
    assert not list(site.annex.home.glob("spool/*/*"))


@pytest.mark.slow
def test_a_recorder_that_dies_is_started_again(site, under_way):
    _, run = under_way
    os.kill(*site.launcher.pids("recorder"), signal.SIGKILL)
    run.wait_for("being started again")
    before = len(recorded(site))
    until(lambda: len(recorded(site)) > before + 10 or run.process.poll() is not None)
    run.process.terminate()
    summary = json.loads(run.finish(130).out)
    assert (summary["restarted"], summary["evicted"]) == (["recorder"], [])
    assert recorded(site) == list(range(summary["steps"]))


@pytest.mark.slow
def test_the_exercise_goes_on_without_a_host_whose_standing_command_is_killed(site, under_way):
    standby, run = under_way
    standby.process.kill()
    until(lambda: not site.annex.roles(), 10)
    run.wait_for("lost host annex: its standing command has ended")
    run.process.terminate()
    assert json.loads(run.finish(130, seconds=10).out)["evicted"] == ["saf-2", "station-1"]


@pytest.mark.slow
def test_a_stop_wakes_a_suspended_role_and_ends_it(site, under_way):
    _, run = under_way
    os.kill(*site.annex.pids("station"), signal.SIGSTOP)
    run.wait_for("station-1 fell silent")
    run.process.terminate()
    assert json.loads(run.finish(130, seconds=10).out)["evicted"] == ["station-1"]
    assert recorded(site) == list(range(len(recorded(site))))


def test_the_doctor_says_what_to_fix_until_all_is_well(site):
    assert "make one with `safsim invite`" in findings(site, 1)["annex", "reach", False]
    site.invite()
    on_start_up(site.annex, "import time\nreal = time.time\ntime.time = lambda: real() + 3600")
    site.stand_by()
    with socket.create_server(("127.0.0.1", site.port)):
        assert "Address already in use" in findings(site, 1)["this machine", "ports", False]
    well = findings(site, 0)
    assert float(re.search(r"offset (\S+) s", well["annex", "clock", True])[1]) == pytest.approx(3600, abs=2)
    assert well["annex", "paths", True] == "reaches this machine"


def test_a_host_of_another_version_is_refused(site):
    site.invite()
    on_start_up(site.annex, "from safsim.protocol import messages\nmessages.VERSION = 99")
    site.stand_by()
    assert "(protocol version 99); install safsim" in findings(site, 1)["annex", "version", False]
    assert re.match(r"safsim: host annex: refused: another version; .*version 99", site.run().finish(1).err)


def test_a_standing_command_obeys_no_other_launcher(site):
    site.invite()
    site.stand_by()
    keys = site.launcher.home / "keys.json"
    keys.write_text(json.dumps(json.loads(keys.read_text()) | {"secret_key": new_secret()}))
    assert "refused: wrong key, which is not on the allow-list" in site.run().finish(1).err
    assert site.annex.roles() == []


def test_a_join_file_is_replaced_only_when_asked_and_can_be_revoked(site):
    site.invite()
    first = site.join_file.read_text()
    again = "invite", "site.toml", "annex", "--out", site.annex.folder
    assert "annex is invited already" in site.launcher.safsim(*again).finish(1).err
    assert site.join_file.read_text() == first
    assert "is not a name" in site.launcher.safsim("invite", "site.toml", "../up").finish(1).err
    site.launcher.safsim(*again, "--overwrite").finish()
    assert site.join_file.read_text() != first
    site.launcher.safsim("revoke", "annex").finish()
    assert json.loads((site.launcher.home / "keys.json").read_text())["invited"] == {}


@pytest.mark.parametrize(
    ("module", "orders"),
    [
        ("recorder", {}),
        ("..cli.main", {}),
        ("saf", {"spool_folder": "elsewhere"}),
        ("saf", {"name": "../elsewhere"}),
        ("station", {"path": "elsewhere"}),
    ],
)
def test_a_host_takes_no_other_module_and_no_path(module, orders, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFSIM_HOME", str(tmp_path))
    play = {"kind": "play", "module": module, "orders": {"name": "any", "spool_folder": "."} | orders}
    with Processes() as processes:
        processes.start("deputy", "host")
        processes.order("deputy", {"own_plugins": []})
        processes.order("deputy", {"order": {"kind": "prepare", "exercise": "0" * 16}})
        processes.order("deputy", {"order": play | {"address": "tcp://127.0.0.1:1", "keys": KEYS}})
        answer = next(event for event in processes.events() if event.kind in ("error", "event"))
    assert answer.kind == "error" and answer.value.startswith(f"refused: order.play.{'orders' if orders else 'module'}")
    assert list(tmp_path.iterdir()) == []


def test_a_host_that_hears_nothing_ends_by_itself(site):
    on_start_up(site.annex, "from safsim.federate.launch import orders\norders.BEAT_S = 0.01")
    deputy = site.annex.start(sys.executable, "-m", "safsim.federate.roles", "host")
    deputy.process.stdin.write(msgpack.packb({}))
    deputy.process.stdin.flush()
    assert deputy.process.wait(60) == 0
