import threading
import time

import numpy as np
import pytest
from safsim.federate.roles.recorder import Recorder
from safsim.learner.logs.recorded import read_recording
from safsim.protocol import events, messages
from safsim.protocol.classes import DATAGRAMS, ENTITIES, EVENTS
from safsim.protocol.dis import codec, pdus
from safsim.protocol.dis.ids import ALL, id_text
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.states import from_pdus
from safsim.protocol.recording import Recording
from safsim.protocol.records import REMOVED
from waiting import until


def on_map(outside, heard):
    return from_pdus(heard, reckon(heard, np.zeros(len(heard))), outside.frame)


def command(pdu_type, request, receiver=(ALL, ALL, 0)):
    made = pdu_type.blank(1)
    made["sender"], made["receiver"], made["request"] = (5, 6, 0), receiver, request
    return made


def answers(outside, count):
    until(lambda: len(outside.heard(pdus.ACKNOWLEDGE)) == count)
    return outside.heard(pdus.ACKNOWLEDGE)[["request", "what", "response"]].tolist()


def test_entities_go_both_ways_until_they_leave(exercise, outside, states):
    def two_cars(time):
        return states(2, x=10 * time, y=[0, 50], speed=10, flags=[0, REMOVED * (time > 1)])[: 2 - (time > 1.15)]

    run = exercise({"timeout": 1.5, "version": 6, "exercise": 4}, script=two_cars)
    assert "heard nothing on 127.0.0.1" in run.status() and "must clamp entities to their own terrain" in run.status()
    outside.send(outside.state(1, {"exercise": 4}, y=-30, speed=5), outside.state(2, {"exercise": 4}, marking=b"Tank"))
    until(lambda: len(run.inside.seen) == 2 and run.inside.seen["x"][0] > 1)
    assert [id_text(entity) for entity in run.inside.seen["id"].tolist()] == ["5:6:1", "5:6:2"]
    assert (run.inside.seen["y"][0], run.inside.seen["marking"][1]) == (pytest.approx(-30, abs=0.01), b"Tank")
    outside.send(outside.state(2, {"exercise": 4, "appearance": pdus.DEACTIVATED, "location": 0}))
    until(lambda: not len(run.inside.seen) and run.gateway.incoming.timed_out == 1)
    until(lambda: run.gateway.now > 15)

    run.gateway.resign()
    run.running.result()
    heard = outside.heard()
    assert set(heard[["version", "exercise", "marking"]].tolist()) == {(6, 4, b"car")}
    assert heard["entity"][heard["appearance"] & pdus.DEACTIVATED > 0].tolist() == [[1, 7300, 2], [1, 7300, 1]]
    first = heard[heard["entity"][:, 2] == 1]
    seconds = np.diff(first["timestamp"] >> 1) % 2**31 * pdus.TICK_S
    assert np.diff(on_map(outside, first)["x"]) == pytest.approx(10 * seconds, abs=4)


def test_in_lockstep_it_holds_the_exercise_to_real_time(exercise):
    run = exercise(lockstep=True)
    began, step = time.monotonic(), run.inside.now
    run.wait_steps(8)
    assert run.inside.now - step < (time.monotonic() - began) * 10 + 6


def test_fire_and_detonation_are_events_that_name_our_vehicle(exercise, outside, states):
    run = exercise(script=lambda time: states(id=1_000_000, marking=b"anna"))
    until(lambda: len(outside.heard()))
    tank, fire, detonation = outside.state(marking=b"Tank", x=300), pdus.FIRE.blank(1), pdus.DETONATION.blank(1)
    for each in (fire, detonation):
        each["entity"], each["other"], each["location"] = tank["entity"], outside.heard()["entity"][0], tank["location"]
    detonation["result"] = 1
    outside.send(tank, fire, detonation)
    until(lambda: len(run.inside.received(EVENTS)) == 2)
    assert run.inside.received(EVENTS)[["kind", "other_id", "text"]].tolist() == [
        (events.FIRE, 1_000_000, b"Tank fired 0.0.0.0.0.0.0 at anna"),
        (events.DETONATION, 1_000_000, b"Tank's 0.0.0.0.0.0.0 hit anna"),
    ]
    assert run.inside.received(EVENTS)["x"] == pytest.approx(300)


def test_our_own_collision_is_no_event_when_the_network_brings_it_back(exercise, outside):
    run, collisions = exercise(), pdus.COLLISION.blank(2)
    collisions["entity"] = (1, 7300, 1), (5, 6, 1)
    outside.send(collisions)
    until(lambda: len(run.inside.received(EVENTS)))
    assert run.inside.received(EVENTS)["text"].tolist() == [b"5:6:1 reports a collision with the terrain"]


def test_outside_commands_are_refused_unless_the_scenario_allows_them(exercise, outside):
    run = exercise()
    outside.send(command(pdus.STOP, 7), command(pdus.STOP, 8, receiver=(9, 9, 0)))
    assert answers(outside, 1) == [(7, 4, pdus.UNABLE)]
    run.wait_steps(5)
    assert "the scenario does not set `obey_commands`" in run.status()


def test_an_outside_freeze_stops_our_entities_until_an_outside_start(exercise, outside, states):
    run = exercise({"obey_commands": True, "heartbeat": 0.5}, script=lambda time: states(x=10 * time, speed=10))
    outside.send(command(pdus.CREATE_ENTITY, 1), command(pdus.STOP, 2))
    assert answers(outside, 2) == [(1, 1, pdus.UNABLE), (2, 4, pdus.ABLE)]
    until(lambda: np.count_nonzero(outside.heard()["appearance"] & pdus.FROZEN) >= 3)
    before, last = outside.heard()[-2:]
    assert run.inside.frozen and not last["velocity"].any() and np.array_equal(before["location"], last["location"])
    outside.send(command(pdus.START, 3, receiver=(1, 7300, ALL)))
    assert answers(outside, 3)[-1] == (3, 3, pdus.ABLE)
    until(lambda: outside.heard()["appearance"][-1] == pdus.ENGINE_ON)
    assert np.linalg.norm(outside.heard()["velocity"][-1]) == pytest.approx(10)


def test_a_reset_keeps_numbers_and_markings_and_the_outside_entities(exercise, outside, states):
    run = exercise({"heartbeat": 0.3}, script=lambda time: states(2, id=[7, 7 + 65_533], marking=[b"one", b"two"]))
    outside.send(outside.state())
    until(lambda: len(run.inside.seen) and len(outside.heard()))
    run.ask(messages.Reset())
    until(lambda: run.gateway.run_number == run.inside.run_number == 2 and run.inside.now > 3 and len(run.inside.seen))
    before = len(outside.heard())
    until(lambda: len(outside.heard()) > before + 2)
    heard = outside.heard()
    assert set(zip(heard["entity"][:, 2].tolist(), heard["marking"].tolist(), strict=True)) == {
        (7, b"one"),
        (1, b"two"),
    }
    assert not (heard["appearance"] & pdus.DEACTIVATED).any()


def test_nothing_echoes_with_two_gateways_that_hear_each_other(exercise, outside, open_outside, states):
    other = open_outside()
    run = exercise({"heartbeat": 0.3}, script=lambda time: states())
    run.add_gateway("gateway-2", application=7400, **other.table)
    only_second = other.state(pdu={"entity": (8, 8, 8)})
    for _ in range(15):  # a network that brings everything to both
        run.wait_steps(1)
        for each in (outside, other):
            each.send(*outside.datagrams()[-2:], *other.datagrams()[-2:], outside.state())
        other.send(only_second)
    until(lambda: len(run.inside.seen) == 2)
    published = {
        (batch.sender, id_text(entity))
        for record_class, batch in run.inside.batches
        if record_class is ENTITIES
        for entity in batch.records["id"].tolist()
    }
    assert published == {("gateway", "5:6:1"), ("gateway-2", "8:8:8")}
    assert {tuple(entity) for entity in outside.heard()["entity"].tolist()} == {(1, 7300, 1)}
    assert {tuple(entity) for entity in other.heard()["entity"].tolist()} == {(1, 7400, 1)}

    run.gateway.resign()
    run.running.result()
    other.send(outside.datagrams()[-1], outside.state(x=77))
    until(lambda: run.inside.seen["x"].round().tolist() == [77, 0])


def test_it_starts_again_and_again_under_live_traffic(exercise, outside):
    run, done = exercise(), threading.Event()

    def chatter():
        while not done.wait(0.002):
            outside.send(outside.state(), b"\x07\x01\x01")

    sender = threading.Thread(target=chatter)
    sender.start()
    try:
        gateway, running = run.gateway, run.running
        for number in range(5):
            gateway.resign()
            running.result()
            until(lambda: not len(run.inside.seen))
            gateway, running = run.add_gateway(f"gateway-{number}")
            until(lambda: len(run.inside.seen))
    finally:
        done.set()
        sender.join()


def test_a_recording_keeps_every_datagram_and_an_outside_operators_view(federation, exercise, outside, tmp_path):
    road = {"roads": [{"points": [[-100, 0], [80, 0], [400, 0]], "one_way": True, "speed_limit": 11}]}
    road["signals"] = [{"at": [80, 0], "phases": [["red", 600]]}]
    run = exercise({"operators": {"anna": "truck 1", "ben": "5:6:9"}}, map=road)
    recorder = Recorder(run.address, tmp_path / "drive.mcap")
    recording = federation.start(recorder)
    until(lambda: run.gateway.has_subscribers(DATAGRAMS) and recorder.now >= 0)
    run.wait_steps(3)
    sent = [
        outside.state(2, x=60),
        outside.state(1, marking=b"Truck 1", speed=1, z=30),
        outside.state(3, {"exercise": 2}),
    ]
    outside.send(*sent, b"noise", b"")
    until(lambda: "operator anna is 5:6:1" in run.status())
    run.wait_steps(12)
    assert "operator ben has not driven yet" in run.status()
    run.ask(messages.Stop())
    recording.result()

    kept = b"".join(batch.records.tobytes() for batch in Recording(tmp_path / "drive.mcap").batches(DATAGRAMS.name))
    assert kept == codec.pack([*(codec.encode(each).tobytes() for each in sent), b"noise", b""])
    (track,) = read_recording(tmp_path / "drive.mcap", everyone=False)
    assert (track.driver, track.simulated, set(track["speed_limit"]), set(track["light_state"])) == (
        *("anna", False, {11}, {2}),
    )
    assert track["speed"] == pytest.approx(1, abs=1e-4)
    assert track["lead_gap"] == pytest.approx(60 - 4.5 - track["x"], abs=0.01)
    assert np.ptp(track["light_distance"] + track["x"]) < 0.01


def test_an_outside_remove_names_one_of_our_vehicles(federation, exercise, outside, states):
    run, removed = exercise({"obey_commands": True}, script=lambda time: states(id=1_000_000)), []

    def obey(self, order):
        removed.append(order.entity)
        return order.entity

    saf = federation.federate("saf", obeys=(messages.Remove,), obey=obey)
    federation.start(saf)
    until(lambda: saf.now >= 0 and len(outside.heard()))
    ours = outside.heard()["entity"][0]
    outside.send(command(pdus.REMOVE_ENTITY, 1, (1, 7300, 99)), command(pdus.REMOVE_ENTITY, 2, ours))
    assert answers(outside, 2) == [(1, 2, pdus.UNABLE), (2, 2, pdus.ABLE)]
    assert removed == [1_000_000] and run.gateway.tally.counts["unable"] == 1


def test_a_storm_of_damaged_pdus_does_not_stop_it(exercise, outside, states):
    hill = {"roads": [{"points": [[-200, 0, 10], [200, 0, 30]]}]}
    run = exercise({"operators": {"anna": "5:6:1"}}, script=lambda time: states(), map=hill)
    random = np.random.default_rng(0)
    sound = [outside.state(speed=5)] * 8 + [each.blank(1) for each in pdus.TYPES.values()]
    sound += [command(each, 1) for each in (pdus.START, pdus.STOP, pdus.REMOVE_ENTITY)]
    for burst in range(1, 11):
        for index in random.integers(len(sound), size=100):
            datagram = codec.encode(sound[index])
            datagram[random.integers(len(datagram), size=4)] = random.choice(
                [0, 1, 0x7F, 0xFF, random.integers(256)], 4
            )
            outside.send(datagram.tobytes())
        until(lambda burst=burst: run.gateway.incoming.heard >= 100 * burst or run.running.done())
    outside.send(outside.state(pdu={"entity": (9, 9, 9)}, marking=b"whole"))
    until(lambda: b"whole" in run.inside.seen["marking"] or run.running.done())
    assert not run.running.done(), run.running.result()
    assert len(run.gateway.notes()) < 25
