"""Joining and leaving an exercise."""

from pydantic import Field

from .wire import Address, Count, EntityId, Fields, Marks, Message, Name, PublicKey, Rectangle, Text, on_the_wire


class Operator(Fields):
    """Who drives a station's entity."""

    name: Text
    entity: EntityId
    scripted: bool  # a scripted stand-in, not a person
    vehicle: Text = "car"  # its type, which an agent learned from this operator gets too


class Profile(Fields):
    """What a federate declares about itself."""

    name: Name
    inbox: Address | None = None
    inbox_key: PublicKey | None = None
    publishes: tuple[Name, ...] = ()
    subscribes: tuple[Name, ...] = ()
    sync_points: tuple[Name, ...] = ()
    stores: bool = False  # it puts observations on disk, and says so to their senders
    exact: bool = False  # in real time, it wants every entity's state in every step
    rank: Count | None = None  # a SAF's place among the SAFs
    stretches: bool = False  # in lockstep, it can run several steps under one grant


class Member(Profile):
    id: Count  # never reused, so a federate that rejoins is a new sender
    ready: bool = False
    operators: tuple[Operator, ...] = ()
    area: Rectangle | None = None  # it wants only the entities in here
    heir: Count | None = None  # the SAF that would adopt its entities


@on_the_wire
class Join(Message, Profile):
    layouts: dict[Name, Text] = Field(default_factory=dict)  # of the classes that are not built in


@on_the_wire
class Welcome(Message):
    id: Count
    lockstep: bool
    scenario: str
    run: Count = 1  # one more after each reset
    exercise: Count = 0  # a random number that names this run
    allowed: tuple[PublicKey, ...] = ()  # whom every inbox lets in


@on_the_wire
class Refuse(Message):
    reason: Text


@on_the_wire
class Roster(Message):
    members: tuple[Member, ...]
    evicted: tuple[Count, ...] = ()  # since the last roster


@on_the_wire
class Ready(Message):
    operators: tuple[Operator, ...] = ()


@on_the_wire
class Watch(Message):
    area: Rectangle | None = None


@on_the_wire
class Resign(Message):
    sent: Marks = ()
    again: bool = False  # it will join the next run


@on_the_wire
class Resigned(Message):
    pass


@on_the_wire
class Heartbeat(Message):
    pass


@on_the_wire
class Evicted(Message):
    pass
