"""Membership, time, delivery and commands, with federates that behave."""

import itertools
import threading
import time

import numpy as np
import pytest
from safsim.federate import ENTITIES, Federate, InteractionClass, ObjectClass
from safsim.protocol.errors import SafsimError
from safsim.protocol.messages import Create, Freeze, Remove, Start, Stop
from safsim.protocol.records import REMOVED

COUNTER = ObjectClass("counter", [("id", "u8"), ("value", "i8")])
PING = InteractionClass("ping", [("step", "u4")])


class Adder(Federate):
    """Its value is its last one plus everybody else's, so any message out of step changes the result."""

    publishes = subscribes = (COUNTER,)

    def __init__(self, address, number):
        super().__init__(address, f"adder-{number}")
        self.own = np.array([(number, number)], COUNTER.dtype)

    def step(self):
        self.own["value"] = (self.own["value"] * 2 + self.objects(COUNTER)["value"].sum()) % 1_000_003
        self.publish(COUNTER, self.own)


def added(values, steps):
    values = [value * 2 for value in values]
    for _ in range(steps):
        values = [(value + sum(values)) % 1_000_003 for value in values]
    return values


def test_each_lockstep_step_sees_exactly_the_step_before(federation):
    address = federation.open(lockstep=True, last_step=300, expect=["adder-1", "adder-2", "adder-3"])
    adders = [Adder(address, number) for number in (1, 2, 3)]
    outcome = federation.run(*adders)
    assert [adder.own["value"][0] for adder in adders] == added([1, 2, 3], 300)
    assert (outcome.steps, outcome.evicted, outcome.behind, outcome.faults) == (300, [], [], {})


@pytest.mark.parametrize("order", list(itertools.permutations(["rti", 1, 2])))
def test_any_start_order_works(federation, free_address, order):
    adders, running = {number: Adder(free_address, number) for number in (1, 2)}, []
    for who in order:
        if who == "rti":
            federation.open(free_address, lockstep=True, last_step=5, expect=["adder-1", "adder-2"])
        else:
            running.append(federation.start(adders[who]))
        time.sleep(0.05)  # only to make the order real
    for each in running:
        each.result(60)
    assert [adder.own["value"][0] for adder in adders.values()] == added([1, 2], 5)


@pytest.mark.parametrize("lockstep", [True, False])
def test_interactions_arrive_once_from_the_first_step_to_the_last(federation, lockstep):
    federation.open(lockstep=lockstep, last_step=4, expect=["sender", "listener"])
    heard = []
    federation.run(
        federation.federate(
            "sender", publishes=[PING], step=lambda self: self.publish(PING, np.array([(self.now,)], PING.dtype))
        ),
        federation.federate(
            "listener", subscribes=[PING], receive=lambda _, __, batch: heard.extend(batch.records["step"])
        ),
    )
    assert heard == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_late_joiner_gets_state_that_was_published_before_it_came(federation, lockstep):
    federation.open(lockstep=lockstep)
    under_way, seen = threading.Event(), []

    def publish_once(self):
        if self.now == 0:
            self.publish(COUNTER, np.array([(1, 42)], COUNTER.dtype))
        elif self.now == 2:
            under_way.set()

    def look(self):
        seen.append(self.objects(COUNTER)["value"].tolist())
        if seen[-1]:
            self.send(Stop())

    federation.start(federation.federate("early", publishes=[COUNTER], step=publish_once))
    assert under_way.wait(60)
    federation.run(federation.federate("late", subscribes=[COUNTER], step=look))
    assert seen[0 if lockstep else -1] == [42]


def test_unchanged_objects_are_not_sent_again_and_nothing_is_sent_unasked(federation):
    federation.open(lockstep=True, last_step=9, expect=["sender", "listener"])
    heard, wanted = [], set()

    def step(self):
        self.publish(COUNTER, np.array([(1, self.now // 5)], COUNTER.dtype))
        self.publish(PING, np.zeros(1, PING.dtype))
        wanted.add((self.has_subscribers(COUNTER), self.has_subscribers(PING)))

    listener = federation.federate("listener", subscribes=[COUNTER], receive=lambda _, __, b: heard.append(b.step))
    federation.run(federation.federate("sender", publishes=[COUNTER, PING], step=step), listener)
    assert (heard, wanted, listener.faults) == ([0, 5], {(True, False)}, {})


def test_objects_go_when_they_are_removed_or_their_owner_resigns(federation):
    federation.open(lockstep=True, last_step=5, expect=["owner", "watcher"])
    seen = []

    def own(self):
        states = np.zeros(2, ENTITIES.dtype)
        states["id"], states["flags"] = [1, 2], [0, REMOVED if self.now else 0]
        self.publish(ENTITIES, states if self.now < 2 else states[:1])
        if self.now == 3:
            self.resign()

    def watch(self):
        seen.append(self.objects(ENTITIES)["id"].tolist())

    outcome = federation.run(
        federation.federate("owner", publishes=[ENTITIES], step=own),
        federation.federate("watcher", subscribes=[ENTITIES], step=watch),
    )
    assert (seen, outcome.evicted) == ([[], [1, 2], [1], [1], [], []], [])


def test_real_time_keeps_to_the_clock_and_dead_reckons_between_updates(federation):
    federation.open(last_step=12, expect=["driver", "watcher"])
    updates, errors = [], []

    def drive(self):
        state = np.zeros(1, ENTITIES.dtype)
        state["time"], state["x"], state["speed"] = self.time, 10 * self.time, 10
        self.publish(ENTITIES, state)

    def watch(self):
        errors.extend(self.objects(ENTITIES)["x"] - 10 * max(self.time - 0.1, 0))

    watcher = federation.federate(
        "watcher", subscribes=[ENTITIES], step=watch, receive=lambda _, __, batch: updates.append(batch.step)
    )
    outcome = federation.run(federation.federate("driver", publishes=[ENTITIES], step=drive), watcher)
    assert set(updates) == {0}
    assert errors and np.abs(errors).max() < 1e-4
    assert outcome.stepping_seconds >= 1.2


@pytest.mark.parametrize("skips", [False, True])
def test_a_federate_that_falls_behind_catches_up_or_skips(federation, skips):
    federation.open(last_step=8)
    steps = []

    def step(self):
        steps.append(self.now)
        time.sleep(0.35 if len(steps) == 1 else 0)

    federation.run(federation.federate("slow", skips_late_steps=skips, step=step))
    assert (steps[1] >= 3 and steps[-1] == 8) if skips else steps == list(range(9))


def test_nobody_passes_a_synchronisation_point_until_all_have_reached_it(federation):
    federation.open(lockstep=True, last_step=0, expect=["quick", "slow"])
    events = []

    def prepare(self):
        time.sleep(0.3 if self.name == "slow" else 0)
        events.append("reached")
        self.wait_for("loaded")
        events.append("passed")

    federation.run(*(federation.federate(name, sync_points=["loaded"], prepare=prepare) for name in ("quick", "slow")))
    assert events == ["reached", "reached", "passed", "passed"]


@pytest.mark.parametrize("lockstep", [True, False])
def test_commands_apply_at_their_step_and_are_all_answered(federation, lockstep):
    address = federation.open(lockstep=lockstep, last_step=8, expect=["a", "b", "instructor"])
    obeyed, answers = [], {}

    def obey(self, command):
        if (self.name, command.entity) != ("b", 7):
            raise SafsimError("not mine")
        obeyed.append(self.now)
        return command.entity

    def give_orders(self):
        for command in (Remove(entity=7, step=6), Remove(entity=8), Create(), Remove(entity=7, step=99)):
            self.send(command)

    instructor = federation.federate(
        "instructor", address, prepare=give_orders, acknowledged=lambda _, ack: answers.update({ack.request: ack})
    )
    federation.run(*(federation.federate(name, obeys=[Remove], obey=obey) for name in "ab"), instructor)
    assert obeyed == [6]
    assert (answers[1].done, answers[1].step, answers[1].entity) == (True, 6, 7)
    assert [(answers[request].done, answers[request].reason) for request in (2, 3, 4)] == [
        (False, "not mine"),
        (False, "no federate obeys create"),
        (False, "the exercise ended first"),
    ]


@pytest.mark.parametrize("lockstep", [True, False])
def test_freeze_start_and_stop(federation, lockstep):
    address = federation.open(lockstep=lockstep, expect=["stepper"])
    steps, at_three = [], threading.Event()

    def step(self):
        steps.append(self.now)
        if self.now == 3:
            at_three.set()

    with Federate(address, "instructor") as instructor:
        assert instructor.ask(Freeze(step=3)).step == 3
        running = federation.start(federation.federate("stepper", step=step))
        assert at_three.wait(60)
        time.sleep(0.3)  # in which nothing may happen
        assert steps == [0, 1, 2, 3]
        assert instructor.ask(Stop(step=6)).step == 6
        assert instructor.ask(Start()).step == 4
    running.result(60)
    assert (steps, federation.outcome().steps) == (list(range(7)), 6)


def test_a_taken_name_and_a_class_with_other_fields_are_refused_with_the_cause(federation):
    federation.open()
    with federation.federate("first", publishes=[COUNTER]):
        with pytest.raises(SafsimError, match="named first has already joined"):
            federation.federate("first").run()
        with pytest.raises(SafsimError, match="first has declared the class counter with other fields: id:u8,value:i8"):
            federation.federate("second", subscribes=[ObjectClass("counter", [("id", "u4")])]).run()


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"step": lambda self: self.publish(PING, np.zeros(1, PING.dtype))}, "not in this federate's `publishes`"),
        ({"publishes": [PING], "step": lambda self: self.publish(PING, np.zeros(1))}, "its class's dtype"),
        ({"step": lambda self: self.objects(COUNTER)}, "not among the object classes"),
        ({"step": lambda self: self.ask(Stop())}, "use `send`"),
        ({"step": lambda self: self.reach("typo")}, "not in this federate's `sync_points`"),
        ({"publishes": [ObjectClass("entity_state", [("id", "u8")])]}, "the name entity_state is the protocol's"),
        ({"publishes": [ObjectClass("two words", [("id", "u8")])]}, "publishes.0"),
        ({"address": "localhost"}, "not an address"),
    ],
)
def test_a_mistake_in_a_federate_is_named(federation, members, cause):
    federation.open(lockstep=True)
    with pytest.raises(SafsimError, match=cause):
        federation.federate("mistaken", **members).run()
