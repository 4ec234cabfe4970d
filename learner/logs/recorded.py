"""The tracks in a recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import structlog

from ...protocol.dead_reckoning import TIMEOUT_S, extrapolate
from ...protocol.observation import COLUMNS, STEP_S
from ...protocol.recording import Recording
from ...protocol.records import ENTITY_STATE, REMOVED, WHOLE_STATE
from .track import SIMULATED_MARK, Track


def read_recording(path: Path, everyone: bool) -> list[Track]:
    """A track for each operator and each observed agent, and with `everyone` for all other vehicles too."""
    recording = Recording(path)
    if not recording.whole:
        structlog.get_logger().warning(f"{path} was cut short, and is read up to where it ends")
    operators = {operator.entity: operator for operator in recording.operators}
    tracks = {}
    for entity, seen in _by_entity(recording.observations()):
        columns = {"t": seen["time"]} | {name: seen[name].astype(float) for name in ("x", "y", *COLUMNS)}
        operator = operators.get(entity)
        driver = operator.name + SIMULATED_MARK * operator.scripted if operator else _name_of(entity)
        tracks[entity] = Track(driver, path.stem, columns, operated=operator is not None)
    if everyone:
        batches = [batch.records.view(WHOLE_STATE) for batch in recording.batches("entity_state")]
        everything = np.concatenate([np.zeros(0, WHOLE_STATE), *batches]).view(ENTITY_STATE)
        end_s = everything["time"].max(initial=0)
        for entity, states in _by_entity(everything):
            if entity not in tracks:
                states = _every_step(states, end_s)
                columns = {"t": states["time"]} | {name: states[name].astype(float) for name in ("x", "y", "heading")}
                columns["speed"] = states["speed"].astype(float)
                tracks[entity] = Track(_name_of(entity), path.stem, columns, operated=False)
    return list(tracks.values())


def _name_of(entity: int) -> str:
    return f"vehicle-{entity}"


def _by_entity(records: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each entity's records in time order, one for each time."""
    order = np.lexsort((records["time"], records["id"]))
    records = records.view((np.void, records.itemsize))[order].view(records.dtype)
    for own in np.split(records, np.flatnonzero(np.diff(records["id"])) + 1) if len(records) else ():
        repeats = np.diff(own["time"], prepend=-np.inf) < STEP_S / 2
        yield int(own["id"][0]), own[~repeats] if repeats.any() else own


def _every_step(states: np.ndarray, end_s: float) -> np.ndarray:
    """Real time records only the states that dead reckoning sent; this rebuilds what receivers saw between them."""
    steps = np.rint(np.diff(states["time"], append=end_s + STEP_S) / STEP_S).astype(int)
    repeats = np.where((steps * STEP_S > TIMEOUT_S) | (states["flags"] & REMOVED > 0), 1, steps)
    if (repeats == 1).all():
        return states
    held = np.repeat(states.view(WHOLE_STATE), repeats).view(ENTITY_STATE)
    age = (np.arange(len(held)) - np.repeat(np.cumsum(repeats) - repeats, repeats)) * STEP_S
    times = held["time"] + age
    held["time"] = -age
    held = extrapolate(held, 0.0)
    held["time"] = times
    return held
