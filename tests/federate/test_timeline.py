import numpy as np
from safsim.federate.console.timeline import LIMIT_PER_KIND, Timeline, bookmark
from safsim.protocol.events import EVENT, FIRE, INPUT_DEVICE


def test_a_barrage_pushes_out_only_its_own_kind():
    timeline, shots = Timeline(), np.zeros(10 * LIMIT_PER_KIND, EVENT)
    shots["kind"], shots["time"] = FIRE, 2 + np.arange(len(shots))
    timeline.add(bookmark(1.0, "keep this", entity=2**60 + 1))
    for burst in np.split(shots, 20):
        timeline.add(burst)
    first, *rest = timeline.marks()
    assert (first["kind"], first["text"], first["entities"]) == ("bookmark", "keep this", [str(2**60 + 1)])
    assert [mark["time"] for mark in rest] == shots["time"][-LIMIT_PER_KIND:].tolist()


def test_what_is_no_event_for_an_instructor_is_left_out():
    timeline, events = Timeline(), np.zeros(4, EVENT)
    events["kind"], events["time"] = [INPUT_DEVICE, 200, FIRE, FIRE], [1, 1, np.nan, 3]
    events["text"] = "é".encode()[:1]  # cut within a character
    timeline.set_recorded(events[:2])
    timeline.add(events)
    assert [(mark["time"], mark["text"]) for mark in timeline.marks()] == [(3, "")]
