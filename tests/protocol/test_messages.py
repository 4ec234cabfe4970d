import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safsim.protocol import messages
from safsim.protocol.classes import ENTITIES, ObjectClass
from safsim.protocol.errors import InputError
from safsim.protocol.messages import KINDS, VERSION, Malformed, OtherVersion, decode, encode

OPERATOR = messages.Operator(name="Zoë [b]", entity=2**64 - 1, scripted=True)
MEMBER = messages.Member(id=3, name="saf-1", inbox="tcp://127.0.0.1:5", publishes=("a",), operators=(OPERATOR,))
VITALS = messages.Vitals(name="saf-1", lag_s=0.1, faults={"missed": 2})
HEALTH = messages.Health(run=1, step=4, last_step=9, began=True, frozen=False, federates=(VITALS,))
EXAMPLES = [
    messages.Join(name="a", subscribes=("beacon",), layouts={"beacon": "id:u8"}),
    messages.Welcome(id=1, lockstep=True, scenario="{}"),
    messages.Refuse(reason="no"),
    messages.Roster(members=(MEMBER,), evicted=(2,)),
    messages.Ready(operators=(OPERATOR,)),
    messages.Resign(sent=((1, 2),)),
    messages.Resigned(),
    messages.Heartbeat(),
    messages.Evicted(),
    messages.Reach(label="a"),
    messages.Synchronised(label="a"),
    messages.Grant(step=4, expect=((1, 2), (3, 4)), through=9),
    messages.Cut(step=6),
    messages.Pace(step=1, time=0.25, last_step=messages.ENDLESS),
    messages.Advance(step=4),
    messages.End(),
    messages.Start(request=1),
    messages.Freeze(request=2, step=9),
    messages.Stop(),
    messages.Create(agent="{}", near=(1.5, -2.0)),
    messages.Remove(entity=7),
    messages.Order(convoy="alpha", order="reroute", route=((1.0, 2.0), (3.0, 4.0))),
    messages.Route(entity=7, route=((1.0, 2.0),)),
    messages.Reset(),
    messages.Status(),
    messages.Describe(entity=7),
    messages.Transfer(entity=7, to="station-1"),
    messages.Learn(entity=1),
    messages.Fetch(entity=1, version_number=2, part="report"),
    messages.Seek(time=12.5),
    messages.Acknowledge(request=1, done=True, entity=7),
    messages.Acknowledge(request=1, done=True, health=HEALTH),
    messages.Watch(area=(0.0, -250.0, 500.0, 250.0)),
    messages.Report(step=3, sent_at=1.5, faults={"missed": 2}, notes=("a.mcap",)),
    messages.Lease(through=27, sent_at=1.5, time=0.35),
    messages.Give(to=2, step=5, states=bytes(104), luggage=b"\xff"),
    messages.Take(states=bytes(104), left_by=2, left_after=9),
    messages.Checkpoint(states=b"", taken=3, completes=1),
    messages.Records(sender=1, sequence=1, topic="entity_state", step=0, snapshot=True),
    messages.Resend(sender=1, sequence=2, topic="entity_state"),
    messages.Finished(sender=1, sequence=2, step=6, cut=True),
    messages.Stored(sender=1, sequence=3, count=10),
]

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


def decodes_or_is_malformed(frame):
    with contextlib.suppress(Malformed):
        message = decode(frame)
        assert decode(encode(message)) == message


def test_every_kind_survives_the_wire():
    assert {example.kind for example in EXAMPLES} == set(KINDS)
    assert [decode(encode(example)) for example in EXAMPLES] == EXAMPLES


@given(st.binary(max_size=200))
def test_arbitrary_bytes_raise_nothing_but_malformed(frame):
    decodes_or_is_malformed(frame)


@settings(max_examples=400)
@given(st.sampled_from(EXAMPLES), st.data())
def test_a_message_with_damaged_bytes_raises_nothing_but_malformed(example, data):
    frame = encode(example)
    start = data.draw(st.integers(0, len(frame) - 1))
    decodes_or_is_malformed(frame[:start] + data.draw(st.binary(max_size=4)) + frame[start + 1 :])


@settings(max_examples=300)
@given(st.sampled_from(EXAMPLES), values, st.data())
def test_any_value_in_any_field_raises_nothing_but_malformed(example, value, data):
    fields = msgpack.unpackb(encode(example))
    decodes_or_is_malformed(msgpack.packb(fields | {data.draw(st.sampled_from(sorted(fields))): value}))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": "grant"}, "'step': Field required"),
        ({"kind": "grant", "step": -1}, "greater than or equal to 0"),
        ({"kind": "grant", "step": "1"}, "valid integer"),
        ({"kind": "join", "name": "a\n"}, "'name'"),
        ({"kind": "join", "name": "a", "inbox": "ipc:///tmp/x"}, "'inbox'"),
        ({"kind": "pace", "step": 0, "time": float("nan"), "last_step": 1}, "finite"),
        ({"kind": "fire"}, "unknown kind"),
        ({"kind": "roster", "members": [0] * 2000}, "over its limits"),
    ],
)
def test_the_cause_is_named(fields, cause):
    with pytest.raises(Malformed, match=cause):
        decode(msgpack.packb({"version": VERSION, **fields}))


@pytest.mark.parametrize(
    "frame", [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\x81\x90\x01"]
)
def test_deep_nesting_false_lengths_and_odd_keys_are_malformed(frame):
    with pytest.raises(Malformed):
        decode(frame)


def test_another_version_is_told_apart():
    with pytest.raises(OtherVersion, match="version 99"):
        decode(msgpack.packb({"version": 99, "kind": "anything"}))


def test_unknown_fields_are_ignored():
    assert decode(msgpack.packb({"version": VERSION, "kind": "grant", "step": 1, "new": 2})) == messages.Grant(step=1)


def test_a_class_is_packed_and_little_endian_however_it_was_declared():
    declared = np.dtype([("flag", "u1"), ("position", ">f4", (3,)), ("label", "S5")], align=True)
    beacon = ObjectClass("beacon", declared)
    assert beacon.layout == "flag:u1,position:f4*3,label:S5"
    record = beacon.unpack(b"\x01" + np.array([1, 2, 3], "<f4").tobytes() + b"hello")
    assert record["position"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("fields", ["f4", [("anything", object)], [("text", "U4")], []])
def test_a_class_of_anything_but_plain_fields_is_refused(fields):
    with pytest.raises(InputError, match="class beacon"):
        ObjectClass("beacon", fields)


def test_part_of_a_record_is_malformed():
    with pytest.raises(Malformed, match="whole number"):
        ENTITIES.unpack(bytes(ENTITIES.dtype.itemsize + 1))
