"""Which of a recording's entities are played."""

from collections.abc import Sequence

import numpy as np

from ...protocol.classes import ENTITIES
from ...protocol.dis.ids import id_text, is_outside
from ...protocol.errors import InputError
from ...protocol.recording import Recording


class Cast:
    """Those in `only`, or everybody, but not those in `without`. A name is an id, an operator's, or a marking."""

    def __init__(self, recording: Recording, title: str, only: Sequence[str] = (), without: Sequence[str] = ()) -> None:
        found = _find(recording, title, {*only, *without})
        self._only = [found[name] for name in only]
        self._without = [found[name] for name in without]

    def of(self, states: np.ndarray) -> np.ndarray:
        if not self._only and not self._without:
            return states
        chosen = _matching(states, self._only) if self._only else np.ones(len(states), np.bool_)
        return states[chosen & ~_matching(states, self._without)]


def _matching(states: np.ndarray, keys: list[int | bytes]) -> np.ndarray:
    ids = np.array([key for key in keys if isinstance(key, int)], np.uint64)
    markings = np.array([key for key in keys if isinstance(key, bytes)], states.dtype["marking"])
    return np.isin(states["id"], ids) | np.isin(states["marking"], markings)


def _find(recording: Recording, title: str, names: set[str]) -> dict[str, int | bytes]:
    """The id or the marking that each name stands for. It reads only as far as it must."""
    found: dict[str, int | bytes] = {each.name: each.entity for each in recording.operators if each.name in names}
    samples = (batch.records for batch in recording.batches(ENTITIES.name))
    while missing := sorted(names - found.keys()):
        if (states := next(samples, None)) is None:
            known = ", ".join(repr(each.name) for each in recording.operators)
            cause = f"has no entity with the id, marking or operator {missing[0]!r}"
            raise InputError(title, cause + (f"; its operators are {known}" if known else ""))
        ids = states["id"]
        outside = {id_text(entity): entity for entity in ids[is_outside(ids)].tolist()}
        for name in missing:
            number = name.removeprefix("vehicle-")  # as `convert` calls them
            if number.isdecimal() and len(number) < 20 and int(number) in ids:
                found[name] = int(number)
            elif name in outside:
                found[name] = outside[name]
            elif (marking := name.encode(errors="replace")) and marking in states["marking"]:
                found[name] = marking
    return found
