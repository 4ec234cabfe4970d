"""What a fleet and an operator's seat have in common: own vehicles in a world shared with everybody else's."""

import math
from collections.abc import Sequence

import numpy as np

from ...protocol.areas import Area
from ...protocol.counters import Counters
from ...protocol.dead_reckoning import POSITION_THRESHOLD_M, velocities
from ...protocol.observation import COLUMNS, LIGHT_STATES, SIGHT_M, STEP_S
from ...protocol.records import (
    COLLISION,
    CONTROLS,
    ENTITY_STATE,
    FORCES,
    NONE,
    OBSERVATION,
    REMOVED,
    SIGNAL_STATE,
    SIMULATED_HERE,
)
from ...protocol.tables import pick, whole
from ...scenarios.maps.graph import Network
from ...scenarios.routes import Routes
from ...scenarios.scenario import Scenario, VehicleType, dis_type_code
from ..agent import ACTION_ROWS
from .moving.placing import place
from .moving.right_of_way import claiming_reach_m
from .perceiving.collisions import OCCUPANT, find_contacts
from .perceiving.survey import survey
from .world.arrays import KIND, LIGHT, NODE, SPARE_NODES, TALLY, VEHICLE, World
from .world.atlas import build_atlas

REAL_TIME_SETTLE_STEPS = 4  # a rival claim may take 0.3 s to arrive
LEAST_HEARING_M = 550.0  # a convoy waits for a follower from 500 m
SPEEDING = 1.5  # times the highest limit: the fastest that anyone is taken to drive

NO_COLLISIONS = np.zeros(0, COLLISION)
NO_OBSERVATIONS = np.zeros(0, OBSERVATION)


class Vehicles:
    """Each own vehicle has a slot, which it keeps while it waits to enter and after it has left."""

    def __init__(self, scenario: Scenario, network: Network, routes: Routes, lockstep: bool, threads: int = 1) -> None:
        self.network = network
        self.steps = 0
        self.collisions = NO_COLLISIONS  # those that began in the last step
        self.observations = NO_OBSERVATIONS  # of the last step
        self._types = scenario.types_in_use
        self._count = 0  # of states in use: the slots, then the others
        self._contacts: set[tuple[int, int]] = set()
        self._pairs = np.zeros((64, 2), np.int64)
        self._tallies = np.zeros((threads, 2), TALLY)  # the second keeps threads off each other's cache lines
        self._observed = np.zeros((len(COLUMNS), 0), np.float32)
        self._actions = np.zeros((ACTION_ROWS, 0), np.float32)
        self._sequences = np.zeros(0, np.uint64)
        self._fresh = np.zeros(0, VEHICLE)  # each slot's private row as a new vehicle has it
        lights = np.zeros(len(network.signals), LIGHT)
        lights["state"] = lights["fired"] = NONE
        self._world = World(
            *network,
            goals=routes.goals,
            approaches=routes.approaches,
            atlas=build_atlas(network),
            kinds=np.array([_kind(kind) for kind in self._types.values()], KIND),
            lights=lights,
            vehicles=np.zeros(0, VEHICLE),
            states=np.zeros(0, ENTITY_STATE),
            nodes=np.zeros(0, NODE),
            rearmost=np.full(len(network.lanes), NONE, np.int32),
            seed=scenario.seed,
            settle_steps=1 if lockstep else REAL_TIME_SETTLE_STEPS,
            remote_margin=0.0 if lockstep else POSITION_THRESHOLD_M,
        )
        self._make_room(1)
        self._extent = _extent(network)
        self.hearing_m = _hearing_m(network, self._extent)  # nothing further from its vehicles can affect them

    def step(self, others: np.ndarray) -> None:
        """Advances by 0.1 s, given everybody else's states at `self.time`."""
        raise NotImplementedError

    @property
    def time(self) -> float:
        return self.steps * STEP_S

    @property
    def states(self) -> np.ndarray:
        """The own vehicles now, with those that have just left. The next step may overwrite the array."""
        is_current = self._own["time"] == self.time
        return self._own if is_current.all() else pick(self._own, is_current)

    @property
    def counters(self) -> Counters:
        return Counters(*self._tallies[:, :1].view(np.int64).sum(axis=0).tolist())

    def signal_states(self) -> np.ndarray:
        """Every fleet and seat works these out alike, from the time and the published states."""
        lights = self._world.lights
        records = np.zeros(len(lights), SIGNAL_STATE)
        records["signal"], records["state"] = np.arange(len(lights)), lights["state"]
        records["time"] = lights["changed"] * STEP_S
        return records

    def impose_signals(self, records: np.ndarray) -> None:
        """Show these lights in the next step, whatever their own programmes say."""
        lights = self._world.lights
        records = records[(records["signal"] < len(lights)) & (records["state"] < len(LIGHT_STATES))]
        signals = records["signal"]
        lights["state"][signals], lights["changes"][signals] = records["state"], self.steps + 1
        lights["changed"][signals] = np.rint(np.nan_to_num(records["time"]).clip(0, self.time) / STEP_S)

    def whereabouts(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The x and y of the places around which it must hear other vehicles, or None for everywhere."""
        present = self._own[self._own["flags"] & REMOVED == 0]
        return (present["x"], present["y"]) if len(present) else None

    @property
    def _own(self) -> np.ndarray:
        return self._world.states[: len(self._fresh)]

    def _all_present(self) -> bool:
        return not np.count_nonzero(self._own["time"] != self.time)

    def _add_slots(self, count: int, vehicle_type: str, mode: int, marking: str) -> None:
        kind = self._types[vehicle_type]
        fresh, state = np.zeros(1, VEHICLE), np.zeros(1, ENTITY_STATE)
        fresh["kind"], fresh["mode"] = list(self._types).index(vehicle_type), mode
        fresh["leave_at"] = fresh["ordered_speed"] = fresh["speed_cap"] = np.inf
        state["time"], state["flags"] = -1.0, REMOVED | SIMULATED_HERE
        state["length"], state["width"], state["force"] = kind.length, kind.width, FORCES.index(kind.force)
        state["entity_type"], state["marking"] = dis_type_code(kind.dis_type), marking.encode("ascii", "replace")

        first = len(self._fresh)
        self._make_room(first + count)
        self._world.states[first : first + count] = state
        self._fresh = _extended(self._fresh, fresh, count)
        self._world = self._world._replace(vehicles=_extended(self._world.vehicles, fresh, count))
        self._observed = np.pad(self._observed, ((0, 0), (0, count)), constant_values=np.nan)
        self._actions = np.pad(self._actions, ((0, 0), (0, count)))
        self._sequences = np.pad(self._sequences, (0, count))

    def _make_room(self, count: int) -> None:
        """For this many states in all."""
        if count > len(self._world.states):
            capacity = count + count // 8
            states = np.zeros(capacity, ENTITY_STATE)
            states[: len(self._fresh)] = self._own
            self._world = self._world._replace(states=states, nodes=np.zeros(4 * capacity + SPARE_NODES, NODE))
            self._buckets = np.zeros(1 << (2 * capacity).bit_length(), np.int32)
            self._occupants = np.zeros(4 * capacity, OCCUPANT)

    def _place(self, entries: np.ndarray) -> np.ndarray:
        """Puts vehicles in their empty slots where there is room, and returns the entries that were placed."""
        slots = entries["slot"]
        self._world.vehicles[slots] = self._fresh[slots]
        self._world.states["flags"][slots] = REMOVED | SIMULATED_HERE
        for name in ("yaw_rate", "lights", "context", "decided_by"):  # else they would be its slot's last vehicle's
            self._world.states[name][slots] = 0
        self._sequences[slots] = 0
        place(self._world, entries, self.steps)
        placed = entries[entries["placed"]]
        if self.steps:
            self._tallies["entered"][0, 0] += len(placed)
        return placed

    def _hear(self, others: np.ndarray) -> None:
        own = len(self._fresh)
        self._count = own + len(others)
        if len(others):
            self._make_room(self._count)
            whole(self._world.states)[own : self._count] = whole(others)

    def _survey(self) -> None:
        survey(self._world, self._count, self.steps)

    def _find_collisions(self) -> None:
        arguments = self._world.states, self._count, self._buckets, self._occupants
        while (found := find_contacts(*arguments, self._pairs)) > len(self._pairs):
            self._pairs = np.zeros((2 * found, 2), np.int64)
        self.collisions = NO_COLLISIONS
        if found or self._contacts:
            self._report_contacts(self._pairs[:found])

    def _report_contacts(self, pairs: np.ndarray) -> None:
        """Of two safsim entities, the owner of the lower id reports, once for as long as they touch."""
        states = self._world.states
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        mine, other = states[pairs[:, 0]], states[pairs[:, 1]]
        reports = (mine["id"] < other["id"]) | (other["flags"] & SIMULATED_HERE == 0)
        ids = zip(mine["id"][reports].tolist(), other["id"][reports].tolist(), strict=True)
        contacts = dict(zip(ids, np.flatnonzero(reports), strict=True))
        begun = [contacts[pair] for pair in sorted(contacts.keys() - self._contacts)]
        begun = [row for row in begun if pairs[row, 0] < len(self._fresh)]
        self._contacts = set(contacts)  # others' too, in case they become its own while they still touch
        mine, other = mine[begun], other[begun]
        self.collisions = events = np.zeros(len(begun), COLLISION)
        events["id"], events["other_id"], events["time"] = mine["id"], other["id"], self.time
        events["x"], events["y"] = (mine["x"] + other["x"]) / 2, (mine["y"] + other["y"]) / 2
        events["closing_speed"] = np.abs(velocities(mine) - velocities(other))
        self._tallies["collisions"][0, 0] += len(events)

    def _observation_records(
        self, slots: np.ndarray, controls: Sequence[float] = (math.nan,) * len(CONTROLS)
    ) -> np.ndarray:
        """Call it between perceiving and acting."""
        records = np.empty(len(slots), OBSERVATION)
        for name in ("id", "x", "y"):
            records[name] = self._world.states[name][slots]
        records["sequence"], records["time"] = self._sequences[slots], self.time
        columns = records.view(np.float32).reshape(len(slots), -1)[:, -len(COLUMNS) - len(CONTROLS) :]
        columns[:, : len(COLUMNS)], columns[:, len(COLUMNS) :] = self._observed[:, slots].T, controls
        self._sequences[slots] += 1
        return records


def _extent(network: Network) -> Area:
    links = network.links
    west, south = (float((links[name] - links["length"]).min()) for name in "xy")
    east, north = (float((links[name] + links["length"]).max()) for name in "xy")
    return Area(west, south, east, north)


def _hearing_m(network: Network, extent: Area) -> float:
    """Two vehicles claim one junction from either side."""
    speed = SPEEDING * float(network.links["speed_limit"].max())
    metres = max(2 * claiming_reach_m(speed) + SIGHT_M, LEAST_HEARING_M)
    is_small = max(extent.east - extent.west, extent.north - extent.south) < 3 * metres
    # A triggered signal's phase depends on who came near it a whole cycle ago.
    return math.inf if is_small or network.signals["trigger"].any() else metres


def _kind(kind: VehicleType) -> tuple[float, ...]:
    values = kind.model_dump() | {
        "tracked": kind.model == "tracked",
        "tightest_curvature": math.tan(kind.steering_lock) / kind.wheelbase,
    }
    return tuple(values[name] for name in KIND.names or ())


def _extended(rows: np.ndarray, row: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([rows, row.repeat(count)], dtype=rows.dtype)
