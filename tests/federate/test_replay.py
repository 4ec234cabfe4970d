"""Recordings and captures played into exercises."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safsim.federate import COLLISIONS, ENTITIES, SIGNALS
from safsim.federate.launcher import Role, run_exercise
from safsim.federate.replay.stage import has_same_roads, stage_for
from safsim.federate.replay.tape import MARK_LIMIT, Tape
from safsim.federate.roles.replay import ID_STRIDE, Programme, Replay
from safsim.protocol import events
from safsim.protocol.classes import EVENTS
from safsim.protocol.dis import codec
from safsim.protocol.dis.pdus import STATE
from safsim.protocol.dis.playback import Playback
from safsim.protocol.errors import InputError
from safsim.protocol.messages import Operator, Seek, Stop
from safsim.protocol.progress import IMPOSED_SIGNALS, MARKS, REPLAYS
from safsim.protocol.recording import Batch, Gap, Recording, RecordingWriter
from safsim.protocol.records import REMOVED
from safsim.scenarios import Scenario, load_scenario

ROADS = load_scenario("road-march").to_json()


def event(step, kind, text=b""):
    return Batch(step, np.array([(step / 10, 1, 0, 0, 0, kind, text)], events.EVENT))


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """100 s as real time records them. Anna (1) drives east at 10 m/s throughout, and a bus (2) for the first 3 s."""
    path = tmp_path_factory.mktemp("replayed") / "drive.mcap"
    with RecordingWriter(path, ROADS) as writer:
        writer.add_operator(Operator(name="anna", entity=1, scripted=False))
        for step in sorted({*range(0, 1001, 50), 30}):
            states = np.zeros(2, ENTITIES.dtype)
            states["id"], states["marking"], states["flags"] = [1, 2], [b"", b"bus"], [0, REMOVED * (step == 30)]
            states["time"], states["x"], states["speed"] = step / 10, step, 10
            writer.write(ENTITIES.name, Batch(step, states[: 2 if step <= 30 else 1]))
            writer.sync()
        for step, state in ((0, 0), (20, 2)):
            writer.write(SIGNALS.name, Batch(step, np.array([(step / 10, 0, state)], SIGNALS.dtype), snapshot=True))
        writer.write(EVENTS.name, event(12, events.BOOKMARK, b"look"))
        writer.write(COLLISIONS.name, Batch(25, np.array([(1, 2, 2.5, 0, 0, 3)], COLLISIONS.dtype)))
        writer.add_gap(Gap(60, 61))
    return path


def watch(federation, path, seeks=(), last_step=None, **programme):
    """What another federate saw in each step of a lockstep exercise, from the replay's first on."""
    address, seen, heard = federation.open(lockstep=True, scenario=ROADS, expect=["replay", "watcher"]), [], []

    def step(self):
        if self.now:
            seen.append({each: self.objects(each).copy() for each in (ENTITIES, REPLAYS, MARKS, IMPOSED_SIGNALS)})
        if seek := dict(seeks).get(self.now):
            self.send(seek)
        if self.now == last_step or all(member.name != "replay" for member in self.members):
            self.send(Stop())

    def receive(self, record_class, batch):
        if record_class in (EVENTS, COLLISIONS):
            heard.append((record_class.name, batch.step, int(batch.records["id"][0] % ID_STRIDE)))

    classes = [ENTITIES, REPLAYS, MARKS, IMPOSED_SIGNALS, EVENTS, COLLISIONS]
    refusals = {"acknowledged": lambda self, answer: answer.done or heard.append(answer.reason)}
    watcher = federation.federate("watcher", subscribes=classes, step=step, receive=receive, **refusals)
    federation.run(Replay(address, Programme(path=str(path), title=path.name, **programme)), watcher)
    return seen, heard


def places(seen):
    return [each[ENTITIES]["x"].round(3).tolist() for each in seen if len(each[ENTITIES])]


def test_it_plays_between_two_times_at_any_speed_and_then_takes_its_entities_away(federation, drive):
    seen, heard = watch(federation, drive, begin=1, end=4, speed=7.5)
    assert places(seen) == [[10, 10], [17.5, 17.5], [25, 25], [32.5], [40]]
    first, offset = seen[0][ENTITIES], seen[0][REPLAYS]["id_offset"][0]
    assert offset >= ID_STRIDE and (first["id"] - offset).tolist() == [1, 2] and first["speed"].tolist() == [75, 75]
    assert [each[IMPOSED_SIGNALS]["state"][0] for each in seen[:4]] == [0, 0, 2, 2]
    assert heard == [("event", 1, 1), ("collision", 2, 1)]
    marks = seen[0][MARKS]
    assert marks[["time", "kind"]].tolist() == [(1.2, events.BOOKMARK), (2.5, events.COLLIDED), (60, events.GAP)]
    assert not len(seen[-1][ENTITIES])


def test_it_seeks_both_ways_pauses_and_waits_at_the_end(federation, drive):
    seeks = {2: Seek(time=87.3, speed=0), 6: Seek(time=0.5), 10: Seek(speed=1000), 11: Seek(speed=-1)}
    seen, heard = watch(federation, drive, seeks, last_step=20)
    shown = [
        (each[ENTITIES]["x"].round(3).tolist(), each[ENTITIES]["speed"][0], each[IMPOSED_SIGNALS]["state"][0])
        for each in seen
    ]
    assert (shown[5], shown[9], shown[-1]) == (([873], 0, 2), ([5, 5], 0, 0), ([1000], 0, 2))
    assert seen[-1][REPLAYS][["time", "begins", "ends", "speed"]].tolist() == [(100, 0, 100, 0)]
    assert "a replay's speed is from 0 to 1000, not -1" in heard


@pytest.mark.parametrize(
    ("choice", "played"),
    [({"only": ["anna"]}, [1]), ({"only": ["bus", "1"], "without": ["vehicle-1"]}, [2]), ({"without": ["bus"]}, [1])],
)
def test_entities_are_chosen_by_operator_marking_or_id(federation, drive, choice, played):
    seen, _ = watch(federation, drive, end=0.2, **choice)
    assert (seen[0][ENTITIES]["id"] % ID_STRIDE).tolist() == played


@pytest.mark.parametrize(
    ("choice", "cause"),
    [({"only": ["bo"]}, "operator 'bo'; its operators are 'anna'"), ({"begin": 200}, "it lasts from 0.0 s to 100.0 s")],
)
def test_what_is_not_in_the_recording_is_refused(federation, drive, choice, cause):
    with pytest.raises(InputError, match=f"drive.mcap: .*{cause}"):
        Replay(federation.open(scenario=ROADS), Programme(path=str(drive), title=drive.name, **choice)).run()


def test_batches_that_were_recorded_a_little_out_of_order_are_played_in_their_steps(tmp_path):
    steps = [0, 1, 0, 3, 2, 9, 8]
    with RecordingWriter(tmp_path / "a.mcap", ROADS) as writer:
        for entity, step in enumerate(steps):
            states = np.zeros(1, ENTITIES.dtype)
            states["id"], states["time"] = entity, step / 10
            writer.write(ENTITIES.name, Batch(step, states))
    tape = Tape(Recording(writer.path))
    assert [len(tape.states(now)) for now in range(10)] == [sum(step <= now for step in steps) for now in range(10)]


def test_a_crowded_timeline_keeps_its_bookmarks(tmp_path):
    with RecordingWriter(tmp_path / "a.mcap", ROADS) as writer:
        for step in range(MARK_LIMIT + 500):
            writer.write(EVENTS.name, event(step, events.FIRE))
        writer.write(EVENTS.name, event(9999, events.BOOKMARK))
    marks = Tape(Recording(writer.path)).marks()
    assert (len(marks), marks["kind"][-1]) == (MARK_LIMIT, events.BOOKMARK)


def test_the_stage_has_the_roads_of_a_grid_that_grew_with_its_traffic():
    city = load_scenario("city", vehicles=900)
    stage = stage_for(city, "a.mcap")
    assert stage.vehicle_count == 0 and has_same_roads(stage, city)
    assert not has_same_roads(stage, load_scenario("city", vehicles=10))


def test_live_traffic_gets_the_recorded_lights_and_keeps_its_ids(tmp_path):
    recorded, mixed = tmp_path / "recorded.mcap", tmp_path / "mixed.mcap"
    city = load_scenario("city", vehicles=12, duration=77)
    run_exercise(city, lockstep=True, record=recorded)
    replay = Role("replay", "replay", {"path": str(recorded), "title": "recorded", "begin": 17})
    summary = run_exercise(city.model_copy(update={"duration": 60}), lockstep=True, record=mixed, roles=[replay])

    def at(path, topic, step):
        return [each.records for each in Recording(path).batches(topic) if each.step <= step]

    before, (*_, one, other) = at(recorded, ENTITIES.name, 570)[-1], at(mixed, ENTITIES.name, 400)
    played, live = sorted([one, other], key=lambda states: -int(states["id"][0]))
    played = np.sort(played, order="id")
    assert (played["id"] % ID_STRIDE).tolist() == sorted(before["id"]) == sorted(live["id"])
    assert played["x"] == pytest.approx(np.sort(before, order="id")["x"])
    for step in range(50, 600, 100):
        lights = at(mixed, SIGNALS.name, step)[-1]["state"].tolist()
        assert lights == at(recorded, SIGNALS.name, 170 + step - 1)[-1]["state"].tolist()
    assert summary.mean_speed > 3


def test_a_vehicle_that_was_handed_between_safs_is_played_once(tmp_path):
    run_exercise(
        load_scenario("city", vehicles=60, duration=40), lockstep=True, federates=2, record=tmp_path / "a.mcap"
    )
    tape = Tape(Recording(tmp_path / "a.mcap"))
    owners = {(each.sender, entity) for each in tape.recording.batches(ENTITIES.name) for entity in each.records["id"]}
    assert len(owners) > 60
    assert {len(tape.states(step)) for step in range(401)} == {60}


def test_an_agent_stops_behind_a_recorded_vehicle(tmp_path):
    recorded, mixed = tmp_path / "recorded.mcap", tmp_path / "mixed.mcap"
    way = [[0, 0], [2000, 0]]
    table = {"map": {"roads": [{"points": way}]}, "convoys": [{"name": "one", "count": 1, "route": way}]}
    march = Scenario.model_validate(table | {"duration": 60})
    run_exercise(march, lockstep=True, record=recorded)
    paused = Role("replay", "replay", {"path": str(recorded), "title": "recorded", "begin": 30, "speed": 0})
    assert run_exercise(march, lockstep=True, record=mixed, roles=[paused]).collisions == 0
    *_, (one,), (other,) = (each.records for each in Recording(mixed).batches(ENTITIES.name))
    assert (one["speed"], other["speed"]) == pytest.approx((0, 0), abs=0.1)
    assert one["length"] < np.hypot(one["x"] - other["x"], one["y"] - other["y"]) < 50


def test_the_command_plays_in_an_exercise_of_its_own_and_sends_to_dis(cli, drive, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as peer, ThreadPoolExecutor() as pool:
        peer.bind(("127.0.0.1", 0))
        peer.settimeout(400)
        datagram = pool.submit(peer.recv, 2000)
        dis = "--dis-exercise", 9, "--dis-port", peer.getsockname()[1]
        result = cli("replay", drive, "--speed", 50, *dis, "--record", "again.mcap", "--no-browser", cwd=tmp_path)
        assert codec.split(codec.pack([datagram.result()])).decode(STATE)["exercise"].tolist() == [9]
    assert "http://127.0.0.1" in result.stderr
    states = np.concatenate([each.records for each in Recording(tmp_path / "again.mcap").batches(ENTITIES.name)])
    assert states["x"].max() > 950 and states["flags"][-1] & REMOVED


def test_the_command_plays_a_capture_into_a_running_exercise(federation, cli, shared):
    (capture,) = shared.glob("data/dis/**/vrforces-v7-patrol.pcap")
    refused = cli("replay", capture, "--from", 9999, "--no-browser", fails=True)
    assert "vrforces-v7-patrol.pcap: has nothing between the times" in refused.stderr

    origin = dict(zip(("latitude", "longitude", "height"), Playback(capture).origin, strict=True))
    scenario = load_scenario("road-march")
    scenario = scenario.model_copy(update={"origin": scenario.origin.model_copy(update=origin)})
    address, xs = federation.open(scenario=scenario.to_json()), []
    federation.start(
        federation.federate("watcher", subscribes=[ENTITIES], step=lambda self: xs.extend(self.objects(ENTITIES)["x"]))
    )
    assert "Played" in cli("replay", capture, "--join", address, "--speed", 40).stdout
    assert 50 < np.ptp(xs) < 5000
