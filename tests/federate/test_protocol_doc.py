"""docs/protocol.md agrees with the code, and is enough to write a federate from."""

import re
import struct
from pathlib import Path

import msgpack
import numpy as np
import zmq
from safsim.federate import ENTITIES
from safsim.protocol import messages
from safsim.protocol.classes import BUILT_IN

DOC = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
DOC_VERSION = int(re.findall(r"protocol version (\d+)", DOC)[0])


def documented_fields(name):
    section = DOC.split(f"### `{name}`")[1].split("\n#")[0]
    return [(int(offset), *rest) for offset, *rest in re.findall(r"^\| (\d+) \| `(\w+)` \| (\w+) \|", section, re.M)]


def test_the_version_and_the_limits_are_the_codes():
    assert DOC_VERSION == messages.VERSION
    assert f"| A message | {messages.MESSAGE_LIMIT_BYTES >> 20} MiB |" in DOC
    assert f"| A frame of records | {messages.RECORDS_LIMIT_BYTES >> 20} MiB |" in DOC


def test_every_kind_is_documented_with_its_fields():
    rows = re.findall(r"^\| `(\w+)` \| \w+ \|([^|]*)\|", DOC, re.M)
    assert {kind: set(re.findall(r"`(\w+\??)`", fields)) for kind, fields in rows} == {
        kind: {name + ("" if field.is_required() else "?") for name, field in message.model_fields.items()}
        for kind, message in messages.KINDS.items()
    }


def test_every_record_layout_is_the_codes():
    for name, record_class in BUILT_IN.items():
        fields = record_class.dtype.fields.items()
        assert documented_fields(name) == [(offset, field, dtype.str[1:]) for field, (dtype, offset) in fields]


def shadow(address):
    """A lockstep federate of zmq, msgpack, struct and the document alone. It keeps 5 m behind what it hears."""
    offsets = {field: offset for offset, field, _ in documented_fields("entity_state")}
    size = int(re.findall(r"(\d+) bytes\.", DOC.split("### `entity_state`")[1])[0])
    context = zmq.Context()
    context.rcvtimeo = 60_000
    rti, inbox = context.socket(zmq.DEALER), context.socket(zmq.PULL)
    links, sent, heard, held, x = {}, {}, {}, [], 0.0

    def pack(kind, **fields):
        return msgpack.packb({"version": DOC_VERSION, "kind": kind, **fields})

    try:
        rti.connect(address)
        own_address = f"tcp://127.0.0.1:{inbox.bind_to_random_port('tcp://127.0.0.1')}"
        rti.send(
            pack("join", name="shadow", inbox=own_address, publishes=["entity_state"], subscribes=["entity_state"])
        )
        while (message := msgpack.unpackb(rti.recv()))["kind"] != "resigned":
            if message["kind"] == "welcome":
                me = message["id"]
                rti.send(pack("ready"))
            elif message["kind"] == "roster":
                for member in message["members"]:
                    if member["ready"] and "entity_state" in member["subscribes"] and member["id"] not in (me, *links):
                        links[member["id"]] = context.socket(zmq.PUSH)
                        links[member["id"]].connect(member["inbox"])
            elif message["kind"] == "grant":
                step = message["step"]
                while any(heard.get(sender, 0) < mark for sender, mark in message["expect"]):
                    header, records = inbox.recv_multipart()
                    header = msgpack.unpackb(header)
                    heard[header["sender"]] = header["sequence"]
                    held.append((header["step"], records))
                for records in (records for sent_in, records in held if sent_in != step):
                    x = struct.unpack_from("<d", records, offsets["x"])[0] - 5
                held = [each for each in held if each[0] == step]
                state = bytearray(size)
                struct.pack_into("<Q", state, offsets["id"], 77)
                struct.pack_into("<d", state, offsets["x"], x)
                for peer, link in links.items():
                    sent[peer] = sent.get(peer, 0) + 1
                    header = pack(
                        "records", sender=me, sequence=sent[peer], topic="entity_state", step=step, snapshot=True
                    )
                    link.send_multipart([header, state])
                rti.send(pack("advance", step=step, sent=list(sent.items())))
            elif message["kind"] == "end":
                rti.send(pack("resign"))
    finally:
        context.destroy(linger=1000)


def test_a_federate_written_from_the_document_takes_part(federation):
    address = federation.open(lockstep=True, last_step=4, expect=["leader", "shadow"])
    seen = []

    def lead(self):
        seen.append(self.objects(ENTITIES)[["id", "x"]].tolist())
        state = np.zeros(1, ENTITIES.dtype)
        state["x"] = 100 + 10 * self.now
        self.publish(ENTITIES, state)

    leader = federation.federate("leader", publishes=[ENTITIES], subscribes=[ENTITIES], step=lead)
    running = federation.start(leader)
    shadow(address)
    running.result(60)
    outcome = federation.outcome()
    assert seen == [[], [(77, 0)], [(77, 95)], [(77, 105)], [(77, 115)]]
    assert (outcome.evicted, outcome.faults, leader.faults) == ([], {}, {})
