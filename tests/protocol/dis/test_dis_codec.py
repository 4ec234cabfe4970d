import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.capture import read_datagrams
from safsim.protocol.dis.entity_types import type_text

SIZES = {1: 144, 2: 96, 3: 104, 4: 60, 11: 28, 12: 28, 13: 44, 14: 40, 15: 32, 67: 72}


def encoded(pdu_type=pdus.STATE, **header):
    return codec.encode(pdu_type.blank(1, **header)).tobytes()


def faults(*datagrams):
    return codec.split(codec.pack(datagrams)).found["fault"].tolist()


@pytest.mark.parametrize(("code", "size"), SIZES.items())
@given(data=st.data())
def test_any_pdu_is_read_and_written_back_byte_for_byte(code, size, data):
    pdu_type = pdus.TYPES[code]
    count = data.draw(st.integers(0, 16)) if "parts" in pdu_type.dtype.names else 0
    wire = bytearray(data.draw(st.binary(min_size=size + 16 * count, max_size=size + 16 * count)))
    wire[0], wire[2], wire[8:10] = data.draw(st.sampled_from([5, 6, 7])), code, struct.pack(">H", len(wire))
    if "parts" in pdu_type.dtype.names:
        wire[pdu_type.dtype.fields["parts"][1]] = count
    found = codec.split(codec.pack([bytes(wire), bytes(wire * 2)]))
    parts = found.decode_parts(pdu_type) if count else None
    assert codec.encode(found.decode(pdu_type), parts).tobytes() == wire * 3


def test_variable_records_must_be_as_many_as_declared():
    state = pdus.STATE.blank(1)
    state["parts"] = 2
    with pytest.raises(ValueError, match="declare 2 variable records, and 0"):
        codec.encode(state)


@given(st.lists(st.binary(max_size=40) | st.binary(max_size=200).map(lambda tail: encoded()[:12] + tail), max_size=8))
def test_arbitrary_datagrams_never_hide_the_next_good_one(datagrams):
    found = codec.split(codec.pack([*datagrams, encoded(exercise=99)]))
    assert found.decode(pdus.STATE)[-1]["exercise"] == 99
    assert set(found.found["datagram"]) == set(range(len(datagrams) + 1))
    for pdu_type in pdus.TYPES.values():
        assert (found.decode(pdu_type)["type"] == pdu_type.code).all()


@given(st.binary(max_size=600))
def test_no_pdu_is_found_beyond_the_bytes_given(packed):
    found = codec.split(packed).found
    sound = found[found["fault"] == codec.SOUND]
    assert (sound["start"] + sound["length"] <= len(packed)).all()


@pytest.mark.parametrize(
    ("length", "fault"),
    [
        (0, codec.LENGTH_UNDER_HEADER),
        (11, codec.LENGTH_UNDER_HEADER),
        (145, codec.LENGTH_PAST_END),
        (65535, codec.LENGTH_PAST_END),
    ],
)
def test_a_wrong_length_ends_its_datagram_and_the_next_one_works(length, fault):
    wrong = encoded()[:8] + struct.pack(">H", length) + encoded()[10:]
    assert faults(encoded() + wrong, encoded()) == [codec.SOUND, fault, codec.SOUND]


def test_other_faults_are_told_apart():
    more_parts_than_fit = encoded()[:19] + b"\x01" + encoded()[20:]
    assert faults(b"", b"short", encoded(version=4), more_parts_than_fit + encoded()) == [
        *(codec.NO_HEADER, codec.NO_HEADER, codec.OTHER_VERSION, codec.TOO_SHORT, codec.SOUND)
    ]


@pytest.mark.parametrize("padding", [b"", bytes(4)])
def test_a_bundle_is_read_with_or_without_padding(padding):
    unknown = struct.pack(">BBBBIHH", 7, 1, 200, 0, 0, 20, 0) + b"anything"
    bundle = encoded(pdus.COLLISION) + padding + unknown + padding + encoded() + padding
    assert codec.split(codec.pack([bundle])).found[["type", "fault"]].tolist() == [(4, 0), (200, 0), (1, 0)]


def test_sent_bundles_fit_an_ethernet_frame():
    assert [len(each) for each in codec.to_datagrams(pdus.STATE.blank(21), bundle=True)] == [1440, 1440, 144]
    assert [len(each) for each in codec.to_datagrams(pdus.COLLISION.blank(2), bundle=True)] == [60, 60]


def test_a_stamp_counts_from_the_hour():
    assert pdus.timestamp([0, 1800, 3600 + 900, 3600 - 1e-9]).tolist() == [0, 2**31, 2**30, 0]
    assert pdus.timestamp(1800, absolute=True) == 2**31 + 1


@pytest.mark.parametrize(("name", "count"), [("v7-turn", 97), ("v7-block", 191), ("v7-patrol", 137), ("v5-battle", 60)])
def test_every_entity_state_of_a_real_capture_arrives(shared, name, count):
    datagrams = read_datagrams(shared / f"data/dis/captures/vrforces-{name}.pcap")
    assert len(codec.split(codec.pack([payload for _, payload in datagrams])).decode(pdus.STATE)) == count


def test_real_pdus_with_variable_records_round_trip(shared):
    counts = []
    for path in sorted((shared / "data/dis/pdus").glob("*/*")):
        wire = path.read_bytes()[42 * path.name.startswith("StartResume") :]
        found = codec.split(codec.pack([wire]))
        assert found.found["fault"][0] == codec.SOUND, path
        if pdu_type := pdus.TYPES.get(wire[2]):
            parts = found.decode_parts(pdu_type) if "parts" in pdu_type.dtype.names else None
            assert codec.encode(found.decode(pdu_type), parts).tobytes() == wire, path
            counts.append(0 if parts is None else len(parts))
    assert {1, 8, 16} <= set(counts)


def test_a_real_tank_has_its_type_and_its_turret(shared):
    datagrams = read_datagrams(shared / "data/dis/captures/vrforces-v5-battle.pcap")
    found = codec.split(codec.pack([payload for _, payload in datagrams]))
    tank = found.decode(pdus.STATE)[0]
    assert (type_text(int(tank["entity_type"])), tank["marking"]) == ("1.1.225.1.1.3.0", b"M1A2 1")
    assert np.isin([4096 + 11, 4416 + 13], found.decode_parts(pdus.STATE)["parameter"][: tank["parts"]]).all()
