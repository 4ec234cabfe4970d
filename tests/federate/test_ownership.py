"""Regions, transfers, adoption and reset, with real SAFs."""

import collections
import signal
import threading

import numpy as np
import pytest
from safsim.entities import doctrine_agent
from safsim.entities.traffic import Exercise
from safsim.federate import ENTITIES, Federate
from safsim.federate.hooks import NotOwned
from safsim.federate.launcher import run_exercise
from safsim.federate.roles.saf import Saf
from safsim.protocol import messages
from safsim.protocol.classes import Handover
from safsim.protocol.errors import SafsimError
from safsim.protocol.records import REMOVED, state_digest
from safsim.scenarios import load_scenario
from waiting import until

SAF = """
    import sys
    from safsim.federate.roles.saf import Saf

    part, parts = map(int, sys.argv[2:])
    Saf(sys.argv[1], f"saf-{part + 1}", part, parts).run()
"""
VEHICLES = 120
posix_only = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX")
both_times = pytest.mark.parametrize("lockstep", [True, False])


class Witness(Federate):
    """Keeps who published each entity in each step, and what it saw."""

    subscribes = (ENTITIES,)
    exact_states = True

    def __init__(self, address):
        super().__init__(address, "witness")
        self._changed = threading.Condition()
        self.restarted()

    def restarted(self):
        self.published = collections.defaultdict(dict)  # states, by step and sender
        self.seen = np.zeros(0, ENTITIES.dtype)

    def receive(self, record_class, batch):
        with self._changed:
            self.published[batch.step][batch.sender] = batch.records.copy()

    def step(self):
        with self._changed:
            self.seen = self.objects(ENTITIES).copy()
            self._changed.notify_all()

    def owners(self):
        """How many entities each sender had in a recent step."""
        return {sender: len(states) for sender, states in self.published[self.now - 3].items() if len(states)}

    def until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, 400), self.owners()

    def steps_pass(self, count):
        end = self.now + count
        self.until(lambda: self.now >= end)

    def track(self, entity):
        """The step, sender and state of each time that it was published."""
        with self._changed:
            batches = [(step, *each) for step in sorted(self.published) for each in self.published[step].items()]
        return [(step, sender, row) for step, sender, states in batches for row in states[states["id"] == entity]]

    def assert_one_owner_each(self):
        for step, batches in self.published.items():
            ids = np.concatenate([np.zeros(0, np.uint64), *(states["id"] for states in batches.values())])
            assert len(ids) == len(set(ids)), step


@pytest.fixture
def exercise(federation):
    def start(safs, lockstep, scenario=None, also=(), mortal=False, **settings):
        """A mortal first SAF has a process of its own, which is given with the witness."""
        scenario = scenario or load_scenario("city", vehicles=VEHICLES)
        names = [f"saf-{part + 1}" for part in range(safs)]
        expect = [*names, "witness", *also]
        address = federation.open(lockstep=lockstep, scenario=scenario.to_json(), expect=expect, **settings)
        witness = Witness(address)
        federation.start(witness)
        for part in range(mortal, safs):
            federation.start(Saf(address, names[part], part, safs))
        return witness, federation.spawn(SAF, address, 0, safs) if mortal else None

    return start


def ask(federation, command):
    with Federate(federation.address, "instructor") as instructor:
        return instructor.ask(command)


def finish(federation):
    federation.rti.stop()
    return federation.outcome()


def test_safs_that_hear_only_their_surroundings_give_the_result_of_one_that_hears_all():
    city = load_scenario("city", vehicles=6000, duration=20, seed=3)
    alone = Exercise(city)
    while not alone.finished:
        alone.step()
    assert 3 * alone.fleets[0].hearing_m < np.ptp(alone.states["x"])
    summary = run_exercise(city, lockstep=True, federates=4)
    assert (summary.state_digest, summary.counters) == (state_digest(alone.states), alone.counters.summary())


@both_times
def test_a_federate_is_sent_only_what_is_near_the_place_that_it_watches(federation, lockstep):
    federation.open(lockstep=lockstep, last_step=16, expect=["line", "near"])
    sent, seen = set(), {}

    def publish(self):
        states = np.zeros(100, ENTITIES.dtype)
        states["id"], states["time"], states["x"] = np.arange(100), self.time, 100 * np.arange(100) + 50
        states["x"][0] = 5100 if self.now < 3 else 50  # this one leaves the area
        self.publish(ENTITIES, states)

    def step(self):
        seen[self.now] = set(self.objects(ENTITIES)["id"].tolist())
        self.watch(5100 if self.now < 8 else 9100, 0, 100)

    near = federation.federate(
        "near",
        subscribes=[ENTITIES],
        prepare=lambda self: self.watch(5100, 0, 100),
        receive=lambda self, _, batch: sent.update(batch.records["id"].tolist()),
        step=step,
    )
    federation.run(federation.federate("line", publishes=[ENTITIES], step=publish), near)
    assert (seen[2], seen[7]) == ({0, 50, 51}, {50, 51})
    assert seen[16] == {90, 91}
    assert sent == {0, 50, 51, 90, 91}


@both_times
def test_vehicles_cross_borders_with_one_owner_in_every_step(federation, exercise, lockstep):
    witness, _ = exercise(2, lockstep)
    witness.until(lambda: witness.now > (600 if lockstep else 100))
    finish(federation)
    witness.assert_one_owner_each()
    first, last = witness.published[0], witness.published[witness.now - 5]
    assert np.isin(first["saf-1"]["id"], last["saf-2"]["id"]).any()
    assert (
        last["saf-1"]["x"].max() < last["saf-2"]["x"].min() + 30
        or last["saf-1"]["y"].max() < last["saf-2"]["y"].min() + 30
    )


@both_times
def test_a_killed_safs_vehicles_are_adopted_where_they_were(federation, exercise, lockstep):
    (witness, first), victim = exercise(3, lockstep, mortal=True), "saf-1"
    agent = doctrine_agent(limit_factor=0.5).to_json()
    witness.until(lambda: witness.now > 5)
    created = ask(federation, messages.Create(agent=agent, near=(0.0, 100.0))).entity
    witness.until(lambda: created in witness.seen["id"])
    witness.steps_pass(25)
    assert victim in [sender for _, sender, _ in witness.track(created)]
    first.kill()
    witness.until(lambda: victim not in witness.owners() and sum(witness.owners().values()) == VEHICLES + 1)
    witness.steps_pass(30)
    assert ask(federation, messages.Describe(entity=created)).text == agent
    assert finish(federation).evicted == [victim]
    witness.assert_one_owner_each()
    last_step = max(step for step, batches in witness.published.items() if victim in batches)
    moved = 0
    for before in witness.published[last_step][victim]:
        after = [state for step, _, state in witness.track(before["id"]) if step > last_step]
        assert np.hypot(after[0]["x"] - before["x"], after[0]["y"] - before["y"]) < 5
        moved += np.hypot(after[-1]["x"] - before["x"], after[-1]["y"] - before["y"]) > 5
    assert moved > 10


@posix_only
@both_times
@pytest.mark.parametrize("count", [1, 2])
def test_a_saf_that_wakes_owns_nothing_until_it_is_given_a_region(federation, exercise, lockstep, count):
    witness, first = exercise(count, lockstep, mortal=True, silence_s=1.5)
    witness.until(lambda: witness.now > 20)
    first.send_signal(signal.SIGSTOP)
    witness.until(lambda: "saf-1" not in [member.name for member in witness.members])
    witness.until(lambda: sum(witness.owners().values()) == VEHICLES * (count - 1))
    first.send_signal(signal.SIGCONT)
    witness.until(lambda: len(witness.owners()) == count and sum(witness.owners().values()) == VEHICLES)
    assert finish(federation).evicted == ["saf-1"]
    witness.assert_one_owner_each()
    for entity in witness.seen["id"][::5]:
        x, y = np.array([(state["x"], state["y"]) for _, _, state in witness.track(entity)]).T
        assert np.hypot(np.diff(x), np.diff(y)).max() < 10


@posix_only
def test_two_safs_that_are_lost_together_lose_no_vehicle(federation):
    vehicles = 5000  # so many that a SAF hears only some of another's
    scenario = load_scenario("city", vehicles=vehicles).to_json()
    address = federation.open(scenario=scenario, expect=["saf-1", "saf-2", "saf-3"], silence_s=2.0)
    doomed = [federation.spawn(SAF, address, part, 3) for part in (1, 2)]
    survivor = Saf(address, "saf-1", 0, 3)
    federation.start(survivor)

    def health():
        return ask(federation, messages.Status()).health

    until(lambda: health().step > 10, 400)
    doomed[0].send_signal(signal.SIGSTOP)
    doomed[1].kill()
    until(lambda: len(health().evicted) == 2)
    step = survivor.now
    until(lambda: survivor.now > step + 10)
    finish(federation)
    assert len(set(survivor.vehicles.states["id"])) == len(survivor.vehicles.states) == vehicles


def test_an_adopted_convoy_keeps_its_order_route_and_orders(federation, exercise, tmp_path):
    (tmp_path / "a.toml").write_text("""
        map.grid = {}
        convoys = [{ name = "alpha", count = 4, vehicle = "car", speed = 8, route = [[20, 0], [500, 300]] }]
    """)
    witness, first = exercise(2, True, load_scenario(tmp_path / "a.toml"), also=["instructor"], mortal=True)
    federation.rti.schedule(
        messages.Order(convoy="alpha", order="reroute", route=((150, 500),), step=150), lambda _: None
    )

    def step(self):
        if self.now == 260:
            first.kill()

    federation.start(federation.federate("instructor", step=step))
    witness.until(lambda: witness.now > 300 and not len(witness.seen))
    finish(federation)
    ends = [witness.track(1000 + member)[-1] for member in range(4)]
    assert [step for step, _, _ in ends] == sorted(step for step, _, _ in ends)
    for _, sender, state in ends:
        assert sender == "saf-2" and state["flags"] & REMOVED
        assert np.hypot(state["x"] - 150, state["y"] - 500) < 5
    assert max(state["speed"] for _, _, state in witness.track(1000)) < 8.01


class Borrower(Federate):
    """Takes a vehicle over, and rolls it straight on at 1 m/s."""

    publishes = (ENTITIES,)
    obeys = (messages.Transfer,)
    held = None

    def adopt(self, handover):
        if self.held:
            raise SafsimError("its hands are full")
        self.held = handover

    def step(self):
        if self.held:
            state = self.held.states
            state["x"] += 0.1 * np.cos(state["heading"])
            state["y"] += 0.1 * np.sin(state["heading"])
            state["time"], state["speed"] = self.time, 1.0
        self.publish(ENTITIES, self.held.states if self.held else np.zeros(0, ENTITIES.dtype))

    def release(self, entity):
        if not self.held or entity not in self.held.states["id"]:
            raise NotOwned(f"{self.name} has no {entity}")
        held, self.held = self.held, None
        return Handover(held.states.copy(), held.luggage)


@both_times
@pytest.mark.parametrize("given_back", [True, False])
def test_a_vehicle_is_taken_over_and_comes_back_even_if_its_holder_leaves(federation, exercise, lockstep, given_back):
    witness, _ = exercise(2, lockstep, also=["borrower"])
    borrower = Borrower(federation.address, "borrower")
    federation.start(borrower)
    witness.until(lambda: witness.now > 3)
    entity, other = witness.seen["id"][:2].tolist()
    assert "can take" in ask(federation, messages.Transfer(entity=entity, to="witness")).reason
    assert "no SAF drives" in ask(federation, messages.Transfer(entity=5, to="borrower")).reason
    assert ask(federation, messages.Transfer(entity=entity, to="borrower")).entity == entity
    assert ask(federation, messages.Transfer(entity=other, to="borrower")).reason == "its hands are full"
    witness.steps_pass(10)
    if given_back:
        assert ask(federation, messages.Transfer(entity=entity)).done
    else:
        borrower.resign()
    witness.until(lambda: "borrower" not in witness.owners() and sum(witness.owners().values()) == VEHICLES)
    finish(federation)
    witness.assert_one_owner_each()
    track = witness.track(entity)
    senders = [sender for _, sender, _ in track]
    assert senders[0].startswith("saf") and senders.count("borrower") >= 10 and senders[-1].startswith("saf")
    x, y = np.array([(state["x"], state["y"]) for _, _, state in track]).T
    assert np.hypot(np.diff(x), np.diff(y)).max() < 3


def test_an_heir_that_is_behind_publishes_no_step_that_the_leaver_did(federation, exercise, monkeypatch):
    may_step, step = threading.Event(), Saf.step
    may_step.set()
    monkeypatch.setattr(Saf, "step", lambda saf: may_step.wait() and step(saf))
    witness, _ = exercise(1, False, also=["borrower"])
    borrower = Borrower(federation.address, "borrower")
    federation.start(borrower)
    witness.until(lambda: len(witness.seen))
    assert ask(federation, messages.Transfer(entity=int(witness.seen["id"][0]), to="borrower")).done
    may_step.clear()
    witness.steps_pass(5)
    borrower.resign()
    until(lambda: "borrower" not in [member.name for member in witness.members])
    may_step.set()
    witness.until(lambda: witness.owners() == {"saf-1": VEHICLES})
    finish(federation)
    witness.assert_one_owner_each()


def test_a_vehicle_follows_a_route_across_regions_and_then_roams(federation, exercise):
    witness, _ = exercise(2, True, load_scenario("city", vehicles=10), also=["instructor"])
    places, answers = ((500.0, 375.0), (75.0, 0.0)), []

    def step(self):
        if self.now == 5:
            self.send(messages.Route(entity=1_000_000, route=places))
            self.send(messages.Route(entity=1_000_000, route=((9000.0, 0.0),)))

    federation.start(
        federation.federate("instructor", step=step, acknowledged=lambda self, answer: answers.append(answer))
    )
    witness.until(lambda: witness.now > 3000)
    finish(federation)
    assert sorted((answer.done, "from any road" in answer.reason) for answer in answers) == [
        (False, True),
        (True, False),
    ]
    x, y = np.array([(state["x"], state["y"]) for _, _, state in witness.track(1_000_000)]).T
    passes = [np.flatnonzero(np.hypot(x - east, y - north) < 8) for east, north in places]
    assert passes[0][0] < passes[1][-1] < len(x) - 100


@both_times
def test_a_reset_begins_the_same_exercise_again(federation, exercise, lockstep):
    witness, _ = exercise(2, lockstep)
    witness.until(lambda: witness.now > 12)
    before, exercise_id = witness.published, witness.exercise
    with Federate(federation.address, "instructor") as instructor:
        assert instructor.ask(messages.Reset()).done
        witness.until(lambda: witness.run_number == 2 and witness.now > 12)
        health = instructor.ask(messages.Status()).health
    assert health.run == 2 and witness.exercise != exercise_id
    assert finish(federation).evicted == []
    for step in (0, 10) if lockstep else (0,):
        assert {name: states.tobytes() for name, states in witness.published[step].items()} == {
            name: states.tobytes() for name, states in before[step].items()
        }


def test_after_a_reset_the_safs_that_are_left_start_every_vehicle(federation, exercise):
    witness, first = exercise(2, True, mortal=True)
    witness.until(lambda: witness.now > 5)
    first.kill()
    witness.until(lambda: witness.owners() == {"saf-2": VEHICLES})
    assert ask(federation, messages.Reset()).done
    witness.until(lambda: witness.run_number == 2 and witness.now > 5)
    assert ask(federation, messages.Status()).health.evicted == ("saf-1",)
    finish(federation)
    assert len(witness.published[0]["saf-2"]) == VEHICLES


def test_a_frozen_exercise_answers_queries_and_shows_a_newcomer_everything(federation, exercise):
    witness, _ = exercise(1, False)
    witness.until(lambda: witness.now > 8)
    frozen_at, entity = ask(federation, messages.Freeze()).step, int(witness.seen["id"][0])
    witness.until(lambda: witness.now == frozen_at)
    assert "doctrine" in ask(federation, messages.Describe(entity=entity)).text

    def idle(self):
        if self.frozen and len(self.objects(ENTITIES)) == VEHICLES:
            self.resign()

    federation.start(federation.federate("newcomer", subscribes=[ENTITIES], idle=idle)).result(60)
    health = ask(federation, messages.Status()).health
    assert [each.entities for each in health.federates if each.name == "saf-1"] == [VEHICLES]
    assert (health.frozen, health.step, health.began) == (True, frozen_at, True)
