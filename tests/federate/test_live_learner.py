"""Learning from a driver while the exercise goes on."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safsim.entities import Agent
from safsim.federate import OBSERVATIONS, Federate
from safsim.federate.live_learning.driving import Driving
from safsim.federate.roles.learner import LiveLearner
from safsim.protocol import progress
from safsim.protocol.messages import Fetch, Learn, Operator, Reset
from safsim.protocol.progress import LEARNERS
from safsim.protocol.recording import Recording

LEARNER = """
    import pathlib, sys
    from safsim.federate.roles.learner import LiveLearner

    class Light(LiveLearner):
        def step(self):
            assert not {"numba", "polars", "matplotlib"} & sys.modules.keys()
            super().step()

    Light(sys.argv[1], pathlib.Path(sys.argv[2])).run()
"""


class Seat(Federate):
    """Sends what it is given as its operator's driving, and follows the learner as a page does."""

    publishes = (OBSERVATIONS,)
    subscribes = (LEARNERS,)

    def __init__(self, address, name="station", driver="<b>Anna</b>"):
        super().__init__(address, name)
        self.operators = (Operator(name=driver, entity=1, scripted=True),)
        self.unsent, self.states, self.shown = [], [], np.zeros(1, LEARNERS.dtype)[0]

    def step(self):
        while self.unsent:
            self.publish(OBSERVATIONS, self.unsent.pop(0))
        for record in self.objects(LEARNERS).copy():
            self.shown = record
            self.states.append((int(record["state"]), float(record["share"])))

    def sees(self, field, *values):
        deadline = time.monotonic() + 500
        while self.shown[field] not in values:
            assert time.monotonic() < deadline and self.shown["state"] != progress.FAILED, self.shown
            time.sleep(0.02)


def steady(count, entity=1, brake=0.0):
    records = np.zeros(count, OBSERVATIONS.dtype)
    records["id"], records["speed"], records["brake"] = entity, 10, brake
    records["sequence"], records["time"] = range(count), np.arange(count) / 10
    return records


@pytest.mark.slow
def test_versions_are_learned_reported_and_fetched_as_more_driving_arrives(federation, training_recording, tmp_path):
    (tmp_path / "b-Anna-b-004.json").write_text("precious")
    driven = Recording(training_recording).observations()
    seat = Seat(federation.open(expect=["learner", "station"]))
    federation.start(LiveLearner(seat.address, tmp_path, effort=0.02))
    federation.start(seat)
    with Federate(seat.address, "instructor") as instructor:
        seat.unsent.append(driven[:900])
        seat.sees("driven_s", *range(20, 91))
        assert instructor.ask(Learn(entity=1)).done
        assert "already being learned" in instructor.ask(Learn(entity=1)).reason
        seat.sees("version", 5)
        assert len({share for state, share in seat.states if state == progress.LEARNING}) > 1

        assert instructor.ask(Reset()).done
    while seat.run_number < 2:
        time.sleep(0.02)
    with Federate(seat.address, "instructor-2") as instructor:
        seat.unsent.append(driven[900:1500])
        seat.sees("driven_s", *range(int(seat.shown["driven_s"]) + 5, 151))
        assert instructor.ask(Learn(entity=1)).done
        seat.sees("version", 6)
        agent, report = (
            instructor.ask(Fetch(entity=1, version_number=n, part=p)).text for n, p in ((5, "agent"), (0, "report"))
        )
        assert "no version 4" in instructor.ask(Fetch(entity=1, version_number=4, part="agent")).reason

    assert (seat.shown["first_version"], seat.shown["state"]) == (5, progress.DONE)
    assert Agent.from_json(agent).file.origin.simulated
    assert "&lt;b&gt;Anna&lt;/b&gt; (scripted stand-in), version 6" in report and "<b>Anna" not in report
    rows = [len((tmp_path / f"b-Anna-b-00{version}.csv").read_text().splitlines()) - 1 for version in (5, 6)]
    assert (rows, (tmp_path / "b-Anna-b-004.json").read_text()) == ([900, 1500], "precious")


def test_only_a_drivers_own_driving_counts_and_too_little_is_refused_with_the_reason(federation, tmp_path):
    first = Seat(federation.open(expect=["learner", "station"]), driver="anna")
    federation.start(LiveLearner(first.address, tmp_path))
    running = federation.start(first)
    first.unsent += [steady(45), steady(500, brake=np.nan), steady(500, entity=2)]
    first.sees("driven_s", 4)
    with Federate(first.address, "instructor") as instructor:
        assert "anna has driven for only 4 s. Learning needs at least 10 s" in instructor.ask(Learn(entity=1)).reason
        assert instructor.ask(Learn(entity=2)).reason == "no operator drives entity 2"
        first.resign()
        running.result(60)
        latecomer = Seat(first.address, "station-later", driver="bo")
        latecomer.unsent.append(steady(25))
        federation.start(latecomer)
        latecomer.sees("driven_s", 2)
        assert instructor.ask(Learn(entity=1)).reason.startswith("bo has driven for only 2 s")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_learning_is_in_a_process_of_low_priority_that_ends_with_the_learner(federation, tmp_path, ending):
    seat = Seat(federation.open(expect=["learner", "station"]))
    learner = federation.spawn(LEARNER, seat.address, tmp_path)
    federation.start(seat)
    seat.unsent.append(steady(3000))
    seat.sees("driven_s", 300)
    with Federate(seat.address, "instructor") as instructor:
        assert instructor.ask(Learn(entity=1)).done

    def family():
        """The parent of each live process."""
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                state, parent, *_ = path.read_text().rpartition(")")[2].split()
            except OSError:
                continue
            if state != "Z":
                yield int(path.parent.name), int(parent)

    while not (children := [child for child, parent in family() if parent == learner.pid]):
        time.sleep(0.02)
    while os.getpriority(os.PRIO_PROCESS, children[0]) < min(os.getpriority(os.PRIO_PROCESS, learner.pid) + 1, 19):
        time.sleep(0.02)
    learner.kill() if ending == "killed" else federation.rti.stop()
    assert learner.wait(60) == (-9 if ending == "killed" else 0)
    while children[0] in dict(family()):
        time.sleep(0.02)
    assert not list(tmp_path.glob("*.json"))


def test_past_its_limit_the_oldest_driving_is_forgotten():
    driving, anna, bo = Driving(limit=100), {("a", 1)}, {("b", 1)}
    driving.add("a", 1, steady(60))
    driving.add("b", 1, steady(70))
    assert OBSERVATIONS.unpack(driving.drives(anna)[0])["sequence"].tolist() == list(range(30, 60))
    driving.add("b", 2, steady(50))
    assert (driving.seats, driving.moving_s(anna), driving.moving_s(bo)) == (bo, 0, 10)
