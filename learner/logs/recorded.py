"""The tracks in a recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import structlog

from ...protocol.classes import ENTITIES, OBSERVATIONS
from ...protocol.dead_reckoning import TIMEOUT_S, extrapolate
from ...protocol.events import is_driven
from ...protocol.observation import COLUMNS, STEP_S
from ...protocol.recording import Operator, Recording, shortcomings
from ...protocol.records import ENTITY_STATE, REMOVED
from ...protocol.tables import pick, runs_of
from .spill import by_entity
from .track import SIMULATED_MARK, Track

_SEEN = ("x", "y", *COLUMNS)
_SEEN_OUTSIDE = ("x", "y", "heading", "speed", "speed_limit", "light_distance", "light_state", "lead_gap", "lead_speed")


def read_recording(path: Path, everyone: bool) -> Iterator[Track]:
    """The operators' tracks, and with `everyone` all other vehicles'. None has a column that the first lacks."""
    recording = Recording(path)
    for line in shortcomings(recording):
        structlog.get_logger().warning(f"{path}: {line}")
    return _tracks(recording, everyone)


def operator_tracks(operator: Operator, observations: np.ndarray, run: str) -> list[Track]:
    """One for each unbroken stretch that the operator drove. The observations are of one entity, in order."""
    driven = observations[is_driven(observations)]
    stretches = np.split(driven, np.flatnonzero(np.diff(driven["sequence"]) != 1) + 1) if len(driven) else []
    # Another simulator tells no pedals, and not the way ahead either, which is then inferred from the positions.
    names = _SEEN_OUTSIDE if np.isnan(driven["throttle"]).all() else _SEEN
    return [
        Track(_name_of(operator), run if len(stretches) == 1 else f"{run}.{number}", _columns(stretch, names))
        for number, stretch in enumerate(stretches, 1)
    ]


def _tracks(recording: Recording, everyone: bool) -> Iterator[Track]:
    run, done, from_outside = recording.path.stem, set(), []
    seen = _operators_observations(recording)
    for (name, entity, scripted), observations in seen.items():
        for track in operator_tracks(Operator(name=name, entity=entity, scripted=scripted), observations, run):
            done.add(entity)
            if _SEEN[-1] in track.columns:
                yield track
            else:
                from_outside.append(track)
    observed = {entity for _, entity, _ in seen}
    # An operator in another simulator may have sent states alone.
    unobserved = {each.entity: each for each in recording.operators if each.entity not in observed}
    if everyone:
        parts = (records for operator, records in _attributed(recording) if not operator)
        for own in map(_once_a_step, by_entity(parts, OBSERVATIONS.dtype)):
            done.add(entity := int(own["id"][0]))
            yield Track(f"vehicle-{entity}", run, _columns(own, _SEEN), operated=False)
    yield from from_outside
    if not everyone and not unobserved:
        return
    parts = (batch.records for batch in recording.batches(ENTITIES.name))
    wanted = np.array(list(unobserved), np.uint64)
    ends_s = np.sort([recording.last_step * STEP_S, *(gap.after_s for gap in recording.gaps if not gap.stream)])
    for states in by_entity(parts if everyone else (each[np.isin(each["id"], wanted)] for each in parts), ENTITY_STATE):
        if (entity := int(states["id"][0])) not in done:
            columns = _columns(_every_step(_once_a_step(states), ends_s), ("x", "y", "heading", "speed"))
            operator = unobserved.get(entity)
            yield Track(_name_of(operator) if operator else f"vehicle-{entity}", run, columns, operator is not None)


def _attributed(recording: Recording) -> Iterator[tuple[Operator | None, np.ndarray]]:
    """The observations, in parts, each with its operator if it has one."""
    seats = defaultdict(list)
    for (federate, _), operator in recording.seats.items():
        seats[federate].append(operator)
    for batch in recording.batches(OBSERVATIONS.name):
        rest = batch.records
        for operator in seats.get(batch.sender) or seats.get("", ()):
            own = rest["id"] == operator.entity
            yield operator, rest if (is_all := own.all()) else rest[own]
            rest = rest[:0] if is_all else rest[~own]
        yield None, rest


def _operators_observations(recording: Recording) -> dict[tuple[str, int, bool], np.ndarray]:
    packed: defaultdict[tuple[str, int, bool], bytearray] = defaultdict(bytearray)
    for operator, records in _attributed(recording) if recording.seats else ():
        if operator and len(records):
            packed[operator.name, operator.entity, operator.scripted] += records.tobytes()
    unsorted = ((key, np.frombuffer(data, OBSERVATIONS.dtype)) for key, data in packed.items())
    return {key: _once_a_step(records[np.argsort(records["time"], kind="stable")]) for key, records in unsorted}


def _name_of(operator: Operator) -> str:
    return operator.name + SIMULATED_MARK * operator.scripted


def _columns(records: np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
    return {"t": records["time"].copy()} | {name: records[name].astype(float) for name in names}


def _once_a_step(records: np.ndarray) -> np.ndarray:
    repeats = np.diff(records["time"], prepend=-np.inf) < STEP_S / 2
    return records[~repeats] if repeats.any() else records


def _every_step(states: np.ndarray, ends_s: np.ndarray) -> np.ndarray:
    """Real time records only the states that dead reckoning sent; this rebuilds what receivers saw between them.

    No state is carried past one of `ends_s`, where the recording ends or has a gap.
    """
    times = states["time"]
    next_end = ends_s[ends_s.searchsorted(times - STEP_S / 2).clip(max=len(ends_s) - 1)]
    steps = np.rint((np.minimum(np.append(times[1:], np.inf), next_end + STEP_S) - times) / STEP_S).astype(int)
    repeats = np.where((steps * STEP_S > TIMEOUT_S) | (states["flags"] & REMOVED > 0), 1, steps.clip(min=1))
    if (repeats == 1).all():
        return states
    rows, steps_held = runs_of(repeats)
    held, age = pick(states, rows), steps_held * STEP_S
    times = held["time"] + age
    held["time"] = -age
    held = extrapolate(held, 0.0)
    held["time"] = times
    return held
