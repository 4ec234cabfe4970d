"""Recordings: MCAP files that hold an exercise's scenario and what was published in it. See docs/recordings.md."""

from ..classes import Batch
from ..messages import Operator
from .gaps import Gap
from .reader import Recording, exercise_of, is_recording
from .spools import recover, shortcomings, write_spool
from .writer import RecordingWriter

__all__ = [
    "Batch",
    "Gap",
    "Operator",
    "Recording",
    "RecordingWriter",
    "exercise_of",
    "is_recording",
    "recover",
    "shortcomings",
    "write_spool",
]
