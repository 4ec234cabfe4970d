"""A person's vehicle, in real time.

A step is made when its 0.1 s have passed, from the mean of the controls over them. Until then `pose` makes the same
step on a copy, with the controls so far. So the vehicle answers at once, and what was shown is what gets recorded.
"""

import math
from typing import NamedTuple

import numpy as np

from ....protocol.dead_reckoning import extrapolate
from ....protocol.observation import COLUMNS, STEP_S
from ....protocol.records import CONTROLS, NONE, OBSERVATION, OFF_ROAD, REMOVED
from ....scenarios.routes import LEAVE, ROAM, Start
from ....scenarios.scenario import Scenario, VehicleType, dis_type_code
from ...agent import ACCELERATION, ACTION_ROWS, YAW_RATE
from ..moving.acting import act
from ..moving.placing import place
from ..roster import Roster, entry_at
from ..vehicles import NO_OBSERVATIONS
from ..world.arrays import OPERATED, STEERED, TALLY, World
from .hands import STOPPING, Grip, Hands
from .seat import OperatedVehicle, respond

LONGEST_FORESIGHT_S = 1.0  # past the last step, should the next be late
LISTENING_STEPS = 5  # before it enters, in which to hear of the vehicles around that place
SPOTS_A_STEP = 20  # that a guest tries for room
ROLLING_OUT_M_S2 = 4.0  # how a vehicle that has left the exercise is shown coming to rest


class Guidance(NamedTuple):
    links: list[int]  # that it is on, and those that it is expected to take
    along: float  # m along them that it has come
    turn_at: float  # m along them to the middle of the next turn, however far; infinite if there is none
    turn_angle: float  # rad, left positive
    seconds_left: float  # to the end of its route at the speed limits; NaN until that is the next goal


class _Moment(NamedTuple):
    """The vehicle as the last step left it. Nothing changes this, so any thread may read it."""

    world: World
    kind: VehicleType


class Cab(OperatedVehicle):
    """It starts in the scenario's `seat` or, with None, wherever there is room."""

    def __init__(self, scenario: Scenario, seat: int | None, entity: int, driver: str, vehicle: str) -> None:
        self._roster = Roster(scenario)
        super().__init__(scenario, self._roster, vehicle, driver, lockstep=False)
        self.entity = entity  # observations carry this, whichever vehicle the person has
        self.hands = Hands()
        self.borrowed: int | None = None  # the entity that it drives in place of its own
        self._home = None if seat is None else self._roster.operators[seat]
        self._own_vehicle = self.kind, self._fresh.copy(), self._own.copy()
        self._start: Start | None = self._home
        self._doubtful: list[np.ndarray] = []  # observations since the hands were last heard of
        self._farewell = self._own[:0].copy()
        self._sequence = 0
        self._jumped = False
        self._enters_from = LISTENING_STEPS
        self._enter()
        self._load_kernels()
        self._moment = self._this_moment()

    @property
    def present(self) -> bool:
        return not self._own["flags"][0] & REMOVED

    @property
    def arrived(self) -> bool:
        return self.finished and self._world.vehicles["goal"][0] == LEAVE

    @property
    def off_road(self) -> bool:
        return self.present and bool(self._own["flags"][0] & OFF_ROAD)

    @property
    def states(self) -> np.ndarray:
        current = self._own[self._own["time"] == self.time]
        return np.concatenate([self._farewell, current]) if len(self._farewell) else current

    @property
    def kind_name(self) -> str:
        return list(self._types)[self._fresh["kind"][0]]

    @property
    def others(self) -> np.ndarray:
        """Everybody else, as the next observation will have them."""
        return self._world.states[1 : self._count]

    @property
    def seen(self) -> dict[str, float]:
        """What the next observation will hold."""
        return dict(zip(COLUMNS, self._observed[:, 0].tolist(), strict=True))

    def step(self, others: np.ndarray) -> None:
        """Makes the step that has just passed, given everybody else's states at its start."""
        self._farewell = self._farewell[self._farewell["time"] > self.time]
        grip = Grip(STOPPING, False) if self._jumped else self.hands.over(self.time, self.time + STEP_S)
        if self.present:
            _hand_steering(self._world, grip)
            self._doubtful.append(self._move(grip.controls))
            self._jumped = False
        self.observations = self._settled(grip.attended)
        self.steps += 1
        if self.finished and self.borrowed is not None:
            self._farewell = self._own.copy()
            self.give_back()
        others = extrapolate(others, self.time)
        if not self.present and not self.finished and self.steps >= self._enters_from:
            self._look(others)
            self._enter()
        self._look(others)
        if self.present or self.finished:
            self._moment = self._this_moment()

    def pose(self, time: float) -> np.ndarray:
        """Its state at a time since the last step, with the rates that the controls then give. For any thread."""
        moment = self._moment
        state = moment.world.states.copy()
        start = float(state["time"][0])
        if state["flags"][0] & REMOVED:
            state["acceleration"], state["yaw_rate"] = -ROLLING_OUT_M_S2, 0.0
            return extrapolate(state, time)
        time = min(max(time, start + 1e-6), start + LONGEST_FORESIGHT_S)
        so_far, now = _foresee(moment, self.hands.over(start, time)), _foresee(moment, self.hands.at(time))
        state["acceleration"], state["yaw_rate"] = so_far["acceleration"], so_far["yaw_rate"]
        state = extrapolate(state, time)
        for name in ("acceleration", "yaw_rate", "lights"):
            state[name] = now[name]
        return state

    def guidance(self) -> Guidance:
        world, vehicle = self._world, self._world.vehicles[0]
        link, goal, along = world.links[vehicle["path"][0]], vehicle["goal"], vehicle["along"]
        seconds_left = math.nan
        if vehicle["leave_at"] < np.inf:
            seconds_left = (vehicle["leave_at"] - along) / link["speed_limit"]
        elif goal >= 0 and world.goals[goal]["first_next"] == LEAVE:
            approaches = world.approaches[goal]
            arrival_s = (approaches["arrival"].min() - along) / link["speed_limit"]
            seconds_left = approaches[link["lane"]]["cost"] + arrival_s
        links = vehicle["path"][vehicle["path"] != NONE].tolist()
        return Guidance(links, *map(float, (along, vehicle["turn_at"], vehicle["turn_angle"], seconds_left)))

    def skip_to(self, step: int) -> None:
        """For one that joins late, or was away. It stands where it was."""
        self.steps = step
        if self.present:
            self._own["time"], self._own["speed"] = self.time, 0.0
        self._let_go()

    def return_to_road(self) -> None:
        """At rest, on the nearest place of its lane."""
        if self.present:
            vehicle = self._world.vehicles[0]
            vehicle["offset"] = vehicle["heading_error"] = self._own["speed"][0] = 0.0
            self._own["flags"] &= ~np.uint8(OFF_ROAD)
            self._let_go()

    def start_again(self) -> None:
        """Once it has finished."""
        if self.finished:
            self.finished, self._start = False, self._home
            self._let_go()

    def borrow(self, state: np.void) -> None:
        """Drive on in another vehicle. Its own leaves the exercise until `give_back`."""
        if self.present:
            self._farewell = self._own.copy()
            self._farewell["flags"] |= REMOVED
            self._farewell["time"] = (self.steps + 1) * STEP_S
            self._start = self._place_of(self._own[0], int(self._world.vehicles["goal"][0]))
        self.borrowed, self.finished = int(state["id"]), False
        types = list(self._types.values())
        self.kind = min(
            types,
            key=lambda kind: (dis_type_code(kind.dis_type) != state["entity_type"], abs(kind.length - state["length"])),
        )
        self._fresh["kind"] = types.index(self.kind)
        self._world.vehicles[0] = self._fresh[0]
        place(self._world, entry_at(self._place_of(state, ROAM), self.borrowed), 0)  # at step 0 there is always room
        link, along = self._own[["link", "along"]][0].tolist()
        self._own[:] = extrapolate(np.array([state]), self.time)
        self._own["link"], self._own["along"], self._own["leaving"], self._own["claim"] = link, along, NONE, NONE
        self._let_go()
        self._look(self.others.copy())
        self._moment = self._this_moment()

    def give_back(self) -> np.ndarray:
        """The borrowed vehicle's state. Its own vehicle returns where it left, once there is room."""
        state = self._own.copy()
        self.kind, self._fresh[:], self._own[:] = self._own_vehicle
        self.borrowed, self.finished = None, False
        self._let_go()
        return state

    def _place_of(self, state: np.void, goal: int) -> Start:
        return Start(int(self.network.links["lane"][state["link"]]), float(state["along"]), goal)

    def _enter(self) -> None:
        """At step 0 nothing is known yet of the others, so only a place that the scenario keeps clear will do."""
        tries = range(self.steps * SPOTS_A_STEP, (self.steps + 1) * SPOTS_A_STEP) if self.steps else ()
        for start in [self._start] if self._start else (self._roster.spot(self.entity << 32 | each) for each in tries):
            if len(self._place(entry_at(start, self.entity))):
                self._start = self._home
                return

    def _let_go(self) -> None:
        """The vehicle has jumped, which is nobody's driving."""
        self._jumped, self._enters_from = True, self.steps + LISTENING_STEPS
        self.hands.put(self.hands.heard_at, None)

    def _settled(self, attended: bool) -> np.ndarray:
        """The observations of which it is now known whether they were the person's driving."""
        if not self._doubtful or (attended and self.hands.heard_at < self.time and self.present):
            return NO_OBSERVATIONS
        records, self._doubtful = np.concatenate(self._doubtful, dtype=OBSERVATION), []
        records["id"], records["sequence"] = self.entity, self._sequence + np.arange(len(records))
        self._sequence += len(records)
        for name in () if attended else CONTROLS:
            records[name] = np.nan
        return records

    def _this_moment(self) -> _Moment:
        vehicles = self._world.vehicles.copy()
        vehicles["mode"] &= ~OPERATED  # a claim reads the other vehicles, which the next step is free to move
        return _Moment(self._world._replace(states=self._own.copy(), vehicles=vehicles), self.kind)


def _hand_steering(world: World, grip: Grip) -> None:
    """With nobody at the wheel it keeps to its lane while it stops."""
    vehicle = world.vehicles[0]
    vehicle["mode"] = vehicle["mode"] & ~STEERED | STEERED * grip.attended


def _foresee(moment: _Moment, grip: Grip) -> np.void:
    """The state after one step."""
    world = moment.world._replace(states=moment.world.states.copy(), vehicles=moment.world.vehicles.copy())
    actions = np.zeros((ACTION_ROWS, 1), np.float32)
    actions[ACCELERATION], actions[YAW_RATE] = respond(moment.kind, float(world.states["speed"][0]), grip.controls)
    _hand_steering(world, grip)
    act(world, actions, np.zeros(2, TALLY), 0, 1, 0, 0)
    return world.states[0]
