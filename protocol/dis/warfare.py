"""Fire, Detonation and Collision PDUs as events for the console and its timeline."""

from collections.abc import Callable

import numpy as np

from .. import events as kinds
from ..geodesy import Frame
from .entity_types import type_text
from .ids import OUTSIDE, id_text, is_outside, to_ids
from .pdus import COLLISION, DETONATION, FIRE

EVENT_TYPES = (FIRE, DETONATION, COLLISION)

_KINDS = {FIRE.code: kinds.FIRE, DETONATION.code: kinds.DETONATION, COLLISION.code: kinds.COLLIDED}
_RESULTS = {1: "hit", 2: "burst near", 3: "hit the ground", 4: "burst near the ground", 6: "was a dud"}


def to_events(
    heard: np.ndarray, frame: Frame, states: np.ndarray, own_ids: Callable[[np.ndarray], np.ndarray] = lambda ids: ids
) -> np.ndarray:
    """Events, without times, for PDUs of one type. `states` give names, and the place of a collision."""
    events = np.zeros(len(heard), kinds.EVENT)
    for ours, theirs in (("id", "entity"), ("other_id", "other")):
        ids = to_ids(heard[theirs])
        events[ours] = np.where(ids == OUTSIDE, 0, own_ids(ids))
    involved = states[np.isin(states["id"], events["id"]) | np.isin(states["id"], events["other_id"])]
    known = dict(zip(involved["id"].tolist(), involved, strict=True))

    def name(entity: int) -> str:
        marking = known[entity]["marking"].decode("ascii", "replace") if entity in known else ""
        return marking or (id_text(entity) if is_outside(np.array(entity)) else f"entity {entity}")

    for event, pdu in zip(events, heard, strict=True):
        entity, other = int(event["id"]), int(event["other_id"])
        event["kind"] = _KINDS[pdu["type"]]
        event["text"] = _text(pdu, name(entity) if entity else "Someone", name(other) if other else "").encode()
        event["x"], event["y"] = (known[entity]["x"], known[entity]["y"]) if entity in known else (np.nan, np.nan)
    if "location" in (heard.dtype.names or ()):
        with np.errstate(all="ignore"):
            points, _ = frame.from_ecef(heard["location"])
        events["x"], events["y"], _ = np.where(np.isfinite(points), points, np.nan).T
    return events


def _text(pdu: np.void, entity: str, other: str) -> str:
    if pdu["type"] == COLLISION.code:
        return f"{entity} reports a collision with {other or 'the terrain'}"
    munition = type_text(int(pdu["munition_type"]))
    if pdu["type"] == FIRE.code:
        return f"{entity} fired {munition}" + (f" at {other}" if other else "")
    result = _RESULTS.get(int(pdu["result"]), "detonated")
    return f"{entity}'s {munition} {result}" + (f" {other or 'an entity'}" if pdu["result"] in (1, 2) else "")
