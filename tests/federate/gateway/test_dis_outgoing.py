import numpy as np
import pytest
from safsim.entities.traffic import Exercise
from safsim.federate.gateway.outgoing import MISSING_UPDATES, REUSE_UPDATES, Outgoing
from safsim.protocol.dis import pdus
from safsim.protocol.dis.ids import LAST_NUMBER, to_ids
from safsim.protocol.dis.reckoning import reckon
from safsim.protocol.dis.states import to_pdus
from safsim.protocol.dis.tracker import Tracker
from safsim.protocol.geodesy import Frame
from safsim.protocol.records import BRAKE_LIGHTS, COLLISION
from safsim.scenarios import load_scenario
from safsim.scenarios.dis import Dis

FRAME = Frame(52.5, 13.4, 35)
NOBODY = np.zeros(0, np.uint64)


@pytest.mark.parametrize(("metres", "degrees", "east"), [(1, 3, 0), (1, 3, 100_000), (0.25, 3, 0)])
def test_a_receiver_of_city_traffic_stays_within_the_thresholds(metres, degrees, east):
    city = Exercise(load_scenario("city", vehicles=40))
    outgoing, receiver = Outgoing(Dis(position_threshold=metres, orientation_threshold=degrees), FRAME), Tracker()
    sent, misses, turns = 0, [], []
    for _ in range(600):
        truth = np.sort(city.states, order="id")
        truth["x"] += east
        due = outgoing.due(truth, NOBODY, city.time)
        receiver.hear(due, np.full(len(due), city.time))
        believed = reckon(receiver.states, city.time - receiver.times)
        true = reckon(to_pdus(truth, FRAME), np.zeros(len(truth)))
        misses.append(np.linalg.norm(believed.location - true.location, axis=1))
        turns.append(np.linalg.norm(believed.forward - true.forward, axis=1))
        assert (city.time - receiver.times).max() < 5
        sent += len(due)
        city.step()
    assert metres / 3 < np.max(misses) < metres
    assert degrees / 3 < np.degrees(np.max(turns)) < degrees
    assert sent < 600 * 40 / 8


def test_brake_lights_and_coming_to_rest_go_out_at_once(states):
    outgoing = Outgoing(Dis(), FRAME)
    sent = [
        outgoing.due(states(speed=speed, acceleration=-1, lights=lights), NOBODY, step / 10)
        for step, (speed, lights) in enumerate([(0.3, 0), (0.2, 0), (0.1, BRAKE_LIGHTS), (0, BRAKE_LIGHTS)])
    ]
    assert [each["appearance"].tolist() for each in sent] == [[0x400000], [], [0x404000], [0x404000]]
    assert not sent[-1]["acceleration"].any()  # or it would roll backwards at every receiver


def test_a_removed_entity_is_deactivated_once_and_a_missing_one_only_after_a_while(states):
    outgoing = Outgoing(Dis(), FRAME)
    outgoing.due(states(2), NOBODY, 0.0)
    sent = [outgoing.due(states(0), np.array([1], np.uint64), step / 10) for step in range(1, 60)]
    assert [(step, pdu["entity"][2]) for step, due in enumerate(sent) for pdu in due] == [(0, 1), (MISSING_UPDATES, 2)]
    assert (np.concatenate(sent)["appearance"] & pdus.DEACTIVATED).all()
    assert len(outgoing.farewell(7.0)) == 0


def test_a_change_of_owner_changes_neither_number_nor_marking(states):
    outgoing, entity = Outgoing(Dis(site=3, application=9), FRAME), 1_000_004
    both_owners = states(2, id=entity, marking=[b"anna", b"careful"], x=20)
    steps = states(id=entity, marking=b"careful"), states(0), both_owners, states(id=entity, marking=b"anna", x=40)
    sent = np.concatenate([outgoing.due(each, NOBODY, step / 10) for step, each in enumerate(steps)])
    assert sent["entity"].tolist() == [[3, 9, 17009]] * 3
    assert sent["marking"].tolist() == [b"careful"] * 3
    assert not (sent["appearance"] & pdus.DEACTIVATED).any()


def test_more_entities_than_an_application_has_numbers_go_on_in_the_next(states):
    outgoing, crowd = Outgoing(Dis(), FRAME), states(70_000, id=1_000_000 + np.arange(70_000))
    sent = outgoing.due(crowd, NOBODY, 0.0)["entity"]
    assert len(np.unique(to_ids(sent))) == 70_000
    assert (sent[:, 2].min(), sent[:, 2].max(), set(sent[:, 1].tolist())) == (1, LAST_NUMBER, {7300, 7301})
    assert np.array_equal(outgoing.own_ids(to_ids(sent)), crowd["id"])


def test_numbers_of_entities_long_gone_are_given_again(states):
    outgoing = Outgoing(Dis(), FRAME)
    outgoing.due(states(LAST_NUMBER), NOBODY, 0.0)
    outgoing._known["missed"] += REUSE_UPDATES
    outgoing.due(states(id=7), NOBODY, 200.0)
    sent = outgoing.due(states(2, id=[7, 7 + LAST_NUMBER]), NOBODY, 210.0)
    assert sent["entity"].tolist() == [[1, 7300, 7], [1, 7300, 1]]


def test_each_of_our_vehicles_reports_its_collision(states):
    outgoing, stranger = Outgoing(Dis(), FRAME), int(to_ids(np.array([5, 6, 7])))
    outgoing.due(states(3, speed=4), NOBODY, 0.0)
    collisions = np.zeros(2, COLLISION)
    collisions["id"], collisions["other_id"] = [1, 3], [2, stranger]
    sent = outgoing.collisions(collisions, 0.1)
    assert sent["entity"][:, 2].tolist() == [1, 3, 2]
    assert sent["other"].tolist() == [[1, 7300, 2], [5, 6, 7], [1, 7300, 1]]
    assert np.linalg.norm(sent["velocity"], axis=1) == pytest.approx(4)
