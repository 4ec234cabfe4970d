"""The commands, as users run them."""

import inspect
import json
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from commands import SAFSIM
from safsim.federate.cli.live import dis
from safsim.protocol.dis import pdus
from safsim.protocol.geodesy import from_ecef
from safsim.scenarios import Scenario
from safsim.scenarios.dis import Dis
from waiting import until

HONOLULU = """
duration = 120

[origin]
latitude = 21.3032
longitude = -157.8535

[[map.roads]]
points = [[0, 0], [900, 0]]
speed_limit = 10

[dis]
port = {port}
send_port = {send_port}
exercise = 6
"""


@pytest.mark.slow
def test_an_agent_is_learned_from_a_real_capture_and_injected_back_as_dis(cli, shared, outside, tmp_path):
    agent, scenario = tmp_path / "patrol.json", tmp_path / "honolulu.toml"
    cli("learn", shared / "data/dis/captures/vrforces-v7-patrol.pcap", "--out", agent, "--effort", 0.1)
    scenario.write_text(HONOLULU.format(**outside.table))
    with subprocess.Popen([SAFSIM, "run", scenario, "--no-browser"], stderr=subprocess.PIPE, text=True) as run:
        try:
            address = next(found[1] for line in run.stderr if (found := re.search(r"(tcp://\S+)", line)))
            cli("inject", agent, "--join", address, "--near", 50, -2)
            until(lambda: np.linalg.norm(outside.heard()["velocity"], axis=1).max(initial=0) > 5)
            status = cli("status", "--join", address).stdout
        finally:
            run.terminate()
            log = run.communicate()[1]
    heard = outside.heard()
    assert set(heard[["exercise", "marking"]].tolist()) == {(6, json.loads(agent.read_text())["name"][:11].encode())}
    assert np.array(from_ecef(heard["location"][0])) == pytest.approx([21.3032, -157.853, 0], abs=1e-3)
    assert heard["appearance"][-1] & pdus.DEACTIVATED
    assert "heard nothing on 127.0.0.1" in status
    assert "receivers must clamp" in log


def test_a_capture_is_replayed_to_dis_under_another_exercise_number(cli, shared, outside):
    capture, port = shared / "data/dis/captures/vrforces-v5-battle.pcap", outside.table["send_port"]
    cli("replay", capture, "--from", 3, "--to", 5, "--dis-exercise", 9, "--dis-port", port, "--no-browser")
    heard = outside.heard()
    assert set(heard[["exercise", "marking"]].tolist()) == {(9, b"M1A2 1"), (9, b"CISARW 1")}
    assert np.array(from_ecef(heard["location"][heard["marking"] == b"M1A2 1"][0]))[:2] == pytest.approx(
        [36.0023, -122.9935], abs=2e-4
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it sends Ctrl-C as a signal")
def test_the_gateway_command_shows_why_nothing_arrives(federation, outside):
    scenario = Scenario.model_validate({"origin": outside.origin, "map": {"grid": {}}})
    ports = [f"--{name.replace('_', '-')}={port}" for name, port in outside.table.items()]
    command = [SAFSIM, "gateway", "--join", federation.open(scenario=scenario.to_json()), *ports, "--exercise", "3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            assert f"DIS exercise 3: listening on 127.0.0.1:{outside.table['port']}" in gateway.stderr.readline()
            outside.send(outside.state())
            assert any("of exercise 1; this gateway's `exercise` is 3" in line for line in gateway.stderr)
        finally:
            gateway.send_signal(signal.SIGINT)
            status = gateway.communicate()[1]
    assert gateway.returncode == 130
    assert "  dropped 1 PDU (from 127.0.0.1) of exercise 1" in status


def test_each_key_of_the_table_is_an_option_but_the_one_that_lets_outsiders_command():
    assert set(Dis.model_fields) - set(inspect.signature(dis.gateway).parameters) == {"obey_commands", "operators"}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--address=localhost:3000", "gateway: address: 'localhost:3000' is not an IPv4"),
        ("--operator=anna", "NAME="),
        ("--domains=sea", "gateway: domains[1]: input should be 'other', 'land'"),
    ],
)
def test_a_wrong_option_is_refused_before_joining(cli, free_address, option, message):
    assert message in cli("gateway", "--join", free_address, option, fails=True).stderr
