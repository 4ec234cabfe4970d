import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safsim.entities.traffic import Controls, Fleet
from safsim.entities.traffic.operated.cab import Cab
from safsim.entities.traffic.operated.hands import STOPPING, Hands
from safsim.protocol.events import is_driven
from safsim.protocol.records import BRAKE_LIGHTS, ENTITY_STATE, OBSERVATION, REMOVED
from safsim.scenarios import Scenario

NOBODY = np.zeros(0, ENTITY_STATE)
BEND = {"roads": [{"points": [[0, 0], [60, 0], [400, 300]], "one_way": True, "corner_radius": 150}]}
STRAIGHT = {"roads": [{"points": [[0, 0], [900, 0]], "one_way": True}]}
MESSAGES_A_STEP = 6


class Drive:
    """A page that sends its controls 60 times a second."""

    def __init__(self, chart=STRAIGHT, vehicle="car", seat=0, route=(), **keys):
        self.scenario = Scenario.model_validate(
            {"map": chart, "operators": [{"vehicle": vehicle, "route": route}], **keys}
        )
        self.cab = Cab(self.scenario, seat, 7, "anna", vehicle)
        self.fleet = Fleet(self.scenario) if keys else None
        self._records, self.published = [], []

    def go(self, seconds, controls):
        """`controls` is None for silence, or else a function of the time."""
        for _ in range(round(seconds * 10)):
            for time in self.cab.time + np.arange(MESSAGES_A_STEP) * 0.1 / MESSAGES_A_STEP if controls else ():
                self.cab.hands.put(time, controls(time))
            self.shown = self.cab.pose(self.cab.time + 0.1)[0]
            self.step()
        return self

    def step(self):
        own = self.cab.states.copy()
        self.cab.step(self.fleet.states if self.fleet else NOBODY)
        if self.fleet:
            self.fleet.step(own)
        self._records.append(self.cab.observations.tobytes())
        self.published += self.cab.states[["id", "flags"]].tolist()

    @property
    def log(self):
        return np.frombuffer(b"".join(self._records), OBSERVATION)


def holding(*controls):
    return lambda _: Controls(*controls)


@pytest.mark.parametrize("vehicle", ["car", "tracked"])
def test_what_is_shown_at_the_end_of_a_step_is_what_is_recorded(vehicle):
    random = np.random.default_rng(1)
    drive = Drive(vehicle=vehicle).go(3, holding(1.0))
    for _ in range(100):
        drive.go(0.1, lambda _: Controls(random.random(), 0.3 * random.random(), random.uniform(-0.3, 0.3)))
        (state,) = drive.cab.states
        for name in ("x", "y", "heading", "speed"):
            assert drive.shown[name] == pytest.approx(state[name], abs=1e-3), name
    assert drive.log["speed"][30:].min() > 1


def test_the_vehicle_answers_its_controls_within_a_step():
    cab = Drive().go(3, holding(1.0)).cab
    cab.hands.put(cab.time + 0.02, Controls(brake=1.0, steering=0.02))
    (before,), (after,), (later,) = (cab.pose(cab.time + seconds) for seconds in (0.019, 0.02, 0.05))
    assert (before["acceleration"], after["acceleration"]) == pytest.approx((4, -9), abs=0.01)
    assert (before["yaw_rate"], after["lights"]) == (0, BRAKE_LIGHTS) and after["yaw_rate"] > 0
    assert later["speed"] == pytest.approx(12 + 4 * 0.02 - 9.3 * 0.03, abs=0.01)


@given(st.lists(st.tuples(st.floats(0, 0.09), st.floats(0.1, 1)), min_size=1, max_size=8))
def test_a_step_gets_the_mean_of_the_controls_over_it(changes):
    hands, changes = Hands(), [(0.0, 0.5), *sorted(changes)]
    for time, throttle in changes:
        hands.put(time, Controls(throttle))
    seconds = np.diff([time for time, _ in changes], append=0.1)
    controls, attended = hands.over(0.0, 0.1)
    assert attended and controls.throttle == pytest.approx(seconds @ [throttle for _, throttle in changes] / 0.1)


def test_nobody_is_driving_until_a_pedal_is_pressed():
    drive = Drive().go(1, holding(0.0, 0.0, 1.0)).go(1, holding(0.5)).go(1, holding())
    assert is_driven(drive.log).tolist() == [False] * 10 + [True] * 20


def test_silence_stops_the_vehicle_in_its_lane_and_is_not_the_persons_driving():
    drive = Drive(BEND).go(3.5, holding(1.0)).go(8, None).go(1, holding()).go(1, holding(0.3))
    log = drive.log
    assert is_driven(log).tolist() == [True] * 35 + [False] * 90 + [True] * 10, "from the last word, not the timeout"
    assert np.array_equal(log["sequence"], np.arange(135))
    assert log["speed"][120] == 0 and log["heading"][120] > 0.2 and drive.cab.counters.off_road == 0


def test_a_short_silence_is_still_the_persons_driving():
    log = Drive().go(1, holding(0.5)).go(0.3, None).go(1, holding(0.5)).log
    assert is_driven(log).all() and len(log) == 23


def test_controls_can_change_while_the_clock_stands():
    hands = Hands()
    for controls in [Controls(1.0)] * 10_000 + [Controls(0.25)]:
        hands.put(5.0, controls)
    assert hands.over(5.0, 5.1) == (Controls(0.25), True)
    assert hands.over(4.9, 5.0) == (STOPPING, False)


def test_a_driver_who_is_lost_can_be_put_back_on_the_road():
    drive = Drive().go(5, holding(0.5, 0.0, 0.1))
    assert drive.cab.off_road
    drive.cab.return_to_road()
    log = drive.go(0.3, holding(0.5)).log
    assert not drive.cab.off_road and (log["y"][-1], log["heading"][-1]) == (0, 0)
    assert is_driven(log)[-4:].tolist() == [True, False, True, True]


def test_only_the_end_of_the_route_is_arriving():
    arrived, roamed = (Drive(route=route).go(25, holding(1.0)).cab for route in ([[0, 0], [200, 0]], []))
    assert (arrived.finished, arrived.arrived, roamed.finished, roamed.arrived) == (True, True, True, False)
    assert arrived.pose(arrived.time)["speed"] == 0
    arrived.start_again()
    for _ in range(5):
        arrived.step(NOBODY)
    assert arrived.present and arrived.states["x"] < 5


@pytest.mark.parametrize("seed", range(4))
def test_a_guest_joins_late_where_there_is_room(seed):
    drive = Drive({"grid": {"size": [2, 2]}}, seat=None, seed=seed, populations=[{"count": 60}])
    for _ in range(300):
        drive.fleet.step(NOBODY)
    drive.cab.skip_to(300)
    drive.go(10, holding(0.0, 1.0))
    assert drive.cab.present and drive.cab.states["time"] == pytest.approx(40)
    assert drive.cab.counters.collisions + drive.fleet.counters.collisions == 0


def test_a_borrowed_vehicle_drives_as_its_own_kind_and_the_persons_own_comes_back():
    drive = Drive(vehicle_types={"slow": {"acceleration": 1.0, "length": 9.0}}).go(2, holding(1.0))
    cab, (left,) = drive.cab, drive.cab.states.copy()
    lent = cab.states.copy()
    lent[["id", "x", "along", "speed", "length", "acceleration"]] = 55, 300.0, 300.0, 10.0, 9.0, 0.0
    cab.borrow(lent[0])
    drive.published.clear()
    drive.go(2.1, holding(1.0))
    assert [entity for entity, flags in drive.published if entity == 7 or flags & REMOVED] == [7], "it leaves, once"
    (returned,) = cab.give_back()
    assert returned["id"] == 55 and returned["speed"] == pytest.approx(10 - 0.39 + 2, abs=0.01)
    drive.go(0.5, holding(1.0))
    assert cab.states[["id", "x", "speed", "length"]].tolist() == [(7, pytest.approx(left["x"]), 0, 4.5)]
    log = drive.go(1, holding(1.0)).log
    assert set(log["id"]) == {7} and np.array_equal(log["sequence"], np.arange(len(log)))
    driven = is_driven(log)
    assert np.abs(np.diff(log["x"]))[driven[:-1] & driven[1:]].max() < 2, "no jump counts as driving"
