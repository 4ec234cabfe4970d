import math

import numpy as np
import pytest
from safsim.protocol.dead_reckoning import HEARTBEAT_S, TIMEOUT_S, Receiver, Sender, extrapolate
from safsim.protocol.records import ENTITY_STATE, REMOVED, state_digest


def state(**fields):
    record = np.zeros(1, ENTITY_STATE)
    for name, value in fields.items():
        record[name] = value
    return record


def test_a_steady_turn_is_extrapolated_round_its_circle():
    moved = extrapolate(state(speed=10, yaw_rate=0.5), math.pi)[0]
    assert (moved["x"], moved["y"], moved["heading"]) == pytest.approx((20, 20, math.pi / 2))


@pytest.mark.parametrize("yaw_rate", [0, 1e-9, -1e-9])
def test_no_turn_is_a_straight_line(yaw_rate):
    moved = extrapolate(state(speed=10, acceleration=1, heading=3.14, yaw_rate=yaw_rate), 2.0)[0]
    assert (moved["x"], moved["heading"], moved["speed"], moved["along"]) == pytest.approx((-22, 3.14, 12, 22), 1e-5)


def test_a_braking_vehicle_stops_and_does_not_reverse():
    moved = extrapolate(state(speed=10, acceleration=-5), 4.0)[0]
    assert (moved["x"], moved["speed"]) == (10, 0)


@pytest.mark.parametrize("grade", [0.1, -0.7, 2.0])
def test_a_steady_climb_is_foreseen_by_receiver_and_sender_alike(grade):
    def climbing(time):
        return state(time=time, x=50 * time, z=50 * time * grade, speed=50, pitch=math.atan(grade))

    assert extrapolate(climbing(0), 4.0)["z"] == pytest.approx(climbing(4)["z"], abs=0.01)
    sender = Sender()
    assert [step for step in range(41) if len(sender.due(climbing(step / 10)))] == [0]


def test_a_predictable_entity_is_sent_only_at_heartbeats():
    sender = Sender()
    sent = [step for step in range(120) if len(sender.due(state(time=step / 10, x=step, speed=10)))]
    assert sent == [0, HEARTBEAT_S * 10, HEARTBEAT_S * 20]


@pytest.mark.parametrize("change", [{"y": 1.1}, {"heading": 0.06}, {"speed": 0.6}, {"claim": 3}, {"lights": 1}])
def test_what_neighbours_would_get_wrong_is_sent_at_once(change):
    sender = Sender()
    sender.due(np.concatenate([state(id=1), state(id=2)]))
    now = np.concatenate([state(id=3, time=0.1), state(id=2, time=0.1, **change), state(id=1, time=0.1, y=0.9)])
    assert sender.due(now)["id"].tolist() == [3, 2]


def test_a_receiver_keeps_the_newest_and_drops_the_removed_and_the_silent():
    receiver = Receiver()
    receiver.hear(np.concatenate([state(id=2, time=1, x=5), state(id=1, time=1), state(id=3, time=1)]))
    receiver.hear(np.concatenate([state(id=2, time=0, x=99), state(id=3, time=2, flags=REMOVED)]))
    assert receiver.at(2.0)[["id", "x"]].tolist() == [(1, 0), (2, 5)]
    receiver.hear(state(id=1, time=10))
    assert receiver.at(1.1 + TIMEOUT_S)["id"].tolist() == [1]
    assert receiver.timed_out == 1


def test_the_digest_sees_values_and_not_order():
    one, two = state(id=1, x=1), state(id=2)
    assert state_digest(np.concatenate([one, two])) == state_digest(np.concatenate([two, one]))
    assert state_digest(np.concatenate([one, two])) != state_digest(np.concatenate([state(id=1, x=1.0001), two]))
