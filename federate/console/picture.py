"""The entities as each page sees them: only those in its view, and less often the more there are."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ...protocol.dis.ids import id_text, is_outside
from ...protocol.messages import EntityId, Finite
from ...protocol.records import DECIDERS, FORCES, OFF_ROAD, PARKED
from ..web.server import Page
from ..web.views import entity_fields, in_order_of_id
from .drivers import OPERATORS, Drivers
from .playing import Playing

ENTITIES_A_SECOND = 20_000  # to each page, which is about 1.1 MB
LONGEST_PAUSE_S = 1.4  # a page stops dead-reckoning soon after this
LABEL_LIMIT = 60  # with more outside entities in view, only operators are named
TRACE_SAMPLES = 120
CONTEXT_LIMIT = 256  # what a state's byte can number


class View(BaseModel):
    box: tuple[Finite, Finite, Finite, Finite]  # west, south, east, north
    selected: EntityId | None = None


@dataclass
class Viewer:
    page: Page
    view: View
    due_at: float = 0.0  # on the monotonic clock
    traced: int | None = None  # the entity whose past it has been sent


class _Sample(NamedTuple):
    time: float
    ids: np.ndarray  # in order
    speeds: np.ndarray
    contexts: np.ndarray


class Picture:
    """Holds every entity's recent past, so that a speed trace is there as soon as one is selected."""

    def __init__(self, drivers: Drivers) -> None:
        self._drivers = drivers
        self._past: deque[_Sample] = deque(maxlen=TRACE_SAMPLES)

    def survey(self, states: np.ndarray, playing: Playing) -> dict[str, Any]:
        """Remember these states. Gives how many entities each driver has in each context, and the box around all."""
        states, time = in_order_of_id(states), playing.time
        numbers = self._drivers.numbers(states, playing)
        self._drivers.inquire(states["id"], numbers)
        if self._past and time < self._past[-1].time:  # a replay has gone back
            self._past.clear()
        if not self._past or time > self._past[-1].time:
            is_unchanged = self._past and np.array_equal(self._past[-1].ids, states["id"])
            ids = self._past[-1].ids if is_unchanged else states["id"].copy()
            self._past.append(_Sample(time, ids, states["speed"] / playing.scales(states), states["context"].copy()))
        pairs, counts = np.unique(numbers.astype(int) * CONTEXT_LIMIT + states["context"], return_counts=True)
        places = np.column_stack([states["x"], states["y"]]).round()
        places = places[np.isfinite(places).all(axis=1)]
        return {
            "counts": np.column_stack([*np.divmod(pairs, CONTEXT_LIMIT), counts]).tolist(),
            "bounds": [*places.min(axis=0), *places.max(axis=0)] if len(places) else None,
        }

    def show_entities(self, viewer: Viewer, states: np.ndarray, playing: Playing, rate: float, now: float) -> None:
        west, south, east, north = viewer.view.box
        x, y = states["x"], states["y"]
        is_shown = (x >= west) & (x <= east) & (y >= south) & (y <= north)
        if viewer.view.selected is not None:
            is_shown |= states["id"] == viewer.view.selected
        shown = in_order_of_id(states, np.flatnonzero(is_shown))
        numbers = self._drivers.numbers(shown, playing)
        named = np.flatnonzero(numbers <= OPERATORS)
        if len(named) > LABEL_LIMIT:
            named = np.flatnonzero(numbers == OPERATORS)[:LABEL_LIMIT]
        labels = [(row, shown["marking"][row].decode(errors="replace")) for row in named.tolist()]
        fields = entity_fields(shown, rate)
        viewer.page.show("entities", **fields, driver=numbers, context=shown["context"], labels=labels)
        viewer.due_at = now + min(len(shown) / ENTITIES_A_SECOND, LONGEST_PAUSE_S) if rate else math.inf

    def show_selected(self, viewer: Viewer, states: np.ndarray, playing: Playing) -> None:
        if (entity := viewer.view.selected) is None:
            viewer.traced = None
            return
        if viewer.traced != entity:
            viewer.traced = entity
            viewer.page.show("trace", id=str(entity), samples=self._trace(entity))
        found = in_order_of_id(states, np.flatnonzero(states["id"] == entity)[:1])
        drivers = self._drivers.numbers(found, playing)
        state = facts_of(found, playing)[0] | {"driver": drivers[0]} if len(found) else None
        viewer.page.show("selected", id=str(entity), time=playing.time, state=state)

    def _trace(self, entity: int) -> list[tuple[float, float, int]]:
        rows = ((sample, sample.ids.searchsorted(np.uint64(entity))) for sample in self._past)
        return [
            (sample.time, sample.speeds[row], sample.contexts[row])
            for sample, row in rows
            if row < len(sample.ids) and sample.ids[row] == entity and not np.isnan(sample.speeds[row])
        ]


def facts_of(states: np.ndarray, playing: Playing) -> list[dict[str, Any]]:
    """What an instructor is told of each entity."""
    scales = playing.scales(states)
    figures = {name: states[name] for name in ("x", "y", "heading")}
    figures |= {"speed": states["speed"] / scales, "acceleration": states["acceleration"] / scales**2}
    return [
        {
            **{name: None if np.isnan(each[row]) else round(float(each[row]), 3) for name, each in figures.items()},
            "dis": id_text(int(state["id"])) if is_outside(state["id"]) else None,
            "marking": state["marking"].decode(errors="replace"),
            "force": FORCES[state["force"] % len(FORCES)],
            "context": int(state["context"]),
            "decided_by": DECIDERS[state["decided_by"] % len(DECIDERS)],
            "parked": bool(state["flags"] & PARKED),
            "off_road": bool(state["flags"] & OFF_ROAD),
        }
        for row, state in enumerate(states)
    ]
