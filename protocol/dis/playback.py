"""The exercise in a capture: its entities at each step of 0.1 s, and its events."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import structlog

from ..classes import ENTITIES, EVENTS, Batch
from ..dead_reckoning import Sender
from ..errors import InputError
from ..geodesy import Frame, from_ecef
from ..observation import STEP_S
from ..records import ENTITY_STATE
from .capture import read_datagrams
from .codec import pack, split
from .entity_types import USUAL_KINDS, is_of, is_on_land
from .ids import to_ids
from .pdus import STATE
from .reckoning import reckon
from .states import MOST_DISTANCE_M, MOST_SLIP_RAD, from_pdus, with_removed
from .tracker import Tracker, is_active, judge, states_and_updates, taken, usual_timeouts
from .warfare import EVENT_TYPES, to_events

LONGEST_S = 30 * 86_400.0
CHUNK_DATAGRAMS = 20_000
WINDOW_STATES = 100_000  # reckoned at a time


class Playback:
    """`updates` are the Entity States by entity and then by time. Each holds from `first_steps` until `end_steps`."""

    def __init__(self, path: Path, origin: tuple[float, float, float] | None = None) -> None:
        """`origin` is a latitude, a longitude and a height. By default it lies amid the entities on land."""
        (states, arrivals), *events = _read(path)
        exercise = _busiest_exercise(states, path)
        is_impossible, is_buried = judge(states)
        chosen = (states["exercise"] == exercise) & ~is_impossible & ~is_buried
        if not (chosen & is_active(states)).any():
            raise InputError(path, "its entities have no places on the earth; DIS wants earth-centred metres")
        self.frame = Frame(*origin or _middle(taken(states, chosen & is_active(states))))
        self.origin = self.frame.origin
        with np.errstate(all="ignore"):
            is_near = np.linalg.norm(states["location"] - self.frame.location, axis=1) < MOST_DISTANCE_M
        if not (chosen & is_near).any():
            latitude, longitude, _ = _middle(taken(states, chosen & is_active(states)))
            raise InputError(path, f"its entities are at latitude {latitude}, longitude {longitude}, far from the map")
        chosen &= is_near | ~is_active(states)
        if np.ptp(arrivals[chosen]) > LONGEST_S:
            raise InputError(path, f"its packets' times span more than the limit of {LONGEST_S / 86_400:g} days")

        start = arrivals[chosen].min()
        updates, times = Tracker().hear(taken(states, chosen), arrivals[chosen] - start)
        if not len(updates):
            raise InputError(path, "holds Entity State Updates, but no Entity State to say what they update")
        order = np.argsort(to_ids(updates["entity"]), kind="stable")
        self.updates, self.times = taken(updates, order), times[order]
        self.ids = to_ids(self.updates["entity"])
        expiries = self.times + usual_timeouts(self.updates) * is_active(self.updates)
        next_times = np.where(np.roll(self.ids, -1) == self.ids, np.roll(self.times, -1), np.inf)
        next_times[-1] = np.inf
        self.is_followed = next_times <= expiries  # by the next row, before its entity timed out
        self.first_steps = _step_after(self.times)
        self.end_steps = np.minimum(_step_after(np.minimum(next_times, expiries)), self.first_steps.max() + 1)

        self._events: dict[int, list[np.ndarray]] = {}
        for heard, when in events:
            is_ours = (heard["exercise"] == exercise) & (when - start < LONGEST_S)
            steps, firsts = np.unique(_step_after((when[is_ours] - start).clip(min=0)), return_index=True)
            for step, part in zip(steps.tolist(), np.split(heard[is_ours], firsts)[1:], strict=True):
                self._events.setdefault(step, []).append(part)

    def reckoned(self, rows: np.ndarray, times: np.ndarray, most_slip_rad: float = MOST_SLIP_RAD) -> np.ndarray:
        """Entity states for these updates at these times."""
        heard = taken(self.updates, rows)
        states = from_pdus(heard, reckon(heard, times - self.times[rows]), self.frame, most_slip_rad)
        states["time"] = times
        return states

    def batches(self) -> Iterator[tuple[str, Batch]]:
        """By topic and in order of step, what a gateway on a flat map would have published."""
        sender, before = Sender(), np.zeros(0, ENTITY_STATE)
        for step, states in self._steps():
            states["z"][is_on_land(states["entity_type"])] = 0
            if len(due := sender.due(with_removed(states, before, step * STEP_S))):
                yield ENTITIES.name, Batch(step, due)
            for heard in self._events.get(step, ()):
                events = to_events(heard, self.frame, states)
                events["time"] = step * STEP_S
                yield EVENTS.name, Batch(step, events)
            before = states

    def _steps(self) -> Iterator[tuple[int, np.ndarray]]:
        """The live entities of each step, leaving out long stretches in which there are none."""
        shown = np.flatnonzero(is_of(self.updates["entity_type"], USUAL_KINDS) & (self.end_steps > self.first_steps))
        shown = shown[np.argsort(self.first_steps[shown], kind="stable")]
        firsts = self.first_steps[shown]
        changes = np.unique(np.concatenate([firsts, np.array(list(self._events), int)]))
        last, start, begun, held = max(self.first_steps.max(), changes.max(initial=0)), 0, 0, shown[:0]
        width = max(min(WINDOW_STATES // len(np.unique(self.ids)), 100), 1)
        while start <= last:
            stop = min(start + width, last + 1)
            held = np.sort(np.concatenate([held, shown[begun : (begun := np.searchsorted(firsts, stop))]]))
            which, steps = each_step(self.first_steps[held].clip(min=start), self.end_steps[held].clip(max=stop))
            order = np.argsort(steps, kind="stable")
            states = self.reckoned(held[which[order]], steps[order] * STEP_S)
            yield from enumerate(np.split(states, np.searchsorted(steps[order], np.arange(start + 1, stop))), start)
            held = held[self.end_steps[held] >= stop]
            start = stop if len(held) else changes[changes >= stop].min(initial=last + 1)


def each_step(firsts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every step of these half-open ranges: the range that it is in, and the step."""
    counts = (ends - firsts).clip(min=0)
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (firsts + counts - np.cumsum(counts))[which]


def _step_after(times: np.ndarray) -> np.ndarray:
    return np.ceil(times / STEP_S - 1e-6).astype(np.int64)


def _read(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The states, and then each type of event, with their times of arrival and in that order."""
    datagrams, chunks, count = read_datagrams(path), [], 0
    while chunk := list(itertools.islice(datagrams, CHUNK_DATAGRAMS)):
        times, payloads = zip(*chunk, strict=True)
        pdus, arrivals, count = split(pack(payloads)), np.array(times), count + len(chunk)
        parts = [(pdus.decode(each), pdus.of(each).found["datagram"]) for each in EVENT_TYPES]
        chunks.append([(heard, arrivals[within]) for heard, within in (states_and_updates(pdus), *parts)])
    if not any((chunk[0][0]["type"] == STATE.code).any() for chunk in chunks):
        raise InputError(path, f"has no DIS Entity State of version 5, 6 or 7 in its {count:,} UDP datagrams")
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
    on_land = is_on_land(states["entity_type"])
    locations = states["location"][on_land if on_land.any() else ~on_land]
    middle = locations[np.linalg.norm(locations - np.median(locations, axis=0), axis=1).argmin()]
    latitude, longitude, height = map(float, from_ecef(middle))
    return round(latitude, 5), round(longitude, 5), round(height, 1) if abs(height - 4500) < 5500 else 0.0
