"""Orders, each of which gets one answer."""

from typing import Annotated, Literal

from pydantic import Field

from .wire import (
    ITEM_LIMIT,
    Count,
    EntityId,
    Fields,
    Finite,
    Message,
    Name,
    Step,
    Text,
    on_the_wire,
)

Places = Annotated[tuple[tuple[Finite, Finite], ...], Field(max_length=ITEM_LIMIT)]


class Command(Message):
    """An order that is always acknowledged. It takes effect in `step`, or in the next step if that has passed."""

    request: Count = 0  # the sender's number for it, which the acknowledgement repeats
    step: Step = 0


class Query(Command):
    """A command that changes no entity, and so is obeyed at once, even while time is frozen."""


@on_the_wire
class Start(Command):
    pass


@on_the_wire
class Freeze(Command):
    pass


@on_the_wire
class Stop(Command):
    pass


@on_the_wire
class Reset(Command):
    """End this run of the exercise, and begin another from step 0 with the same federates."""


@on_the_wire
class Status(Command):
    """Answered at once, with the exercise's `health`."""


@on_the_wire
class Create(Command):
    agent: str = "doctrine"  # or the text of an agent file
    vehicle: Text = "car"
    near: tuple[Finite, Finite] | None = None  # m east and north
    observed: bool = False  # publish what it observes


@on_the_wire
class Remove(Command):
    entity: EntityId


@on_the_wire
class Order(Command):
    convoy: Text
    order: Text  # halt, resume, speed or reroute
    speed: Finite | None = None  # m/s
    route: Places = ()  # m east and north


@on_the_wire
class Route(Command):
    """Send one SAF vehicle past these places in turn."""

    entity: EntityId
    route: Places  # m east and north


@on_the_wire
class Describe(Query):
    """Answered with the text of the agent that drives a SAF vehicle."""

    entity: EntityId


@on_the_wire
class Transfer(Command):
    """Move an entity to another owner."""

    entity: EntityId
    to: Name | None = None  # a federate, or else the SAFs


@on_the_wire
class Learn(Query):
    """Learn the next version of an agent from all that an entity's operator has driven."""

    entity: EntityId


@on_the_wire
class Fetch(Query):
    """Answered with the text of a learned agent, or of its report."""

    entity: EntityId
    version_number: Count
    part: Literal["agent", "report"]


@on_the_wire
class Seek(Query):
    """Change where a replay is in its recording, or how fast it plays."""

    time: Finite | None = None  # s of the recording
    speed: Finite | None = None  # times real time; 0 pauses


class Vitals(Fields):
    """How one federate is doing."""

    name: Name
    ready: bool = False
    lag_s: Finite = 0.0  # how far it is behind the exercise
    entities: Count = 0  # that it owns
    faults: dict[Text, Count] = Field(default_factory=dict)  # messages that it dropped or missed, and the like
    notes: tuple[Text, ...] = ()  # its own words


class Health(Fields):
    run: Count  # from 1, and one more after each reset
    step: Step
    last_step: Step
    began: bool
    frozen: bool
    federates: tuple[Vitals, ...]
    evicted: tuple[Name, ...] = ()


@on_the_wire
class Acknowledge(Message):
    request: Count
    done: bool
    step: Step = 0  # in which the command took effect
    entity: EntityId | None = None
    reason: Text = ""
    unconcerned: bool = False  # it declines only because the entity is not its own
    text: str = ""  # what `describe` or `fetch` asked for
    health: Health | None = None
