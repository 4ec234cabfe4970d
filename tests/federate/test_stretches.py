"""Lockstep gives the same results when members run several steps under one grant."""

import math
import time

import numpy as np
import pytest
from safsim.federate import ObjectClass
from safsim.federate.rti import clocks
from safsim.federate.transport import stretch
from safsim.federate.transport.outbox import Outbox
from safsim.protocol.messages import Create, Status, Stop

CLOCK = ObjectClass("clock", [("step", "i8")])
PAUSE_S = 0.3  # longer than a member waits for its peers


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """So that a busy machine has the same stretches as a quiet one: steps 99 and 100 are within one."""
    monkeypatch.setattr(clocks, "STRETCH_S", 1e6)
    monkeypatch.setattr(stretch, "OVERDUE_S", math.inf)


def ticker(federation, name, then=lambda self: None, **members):
    """It publishes each step's number, and notes which numbers it sees."""

    def step(self):
        self.seen.append(self.objects(CLOCK)["step"].tolist())
        self.publish(CLOCK, np.array([(self.now,)], CLOCK.dtype))
        then(self)

    return federation.federate(name, publishes=[CLOCK], subscribes=[CLOCK], seen=[], step=step, **members)


def in_step(peers, steps):
    return [[]] + [[step] * peers for step in range(steps)]


def test_few_steps_wait_for_the_rti(federation):
    federation.open(lockstep=True, last_step=1000, expect=["a", "b"])
    waited = set()
    a, b = ticker(federation, "a", idle=lambda self: waited.add(self.now)), ticker(federation, "b")
    outcome = federation.run(a, b)
    assert a.seen == b.seen == in_step(1, 1000)
    assert len(waited) < 200 and (outcome.steps, outcome.faults) == (1000, {})


@pytest.mark.parametrize("others", [[], ["b"], ["b", "c"]])
def test_commands_take_effect_in_their_exact_steps(federation, others):
    federation.open(lockstep=True, expect=["a", *others])
    commands, obeyed = {100: Create(), 150: Create(step=240), 333: Stop()}, []

    def command(self):
        if self.now in commands:
            self.send(commands[self.now])

    a = ticker(federation, "a", command, obeys=[Create], obey=lambda self, _: obeyed.append(self.now))
    outcome = federation.run(a, *(ticker(federation, name) for name in others))
    assert (obeyed, outcome.steps, outcome.faults) == ([101, 240], 333, {})
    assert a.seen == in_step(len(others), 333)


def test_nobody_lags_within_a_stretch(federation):
    federation.open(lockstep=True, last_step=120, expect=["a", "b"])
    lags = []

    def note(self, answer):
        lags.extend(each.lag_s for each in answer.health.federates)

    a = ticker(federation, "a", lambda self: self.now == 100 and self.send(Status()), acknowledged=note)
    federation.run(a, ticker(federation, "b"))
    assert lags == [0, 0]


def test_a_member_that_pauses_or_resigns_is_seen_in_its_exact_steps(federation):
    federation.open(lockstep=True, last_step=200, expect=["a", "b"])

    def falter(self):
        time.sleep(PAUSE_S if self.now == 100 else 0)
        if self.now == 170:
            self.resign()

    a = ticker(federation, "a")
    outcome = federation.run(a, ticker(federation, "b", falter))
    assert a.seen == in_step(1, 170) + [[]] * 30
    assert (outcome.evicted, outcome.faults, a.faults) == ([], {}, {})


def test_a_member_that_left_a_stretch_before_the_others_learns_nothing_early(federation, monkeypatch):
    """c tells a at once that step 99 is finished, and b too late. In step 100, a passes a point and resigns."""
    federation.open(lockstep=True, last_step=120, expect=["a", "b", "c"])
    passed, waited, rosters, finish = {}, set(), {}, Outbox.finish

    def finish_unevenly(outbox, step, peers, cut):
        if step == 99 and outbox is c._connection.outbox:
            finish(outbox, step, [a.member_id], cut)
            time.sleep(PAUSE_S)
            peers = [b.member_id]
        finish(outbox, step, peers, cut)

    def note(self, label):
        passed[self.name] = self.now

    def leave(self):
        if self.now == 100:
            self.reach("p")
            self.resign()

    def count(self):
        rosters[self.now] = len(self.members)

    monkeypatch.setattr(Outbox, "finish", finish_unevenly)
    a = ticker(federation, "a", leave, sync_points=["p"])
    b = ticker(federation, "b", count, synchronised=note, idle=lambda self: waited.add(self.now))
    c = ticker(federation, "c", synchronised=note)
    outcome = federation.run(a, b, c)
    assert b.seen == c.seen == in_step(2, 100) + in_step(1, 120)[101:]
    assert 99 in waited and (passed, outcome.faults) == ({"b": 101, "c": 101}, {})
    assert (rosters[100], rosters[101]) == (3, 2)
