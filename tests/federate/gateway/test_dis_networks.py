"""Broadcast and multicast, inside a network namespace that has no way out."""

import json
import shutil
import subprocess
import sys

import pytest

SETUP = """
ip link set lo up
ip link add lab type veth peer name far
ip address add 10.77.0.1/25 broadcast + dev lab
ip link set lab up
ip link set far up
exec "$@"
"""
TWO_ON_ONE_PORT = """
import json, sys, time
from safsim.federate.gateway.network import Network
from safsim.federate.gateway.tally import Tally
from safsim.scenarios.dis import Dis

one, other = (Network(Dis(**json.loads(sys.argv[1])), Tally("gateway")) for _ in range(2))
heard, deadline = {one: b"", other: b""}, time.monotonic() + 30
one.send([b"one"])
other.send([b"two"])
while not all(heard.values()) and time.monotonic() < deadline:
    time.sleep(0.05)
    for each in heard:
        heard[each] += getattr(each.take(time.perf_counter()), "packed", b"")
print(json.dumps([one.destination, *(packed[2:].decode() for packed in heard.values())]))
"""


def in_namespace(*command):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-ec", SETUP, "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this needs unshare, ip and the right to make a network namespace")
    return subprocess.run([*isolated, *command], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "table",
    [
        {"address": "10.77.0.127"},
        {"address": "255.255.255.255", "interface": "10.77.0.1"},
        {"address": "127.255.255.255"},
        {"address": "239.1.2.3", "interface": "10.77.0.1"},
    ],
)
def test_programs_share_a_port_and_hear_each_other_but_not_themselves(table):
    result = in_namespace(sys.executable, "-Pc", TWO_ON_ONE_PORT, json.dumps(table))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [f"{table['address']}:3000", "two", "one"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"address": "239.1.2.3"}, "cannot send DIS to 239.1.2.3: Network is unreachable; check `address`, or give"),
        ({"address": "10.77.0.127", "interface": "10.77.0.9"}, "10.77.0.9 is not an address of this machine"),
    ],
)
def test_an_address_with_no_route_and_a_wrong_interface_are_named(table, message):
    assert message in in_namespace(sys.executable, "-Pc", TWO_ON_ONE_PORT, json.dumps(table)).stderr
