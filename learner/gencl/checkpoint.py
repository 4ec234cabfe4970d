"""Keeps GenCL's state between stages on disk, so that a killed run resumes to the same result."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from ...entities.cxbr.contexts import ContextBase, Habits, Rule
from ...protocol.documents import Model, from_json
from ...protocol.errors import InputError
from ...protocol.files import read_text, write_whole
from .stages import State

MAX_CHECKPOINT_BYTES = 64 << 20


class _Checkpoint(Model):
    version: Literal[1] = 1
    inputs: str  # a hash of the logs, the settings and safsim's version
    done: int
    base: ContextBase
    habits: Habits
    survivors: dict[str, list[Rule]]
    notes: tuple[str, ...]


def save(state: State, path: Path, inputs: str) -> None:
    kept = {"done": state.done, "survivors": state.survivors, "notes": state.notes}
    checkpoint = _Checkpoint.model_construct(
        None, inputs=inputs, base=state.draft.base, habits=state.draft.habits, **kept
    )
    write_whole(path, checkpoint.model_dump_json(), overwrite=True)


def resume(first: State, path: Path, inputs: str) -> State:
    """The saved state, or `first` if there is none."""
    if not path.exists():
        return first
    saved = from_json(_Checkpoint, read_text(path, MAX_CHECKPOINT_BYTES), path)
    if saved.inputs != inputs:
        raise InputError(path, "is from a run with other logs or settings; repeat that run, or delete it to start anew")
    return State(replace(first.draft, base=saved.base, habits=saved.habits), saved.done, saved.survivors, saved.notes)
