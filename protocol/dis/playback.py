"""The exercise in a capture: its entities at any time, and its events."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import structlog

from ..classes import ENTITIES, EVENTS, Batch
from ..dead_reckoning import Sender
from ..errors import InputError
from ..events import COLLIDED
from ..geodesy import Frame, from_ecef
from ..observation import STEP_S
from ..records import ENTITY_STATE
from ..tables import pick
from .capture import read_datagrams
from .codec import OTHER_VERSION, SOUND, pack, split
from .entity_types import USUAL_KINDS, is_of, is_on_land
from .ids import to_ids
from .pdus import STATE
from .reckoning import reckon
from .states import MOST_DISTANCE_M, MOST_SLIP_RAD, departed, from_pdus, markings
from .tracker import Tracker, is_active, judge, states_and_updates, usual_timeouts
from .warfare import EVENT_TYPES, to_events

LONGEST_S = 30 * 86_400.0
CHUNK_DATAGRAMS = 20_000
WINDOW_STATES = 100_000  # reckoned at a time


class Playback:
    """`updates` are the Entity States by entity and then by time. Each is true at its time, and holds until its end."""

    def __init__(self, path: Path, origin: tuple[float, float, float] | None = None) -> None:
        """`origin` is a latitude, a longitude and a height. By default it lies amid the entities on land."""
        (states, arrivals), *events = _read(path)
        exercise = _busiest_exercise(states, path)
        is_impossible, is_buried = judge(states)
        chosen = (states["exercise"] == exercise) & ~is_impossible & ~is_buried
        if not (chosen & is_active(states)).any():
            raise InputError(path, "its entities have no places on the earth; DIS wants earth-centred metres")
        self.frame = Frame(*origin or _middle(pick(states, chosen & is_active(states))))
        self.origin = self.frame.origin
        with np.errstate(all="ignore"):
            is_near = np.linalg.norm(states["location"] - self.frame.location, axis=1) < MOST_DISTANCE_M
        if not (chosen & is_near).any():
            latitude, longitude, _ = _middle(pick(states, chosen & is_active(states)))
            raise InputError(path, f"its entities are at latitude {latitude}, longitude {longitude}, far from the map")
        chosen &= is_near | ~is_active(states)
        if np.ptp(arrivals[chosen]) > LONGEST_S:
            raise InputError(path, f"its packets' times span more than the limit of {LONGEST_S / 86_400:g} days")

        start = arrivals[chosen].min()
        updates, times = Tracker().hear(pick(states, chosen), arrivals[chosen] - start)
        if not len(updates):
            raise InputError(path, "holds Entity State Updates, but no Entity State to say what they update")
        order = np.argsort(to_ids(updates["entity"]), kind="stable")
        self.updates, self.times = pick(updates, order), times[order]
        self.ids = to_ids(self.updates["entity"])
        expiries = self.times + usual_timeouts(self.updates) * is_active(self.updates)
        next_times = np.append(np.where(self.ids[1:] == self.ids[:-1], self.times[1:], np.inf), np.inf)
        self.is_followed = next_times <= expiries  # by the next row, before its entity timed out
        self.ends = np.minimum(next_times, expiries)

        # One sorted key for both the entity and the time, so that one search finds every entity's update.
        entities, numbers = np.unique(self.ids, return_inverse=True)
        self._keys, self._entities = numbers + 1j * self.times, np.arange(len(entities))
        self._is_shown = is_of(self.updates["entity_type"], USUAL_KINDS)

        names = np.zeros(len(entities), ENTITY_STATE)
        names["id"], names["x"], names["y"] = entities, np.nan, np.nan
        names["marking"][numbers] = markings(self.updates)
        parts = [self._events(heard, when - start, exercise, names) for heard, when in events]
        self.events = np.sort(np.concatenate(parts), order="time", kind="stable")

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The least x and y and the greatest, of the entities on land if there are any."""
        active = pick(self.updates, is_active(self.updates))
        points, _ = self.frame.from_ecef(_on_land_or_all(active))
        (x_min, y_min, _), (x_max, y_max, _) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return x_min, y_min, x_max, y_max

    def at(self, times: np.ndarray) -> list[np.ndarray]:
        """For each time, the live entities in order of id, with those on land at height 0."""
        rows = np.searchsorted(self._keys, self._entities + 1j * times[:, None], "right") - 1
        is_live = (self._keys[rows].real == self._entities) & self._is_shown[rows]
        is_live &= (self.times[rows] <= times[:, None]) & (times[:, None] < self.ends[rows])
        counts = is_live.sum(axis=1)
        states = self.reckoned(rows[is_live], np.repeat(times, counts))
        states["z"][is_on_land(states["entity_type"])] = 0
        return [pick(part, np.isfinite(part["x"])) for part in np.split(states, np.cumsum(counts)[:-1])]

    def batches(self) -> Iterator[tuple[str, Batch]]:
        """By topic and in order of step, what a gateway on a flat map would have published."""
        sender, before = Sender(), np.zeros(0, ENTITY_STATE)
        event_steps = step_after(self.events["time"])
        changes = np.union1d(step_after(self.times), event_steps)
        width, step = min(max(WINDOW_STATES // len(self._entities), 1), 100), 0
        while step <= changes[-1]:
            steps = np.arange(step, min(step + width, changes[-1] + 1))
            for step, states in zip(steps.tolist(), self.at(steps * STEP_S), strict=True):
                if len(due := sender.due(ENTITIES.joined([states, departed(before, states, step * STEP_S)]))):
                    yield ENTITIES.name, Batch(step, due)
                if len(events := self.events[slice(*np.searchsorted(event_steps, [step, step + 1]))]):
                    yield EVENTS.name, Batch(step, events)
                before = states
            step = step + 1 if len(before) else changes[changes > step].min(initial=changes[-1] + 1)

    def reckoned(self, rows: np.ndarray, times: np.ndarray, most_slip_rad: float = MOST_SLIP_RAD) -> np.ndarray:
        """Entity states for these updates at these times."""
        heard = pick(self.updates, rows)
        states = from_pdus(heard, reckon(heard, times - self.times[rows]), self.frame, most_slip_rad)
        states["time"] = times
        return states

    def _events(self, heard: np.ndarray, times: np.ndarray, exercise: int, names: np.ndarray) -> np.ndarray:
        chosen = (heard["exercise"] == exercise) & (times < LONGEST_S)
        events = to_events(heard[chosen], self.frame, names)
        events["time"] = times[chosen].clip(min=0)
        for event in events:
            if event["kind"] == COLLIDED:  # its PDU gives no place, and its issuer has one
                (states,) = self.at(np.array([event["time"]]))
                for state in states[states["id"] == event["id"]]:
                    event["x"], event["y"] = state["x"], state["y"]
        return events


def step_after(times: np.ndarray) -> np.ndarray:
    return np.ceil(times / STEP_S - 1e-6).astype(np.int64)


def _read(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The states, and then each type of event, with their times of arrival and in that order."""
    datagrams, chunks, count, broken = read_datagrams(path), [], 0, 0
    while chunk := list(itertools.islice(datagrams, CHUNK_DATAGRAMS)):
        times, payloads = zip(*chunk, strict=True)
        pdus, arrivals, count = split(pack(payloads)), np.array(times), count + len(chunk)
        faults = pdus.found["fault"][pdus.found["type"] == STATE.code]
        broken += np.count_nonzero((faults != SOUND) & (faults != OTHER_VERSION))
        parts = [(pdus.decode(each), pdus.of(each).found["datagram"]) for each in EVENT_TYPES]
        chunks.append([(heard, arrivals[within]) for heard, within in (states_and_updates(pdus), *parts)])
    loss = f"{broken:,} of its Entity States cannot be read: the capture cut them short, or their length field is wrong"
    if not any((chunk[0][0]["type"] == STATE.code).any() for chunk in chunks):
        absence = f"has no DIS Entity State of version 5, 6 or 7 in its {count:,} UDP datagrams"
        raise InputError(path, loss if broken else absence)
    if broken:
        structlog.get_logger().warning(f"{path}: {loss}")
    joined = [[np.concatenate(column) for column in zip(*parts, strict=True)] for parts in zip(*chunks, strict=True)]
    return [(heard[np.argsort(arrivals, kind="stable")], np.sort(arrivals)) for heard, arrivals in joined]


def _busiest_exercise(states: np.ndarray, path: Path) -> int:
    numbers, counts = np.unique(states["exercise"], return_counts=True)
    busiest = int(numbers[counts.argmax()])
    if len(numbers) > 1:
        held = f"{path} holds exercises {', '.join(map(str, numbers))}, and only the busiest, {busiest}, is read"
        structlog.get_logger().warning(f"{held}; for another, save it alone with the filter dis.exer_id == N")
    return busiest


def _middle(states: np.ndarray) -> tuple[float, float, float]:
    """The place of the state that is nearest to the median, so that a stray one cannot move it."""
    locations = _on_land_or_all(states)
    middle = locations[np.linalg.norm(locations - np.median(locations, axis=0), axis=1).argmin()]
    latitude, longitude, height = map(float, from_ecef(middle))
    return round(latitude, 5), round(longitude, 5), round(height, 1) if abs(height - 4500) < 5500 else 0.0


def _on_land_or_all(states: np.ndarray) -> np.ndarray:
    """Locations."""
    on_land = is_on_land(states["entity_type"])
    return states["location"][on_land] if on_land.any() else states["location"]
