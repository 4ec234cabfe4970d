"""What an exercise's summary says of processes that fell silent or missed something."""

import pytest
from safsim.federate import Federate
from safsim.federate.launch.cast import RTI, Role
from safsim.federate.launch.summary import Reports
from safsim.federate.processes import Event
from safsim.protocol.errors import SafsimError
from safsim.protocol.messages import Status

ROLES = [
    Role("saf", "saf"),
    Role("stand-in", "station"),
    Role("person", "station", {"driver": "anna"}),
    Role("console", "console"),
]


def summarise(evicted, faults, errors=()):
    """`faults` has those of each role that gave a result, which by default all do."""
    reports = Reports({role.name: role for role in ROLES})
    reports.note(Event(RTI, "step", 0))
    for name, message in errors:
        reports.note(Event(name, "error", message))
    reports.note(Event(RTI, "result", {"steps": 9, "stepping_seconds": 1.0, "evicted": evicted, "behind": []}))
    for role in ROLES:
        vehicles = {} if role.module == "console" else {"states": b"", "counters": {}}
        if (own := faults.get(role.name, {})) is not None:
            reports.note(Event(role.name, "result", {"faults": own, **vehicles}))
    return reports.summary([], None)


@pytest.mark.parametrize(
    ("evicted", "faults", "lost", "rejoined", "has_digest"),
    [
        ([], {}, [], [], True),
        (["saf"], {"saf": {"evictions": 1}}, [], ["saf"], False),
        (["saf", "saf"], {"saf": {"evictions": 1}}, ["saf"], [], False),
        (["saf"], {"saf": None}, ["saf"], [], False),
        (["stand-in"], {"stand-in": {"evictions": 1}}, ["stand-in"], [], False),
        (["person"], {"person": {"evictions": 1}}, [], ["person"], False),
        (["console"], {"console": {"evictions": 1}}, [], ["console"], True),
        ([], {"saf": {"missed": 1}}, [], [], False),
        ([], {"console": {"missed": 1}}, [], [], True),
    ],
)
def test_only_what_stayed_away_is_lost_and_only_undisturbed_traffic_has_a_digest(
    evicted, faults, lost, rejoined, has_digest
):
    summary = summarise(evicted, faults)
    assert (summary.evicted, summary.rejoined, summary.state_digest is not None) == (lost, rejoined, has_digest)


def test_waking_too_late_to_come_back_is_no_error_but_any_other_is(federation):
    with Federate(federation.open(), "lingerer") as lingerer:
        federation.rti.stop()
        while lingerer.ask(Status()).done:
            pass
        with pytest.raises(SafsimError) as refusal, Federate(federation.address, "saf"):
            pass
    too_late = "saf", str(refusal.value)
    assert summarise(["saf"], {"saf": None}, [too_late]).evicted == ["saf"]
    with pytest.raises(SafsimError, match="cannot be written"):
        summarise(["saf"], {"saf": None}, [("saf", "a.mcap: cannot be written")])
