"""The classes by which pages follow the live learner and a replay."""

from .classes import ObjectClass
from .events import EVENT, TEXT_BYTES
from .records import SIGNAL_STATE

LEARNING_STATES = ("idle", "queued", "learning", "done", "failed")
IDLE, QUEUED, LEARNING, DONE, FAILED = range(len(LEARNING_STATES))

LEARNERS = ObjectClass(
    "learning",
    [
        ("entity", "u8"),  # one record for each operator
        ("driven_s", "f4"),  # how much of their driving the learner holds
        ("state", "u1"),  # an index into LEARNING_STATES
        ("share", "f4"),  # how much of the work is done, from 0 to 1
        ("first_version", "u4"),  # those from here to `version` can be fetched; both are 0 while there is none
        ("version", "u4"),
        ("text", f"S{TEXT_BYTES}"),  # UTF-8: what it is doing, where the agent was saved, or why it failed
    ],
)

REPLAYS = ObjectClass(
    "replay",
    [
        ("time", "f8"),  # s of the recording, like the next two
        ("begins", "f8"),
        ("ends", "f8"),
        ("speed", "f4"),  # times real time; 0 while it is paused
        ("id_offset", "u8"),  # what is added to each recorded id
        ("name", f"S{TEXT_BYTES}"),  # UTF-8: the file's
    ],
)
MARKS = ObjectClass("replay_mark", EVENT)  # on a replay's timeline, at the recording's times
IMPOSED_SIGNALS = ObjectClass("imposed_signal", SIGNAL_STATE)  # while there are any, simulators show these lights
