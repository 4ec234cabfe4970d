import contextlib
import time

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safsim.federate.gateway import reader
from safsim.federate.gateway.ground import Ground
from safsim.federate.gateway.incoming import Incoming
from safsim.federate.gateway.network import Network
from safsim.federate.gateway.reader import Heard
from safsim.federate.gateway.tally import Tally
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.capture import read_datagrams
from safsim.protocol.dis.ids import application_of, to_ids
from safsim.protocol.dis.warfare import EVENT_TYPES, to_events
from safsim.protocol.documents import validate
from safsim.protocol.errors import InputError, SafsimError
from safsim.protocol.geodesy import Frame, to_ecef
from safsim.scenarios import Scenario
from safsim.scenarios.dis import Dis
from safsim.scenarios.scenario import dis_type_code
from structlog.testing import capture_logs
from waiting import until

OWN = application_of(to_ids(np.array([[1, 7300, 0]])))


def hear(incoming, *sent):
    datagrams = [each if isinstance(each, bytes) else codec.encode(each).tobytes() for each in sent]
    heard = Heard(codec.pack(datagrams), np.zeros(len(sent)), np.full(len(sent), 0x0A000005))
    return incoming.hear(heard, OWN, siblings=OWN[:0])


@pytest.mark.parametrize(
    ("table", "pdu", "words"),
    [
        ({}, {"exercise": 2}, "(from 10.0.0.5) of exercise 2; this gateway's `exercise` is 1"),
        ({}, {"version": 4}, "of version 4, or not DIS at all"),
        ({}, {"location": to_ecef(21.3, -157.85, 0)}, "km from the scenario's origin, at latitude 21.30000, longit"),
        ({}, {"location": (-121.9, 36.6, 0)}, "at (-121.9, 36.6, 0), near the earth's centre"),
        ({}, {"velocity": np.nan}, "no possible number"),
        ({}, {"entity": (1, 7300, 4)}, "(1:7300:4 from 10.0.0.5) under this gateway's own site and application"),
        ({"radius": 50}, {"location": to_ecef(36.601, -121.9, 50)}, "0.1 km from the scenario's origin"),
        ({}, {"entity_type": dis_type_code("2.2.222.1.8.0.0")}, "of type 2.2.222.1.8.0.0, which `kinds`"),
        ({"domains": ["land"]}, {"entity_type": dis_type_code("1.2.0.0.0.0.0")}, "`domains` leave out"),
        ({"only": ["5:*:*"]}, {"entity": (6, 6, 1)}, "as `only` and `ignore` say"),
        ({"ignore": ["*:*:9"]}, {"entity": (5, 6, 9)}, "as `only` and `ignore` say"),
    ],
)
def test_the_status_says_why_a_pdu_was_dropped_and_says_it_once_in_the_log(outside, table, pdu, words):
    tally = Tally("gateway")
    incoming = Incoming(Dis(**table), outside.frame, tally)
    with capture_logs() as logs:
        for _ in range(20):
            hear(incoming, outside.state(2, pdu), outside.state(1))
    (line,) = tally.lines()
    assert line.startswith("dropped 20 PDUs") and words in line
    assert len(logs) == ("`kinds`" not in line and "`only`" not in line)
    assert incoming.states(0.0)["id"].tolist() == [to_ids(np.array([5, 6, 1]))]


def test_real_bundles_all_arrive_and_other_types_are_counted(shared):
    incoming = Incoming(Dis(), Frame(21.3, -157.85), Tally("gateway"))
    with capture_logs() as logs:
        for arrival, datagram in read_datagrams(shared / "data/dis/captures/vrforces-v7-patrol.pcap"):
            incoming.hear(Heard(codec.pack([datagram]), np.array([arrival]), np.zeros(1)), OWN, OWN[:0])
    assert (incoming.accepted, logs) == (137, [])
    assert incoming.notes(arrival)[1:] == [
        "1 outside entity, and 0 timed out; the nearest is 0.5 km from the scenario's origin, at latitude 21.30322, "
        "longitude -157.85350",
        "skipped 246 PDUs of types that are not read: 152 of type 72, 57 of type 41, 19 of type 20, 18 of type 25",
    ]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_no_datagram_raises_or_puts_an_impossible_state_on_the_map(outside, data):
    incoming = Incoming(Dis(), outside.frame, Tally("gateway"))
    sound = [outside.state(), *(pdu_type.blank(1) for pdu_type in pdus.TYPES.values())]
    datagrams = []
    for each in [sound[0], *data.draw(st.lists(st.sampled_from(sound), max_size=4))]:
        datagram = bytearray(codec.encode(each).tobytes())
        damage = st.sampled_from([b"\x7f\x80\0\1", b"\xff\xff\xff\xff", b"\x7f\x7f\xff\xff"]) | st.binary(max_size=4)
        for word, new in data.draw(st.lists(st.tuples(st.integers(0, len(datagram) // 4 - 1), damage), max_size=6)):
            datagram[4 * word : 4 * word + len(new)] = new
        datagrams.append(bytes(datagram))
    with capture_logs():
        heard = hear(incoming, *datagrams)
    states = incoming.states(11.0)
    assert all(np.isfinite(states[name]).all() for name in ("x", "y", "z", "heading", "pitch", "speed", "yaw_rate"))
    for pdu_type in EVENT_TYPES:
        assert not np.isinf(to_events(heard.decode(pdu_type), outside.frame, states)["x"]).any()
    assert incoming.notes(11.0)


def test_datagrams_that_nobody_takes_are_bounded_and_the_loss_is_told(outside, monkeypatch):
    monkeypatch.setattr(reader, "BACKLOG_LIMIT_BYTES", 10_000)
    tally, largest = Tally("gateway"), bytes(range(256)) * 255
    with contextlib.closing(Network(Dis(**outside.table), tally)) as link, capture_logs():
        for lost in range(4):
            outside.send(largest)
            until(lambda lost=lost: link._reader._backlog and not link.take(0) and tally.counts["overflow"] == lost)
        assert tally.lines()[0].startswith("lost at least 3 PDUs")
        assert link.take(time.perf_counter()).packed == codec.pack([largest])
        outside.send(b"next")
        heard = until(lambda: link.take(time.perf_counter()))
        assert (heard.packed, heard.source(0)) == (b"\4\0next", "127.0.0.1")


def test_a_system_that_does_not_count_a_sockets_losses_is_still_heard(outside, monkeypatch):
    monkeypatch.setattr(reader, "_SO_MEMINFO", 9999)
    with contextlib.closing(Network(Dis(**outside.table), Tally("gateway"))) as link:
        outside.send(b"one")
        assert until(lambda: link.take(time.perf_counter())).packed == b"\3\0one"


def test_a_port_in_use_is_named(outside):
    with pytest.raises(SafsimError, match=r"cannot listen for DIS on 127\.0\.0\.1:\d+: .*choose another port"):
        Network(Dis(port=outside.table["send_port"]), Tally("gateway"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"address": "10.0.0.255:3000"}, "address: '10.0.0.255:3000' is not an IPv4 address"),
        ({"exercise_id": 2}, "nearest valid one is 'exercise'"),
        ({"only": ["1:3001"]}, r"only\[1\]: '1:3001' is not site:application:entity"),
        ({"operators": {"anna": "1:*:*"}}, "operators.anna: .* neither one entity"),
        ({"version": 4}, "version: input should be 5, 6 or 7"),
    ],
)
def test_a_wrong_table_names_the_key(table, message):
    with pytest.raises(InputError, match=message):
        validate(Dis, table, "scenario.toml")


def test_land_entities_are_put_on_our_roads_whatever_their_datum(states):
    hill = {"points": [[-200, 0, 100], [200, 0, 120]]}
    bridge = {"points": [[0, -200, 118], [0, 200, 118]]}
    ground = Ground(Scenario.model_validate({"map": {"roads": [hill, bridge]}}))
    placed = states(5, x=[100, 0, 0, 150, 100], y=[2, 0, 0, 150, 2], z=[145, 111, 117, 133, 400])
    placed["entity_type"][-1] = dis_type_code("1.2.0.20.0.0.0")
    ground.clamp(placed)
    assert ground.has_heights
    assert placed["z"] == pytest.approx([115, 110, 118, 133, 400], abs=0.2)

    flat = Ground(Scenario.model_validate({"map": {"grid": {}}}))
    flat.clamp(placed)
    assert (flat.has_heights, placed["z"].tolist()) == (False, [0, 0, 0, 0, 400])


def test_entities_that_send_places_alone_move_for_traffic_unless_they_are_frozen_or_were_put_there(outside):
    incoming = Incoming(Dis(), outside.frame, Tally("gateway"))
    for now in (0.0, 0.5, 1.0):
        static = {"algorithm": 1, "timestamp": pdus.timestamp(now)}
        sent = [
            outside.state(1, static, x=8 * now),
            outside.state(2, static, x=-2 * now),
            outside.state(3, static | {"appearance": pdus.FROZEN}, x=8 * now),
            outside.state(4, static, x=500 * now),
            outside.state(5, {"timestamp": pdus.timestamp(now)}, x=8 * now, speed=3),
        ]
        packed = codec.pack(codec.to_datagrams(np.concatenate(sent)))
        incoming.hear(Heard(packed, np.full(len(sent), now), np.zeros(len(sent))), OWN, OWN[:0])
        speeds = incoming.states(now)["speed"]
    assert speeds == pytest.approx([8, -2, 0, 0, 3], abs=0.01)
