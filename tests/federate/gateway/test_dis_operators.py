import numpy as np
import pytest
from safsim.entities.traffic import Exercise
from safsim.federate.gateway.incoming import Incoming
from safsim.federate.gateway.operators import OutsideOperators
from safsim.federate.gateway.outgoing import Outgoing
from safsim.federate.gateway.reader import Heard
from safsim.federate.gateway.tally import Tally
from safsim.protocol.dis import codec, pdus
from safsim.protocol.geodesy import Frame
from safsim.protocol.records import PARKED
from safsim.scenarios import load_scenario
from safsim.scenarios.dis import Dis

NOBODY = np.zeros(0, np.uint64)


def observe_through_dis(steps):
    """What a stand-in sees from its seat, and what a gateway that hears it only as DIS says that it sees."""
    scenario, frame = load_scenario("training-drive"), Frame(28.6, -81.2)
    exercise, operators = Exercise(scenario), OutsideOperators(scenario, {"anna": "1:7300:1"})
    outgoing, incoming, pairs = Outgoing(Dis(), frame), Incoming(Dis(), frame, Tally("gateway")), []
    for step in range(steps):
        (seat,), (fleet,), now = exercise.seats, exercise.fleets, exercise.time
        for datagram in codec.to_datagrams(outgoing.due(seat.states, NOBODY, now)):
            incoming.hear(Heard(codec.pack([datagram]), np.array([now]), np.zeros(1)), NOBODY, NOBODY)
        observed = operators.observe(incoming.states(now), NOBODY, fleet.states, step)
        exercise.step()
        pairs.append((seat.observations.copy(), observed))
    return map(np.concatenate, zip(*pairs, strict=True))


def test_an_outside_operator_is_recorded_as_seeing_what_its_driver_saw():
    seen, recorded = observe_through_dis(1500)
    assert recorded["sequence"].tolist() == list(range(1500))
    assert np.percentile(np.abs(recorded["speed"] - seen["speed"]), 90) < 0.7
    assert np.mean(recorded["speed_limit"] == seen["speed_limit"]) > 0.99
    in_sight = np.isfinite(seen["light_distance"]) & np.isfinite(recorded["light_distance"])
    assert in_sight.sum() > 0.95 * np.isfinite(seen["light_distance"]).sum() > 200
    assert recorded["light_distance"][in_sight] == pytest.approx(seen["light_distance"][in_sight], abs=1.01)
    assert np.mean(recorded["light_state"][in_sight] == seen["light_state"][in_sight]) > 0.98
    assert np.isnan([recorded["turn_distance"], recorded["throttle"]]).all() and set(recorded["brake"]) == {0, 1}


@pytest.mark.parametrize("algorithm", [0, 1])
def test_an_operator_that_sends_places_alone_has_its_speed_worked_out(outside, states, algorithm):
    operators = OutsideOperators(load_scenario("city", vehicles=0), {"anna": "5:6:1"})
    incoming, speeds = Incoming(Dis(), outside.frame, Tally("gateway")), []
    for step in range(40):
        now = step / 10
        if step % 2 == 0 and step <= 20:  # and then it stops, and has nothing to send
            sent = outside.state(1, {"algorithm": algorithm, "timestamp": pdus.timestamp(now)}, x=8 * now)
            incoming.hear(Heard(codec.pack(codec.to_datagrams(sent)), np.array([now]), np.zeros(1)), NOBODY, NOBODY)
        speeds += operators.observe(incoming.states(now), NOBODY, states(0), step)["speed"].tolist()
    assert speeds[2:22] == pytest.approx([8] * 20, abs=0.01)
    assert speeds[-1] < 1


def test_a_marking_follows_a_renumbered_vehicle_and_a_frozen_one_or_a_wreck_is_not_driving(states):
    operators = OutsideOperators(load_scenario("city", vehicles=0), {"anna": "Jeep"})
    first, second, jeep = 2**48 + 1, 2**48 + 2, {"marking": b"JEEP ", "x": -500, "speed": 3, "link": -1}
    steps = [
        (states(id=first, **jeep), NOBODY),
        (states(id=first, **jeep), np.array([first], np.uint64)),
        (states(id=first, flags=PARKED, **jeep), NOBODY),
        (states(id=first, **jeep), NOBODY),
        (states(id=second, **jeep), NOBODY),
    ]
    observed = np.concatenate([operators.observe(*each, states(0), step) for step, each in enumerate(steps)])
    assert observed[["id", "sequence", "speed"]].tolist() == [(first, 0, 3), (first, 1, 3), (second, 0, 3)]
    assert np.isnan(observed["speed_limit"]).all()  # it is off the map
    assert [(each.name, each.entity) for each in operators.operators] == [("anna", second)]
