"""Beside other implementations, which .ci/peers installs."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import dpkt
import numpy as np
import pytest
from safsim.federate.gateway.outgoing import Outgoing
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.capture import read_datagrams
from safsim.protocol.dis.ids import id_text
from safsim.protocol.geodesy import Frame, to_ecef
from safsim.protocol.records import BRAKE_LIGHTS
from safsim.scenarios.dis import Dis
from safsim.scenarios.scenario import dis_type_code
from waiting import until

PEERS = Path(__file__).resolve().parents[3] / ".peers"

NODE_READER = """
const peer = require(process.argv[1]);
for (const hex of process.argv.slice(2)) {
  const pdu = new peer.EntityStatePdu();
  pdu.initFromBinary(new peer.InputStream(Uint8Array.from(Buffer.from(hex, "hex")).buffer));
  console.log(JSON.stringify({ ...pdu, marking: String.fromCharCode(...pdu.marking.characters) }));
}
"""
OPENDIS_SENDER = """
import io, math, socket, sys, time
from opendis.DataOutputStream import DataOutputStream
from opendis.dis7 import EntityStatePdu
from opendis.RangeCoordinates import GPS

pdu = EntityStatePdu(entityAppearance=0, capabilities=0)
pdu.pduType, pdu.length, pdu.exerciseID, pdu.pduStatus = 1, 144, 1, 0  # its defaults are unusable
pdu.entityID.siteID, pdu.entityID.applicationID, pdu.entityID.entityID = 17, 23, 42
pdu.marking.setString("Igor3d")
for step in range(6):
    place, angles = pdu.entityLocation, pdu.entityOrientation
    latitude, longitude = math.radians(36.6 + step * 1e-4), math.radians(-121.9)
    pose = GPS().llarpy2ecef(latitude, longitude, 50, 0, 0, 0)
    place.x, place.y, place.z, angles.psi, angles.theta, angles.phi = pose
    stream = io.BytesIO()
    pdu.serialize(DataOutputStream(stream))
    socket.socket(type=socket.SOCK_DGRAM).sendto(stream.getvalue(), ("127.0.0.1", int(sys.argv[1])))
    time.sleep(0.25)
"""


def installed(path):
    if not (path and Path(path).exists()):
        pytest.skip("a DIS peer is not installed; run .ci/peers")
    return path


def dissect(datagrams, folder):
    """For each datagram, every value that tshark gives each field of its first PDU, by the field's name."""
    with (folder / "given.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=65535, linktype=101)
        for datagram in datagrams:
            udp = dpkt.udp.UDP(sport=3000, dport=3000, ulen=8 + len(datagram), data=datagram)
            writer.writepkt(bytes(dpkt.ip.IP(p=17, data=udp)), 0)
    command = [installed(shutil.which("tshark")), "-nr", folder / "given.pcap", "-T", "json", "-J", "dis _ws.malformed"]
    text = subprocess.run(command, capture_output=True, check=True).stdout

    def fields(pairs):
        for name, value in pairs:
            yield from fields(value) if isinstance(value, list) else [(name.removeprefix("dis."), value)]

    packets = []
    for packet in json.loads(text, object_pairs_hook=list):
        packets.append({})
        for name, value in fields(packet):
            packets[-1].setdefault(name, []).append(value)
    return packets


def assert_same(fields, pdu, parts=()):
    def numbers(*names):
        values = [value for name in names for value in fields[name]]
        return [int(value, 16) if value.startswith("0x") else float(value) for value in values]

    def vector(name):
        return pytest.approx(
            numbers(*(f"{name}.{axis}" for axis in "xyz")), rel=1e-5 if "location" not in name else 1e-13
        )

    header = numbers("proto_ver", "exer_id", "pdu_type", "proto_fam", "pdu_length")
    assert header == list(pdu[["version", "exercise", "type", "family", "length"]].tolist())
    assert numbers("timestamp")[0] == pytest.approx((pdu["timestamp"] >> 1) * pdus.TICK_S, abs=2e-3)
    if "entity" in pdu.dtype.names:
        assert [numbers(f"entity_id_{part}")[0] for part in ("site", "application", "entity")] == pdu["entity"].tolist()
    if pdu["type"] in (pdus.STATE.code, pdus.STATE_UPDATE.code):
        assert pdu["location"] == vector("entity_location") and pdu["velocity"] == vector("entity_linear_velocity")
        angles = numbers(*(f"entity_orientation.{angle}" for angle in ("psi", "theta", "phi")))
        assert pdu["orientation"] == pytest.approx(angles, rel=1e-5)
    if pdu["type"] == pdus.STATE.code:
        kind, domain, country, _, *rest = struct.unpack(">BBH4B", int(pdu["entity_type"]).to_bytes(8))
        names = "entityKind", "entityDomain", "country", "subcategory", "specific", "extra"
        assert [numbers(name)[0] for name in names] == [kind, domain, country, *rest]
        assert numbers("force_id", "num_articulation_params") == [pdu["force"], pdu["parts"]]
        if pdu["character_set"] == pdus.ASCII:  # it shows no other
            assert fields["entity_marking"][0] == pdu["marking"].split(b"\0")[0].decode()
        assert pdu["acceleration"] == vector("entity_linear_acceleration")
        assert pdu["angular_velocity"] == vector("entity_angular_velocity")
        assert numbers("appearance")[0] == pdu["appearance"]
        if len(moving := [part for part in parts if part["kind"] == 0]):
            assert numbers("vp.artic_param_type")[: len(moving)] == [part["parameter"] for part in moving]
    elif pdu["type"] == pdus.FIRE.code:
        assert pdu["location"] == vector("fire.location") and pdu["velocity"] == vector("linear_velocity")
    elif pdu["type"] == pdus.DETONATION.code:
        assert pdu["location"] == vector("detonation.location") and numbers("detonation.result") == [pdu["result"]]
    elif pdu["family"] == 5:
        assert numbers("request_id") == [pdu["request"]]
        assert numbers("entity_id_application") == [pdu["sender"][1], pdu["receiver"][1]]


def assert_tshark_agrees(datagrams, folder):
    compared = []
    for datagram, fields in zip(datagrams, dissect(datagrams, folder), strict=True):
        found = codec.split(codec.pack([datagram]))
        if (pdu_type := pdus.TYPES.get(datagram[2])) and found.found["fault"][0] == codec.SOUND:
            pdu = found.decode(pdu_type)[0]
            assert_same(fields, pdu, found.decode_parts(pdu_type)[: pdu["parts"]] if pdu_type is pdus.STATE else ())
            compared.append(fields)
    return compared


@pytest.fixture
def sent(states):
    """What a gateway sends of a braking tank that turns uphill, in each version, and of its end."""
    tank = {"id": 12, "marking": b"ELEVEN BYTE", "entity_type": dis_type_code("1.1.225.1.1.3.0"), "force": 1}
    motion = {"x": 300, "heading": 1, "pitch": 0.1, "speed": 9, "acceleration": -2, "yaw_rate": 0.2}
    datagrams = []
    for version in pdus.VERSIONS:
        outgoing = Outgoing(Dis(version=version, exercise=3, site=4, application=5), Frame(-33.9, 151.2, 120))
        due = outgoing.due(states(**tank, **motion, lights=BRAKE_LIGHTS), np.zeros(0, np.uint64), 0.0)
        datagrams += codec.to_datagrams(due) + codec.to_datagrams(outgoing.farewell(0.0))
    return datagrams


def test_the_fields_of_real_traffic_are_those_that_tshark_reports(shared, tmp_path):
    datagrams = [payload for path in (shared / "data/dis/captures").iterdir() for _, payload in read_datagrams(path)]
    for path in (shared / "data/dis/pdus").glob("*/*"):
        datagrams.append(path.read_bytes()[42 * path.name.startswith("StartResume") :])
    types = [fields["pdu_type"][0] for fields in assert_tshark_agrees(datagrams, tmp_path)]
    assert {code: types.count(code) for code in set(types)} == {"1": 97 + 191 + 137 + 60 + 6, "2": 3, "3": 2, "13": 1}


def test_tshark_reads_every_pdu_built_from_defaults(tmp_path):
    blanks = [each.blank(1, version) for each in pdus.TYPES.values() for version in pdus.VERSIONS]
    for blank in blanks:
        for name in {"sender", "receiver", "request"} & set(blank.dtype.names):
            blank[name] = len(name)
    compared = assert_tshark_agrees([codec.encode(blank).tobytes() for blank in blanks], tmp_path)
    assert not any("malformed" in name for fields in compared for name in fields)
    assert {tuple(int(each[name][0]) for name in ("pdu_type", "proto_fam", "pdu_length")) for each in compared} == {
        *((1, 1, 144), (2, 2, 96), (3, 2, 104), (4, 1, 60), (67, 1, 72)),
        *((11, 5, 28), (12, 5, 28), (13, 5, 44), (14, 5, 40), (15, 5, 32)),
    }


def test_tshark_reads_what_a_gateway_sends(sent, tmp_path):
    compared = assert_tshark_agrees(sent, tmp_path)
    assert [fields["appearance.landform.state"] for fields in compared] == [["0"], ["1"]] * 3
    assert {(*each["appearance.landform.brake_lights"], *each["category.land"][:1]) for each in compared} == {
        ("1", "1")
    }


def test_npms_open_dis_reads_what_a_gateway_sends(sent):
    command = [installed(shutil.which("node")), "-e", NODE_READER, installed(PEERS / "node_modules/open-dis")]
    lines = subprocess.run([*command, *map(bytes.hex, sent)], stdout=subprocess.PIPE, check=True).stdout.splitlines()
    for theirs, ours in zip(map(json.loads, lines), codec.split(codec.pack(sent)).decode(pdus.STATE), strict=True):
        reckoning = theirs["deadReckoningParameters"]
        assert (theirs["protocolVersion"], theirs["exerciseID"], theirs["pduLength"]) == (ours["version"], 3, 144)
        assert (theirs["marking"], theirs["forceId"], reckoning["deadReckoningAlgorithm"]) == ("ELEVEN BYTE", 1, 4)
        assert (theirs["timestamp"], theirs["entityAppearance"]) == (ours["timestamp"], ours["appearance"])
        for group, expected in (
            (theirs["entityID"], [4, 5, 12]),
            (theirs["entityType"], [1, 1, 225, 1, 1, 3, 0]),
            (theirs["entityLocation"], ours["location"].tolist()),
            (theirs["entityOrientation"], ours["orientation"].tolist()),
            (theirs["entityLinearVelocity"], ours["velocity"].tolist()),
            (reckoning["entityLinearAcceleration"], ours["acceleration"].tolist()),
            (reckoning["entityAngularVelocity"], ours["angular_velocity"].tolist()),
        ):
            assert list(group.values()) == expected


def test_what_opendis_sends_moves_on_our_map(exercise, outside):
    python, run = installed(PEERS / "opendis/bin/python"), exercise()
    subprocess.run([python, "-c", OPENDIS_SENDER, str(outside.table["port"])], check=True)
    north = np.linalg.norm(to_ecef(36.6005, -121.9, 0) - to_ecef(36.6, -121.9, 0))
    until(lambda: run.inside.seen["y"].tolist() == [pytest.approx(north, abs=0.01)])
    (seen,) = run.inside.seen
    assert (id_text(int(seen["id"])), seen["marking"]) == ("17:23:42", b"Igor3d")
    assert (seen["x"], seen["heading"]) == pytest.approx((0, np.pi / 2), abs=1e-4)
    assert run.gateway.incoming.accepted == 6
