"""The two kinds of time, synchronisation points, and leases."""

from pydantic import Field

from .wire import Count, Finite, Marks, Message, Name, Step, Text, on_the_wire


@on_the_wire
class Reach(Message):
    label: Name


@on_the_wire
class Synchronised(Message):
    label: Name


@on_the_wire
class Grant(Message):
    """Lockstep: run this step, once the messages of the step before have arrived."""

    step: Step
    expect: Marks = ()
    through: Step = 0  # if later than `step`, the last of a stretch that members run among themselves
    late: bool = False  # others have run this step already, as part of a stretch


@on_the_wire
class Cut(Message):
    """The stretch ends with this step, which the sender is running."""

    step: Step


@on_the_wire
class Pace(Message):
    """Real time: the exercise's clock reads `time` now. Run each step up to `last_step` as it falls due."""

    step: Step  # the first step that a newcomer runs
    time: Finite  # s
    last_step: Step


@on_the_wire
class Advance(Message):
    """The sender has finished this step."""

    step: Step
    sent: Marks = ()


@on_the_wire
class End(Message):
    expect: Marks = ()
    again: bool = False  # another run follows


@on_the_wire
class Report(Message):
    """How a federate is doing. In real time the RTI answers with a lease."""

    step: Step
    sent_at: Finite  # s, by the federate's own clock
    entities: Count = 0
    taken: Count = 0  # how many takes it has acted on
    faults: dict[Text, Count] = Field(default_factory=dict)
    notes: tuple[Text, ...] = ()


@on_the_wire
class Lease(Message):
    """Nobody else will be given the federate's entities before this step."""

    through: Step
    sent_at: Finite  # the report's
    time: Finite | None = None  # s on the exercise's clock, unless that is standing
