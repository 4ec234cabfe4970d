"""Every message of the federation, with its one encoder and its one decoder. docs/protocol.md is the specification.

A message is a msgpack map of `version`, `kind` and the fields below. Only `Records` has a second frame.
"""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, Field, ValidationError

VERSION = 1
MESSAGE_LIMIT_BYTES = 64 * 2**20  # a welcome carries a whole scenario, with its map and agents
RECORDS_LIMIT_BYTES = 256 * 2**20
ITEM_LIMIT = 1024  # of one array or map
ENDLESS = 2**32 - 1  # the last step of an exercise that runs until it is stopped

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Text = Annotated[str, Field(max_length=4096)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Step = Annotated[int, Field(ge=0, le=ENDLESS)]
EntityId = Annotated[int, Field(ge=0, lt=2**64)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Address = Annotated[str, Field(pattern=r"^tcp://[A-Za-z0-9_.-]{1,253}:[0-9]{1,5}$")]
PublicKey = Annotated[str, Field(min_length=40, max_length=40)]  # CURVE, in Z85
Rectangle = tuple[Finite, Finite, Finite, Finite]  # m: west, south, east and north
Marks = tuple[tuple[Count, Count], ...]  # pairs of a peer's id and the last sequence number on the link with it

KINDS: dict[str, type["Message"]] = {}


class Malformed(ValueError):
    """What arrived is not a message that the receiver can use. Receivers drop it and count it."""


class OtherVersion(Malformed):
    """The sender speaks another version of the protocol."""


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Message(_Fields):
    kind: ClassVar[str]


Kind = TypeVar("Kind", bound=Message)


def _on_the_wire(message_type: type[Kind]) -> type[Kind]:
    message_type.kind = message_type.__name__.lower()
    KINDS[message_type.kind] = message_type
    return message_type


class Operator(_Fields):
    """Who drives a station's entity."""

    name: Text
    entity: EntityId
    scripted: bool  # a scripted stand-in, not a person


class Profile(_Fields):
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


class Member(Profile):
    id: Count  # never reused, so a federate that rejoins is a new sender
    ready: bool = False
    operators: tuple[Operator, ...] = ()
    area: Rectangle | None = None  # it wants only the entities in here
    heir: Count | None = None  # the SAF that would adopt its entities


# Membership


@_on_the_wire
class Join(Message, Profile):
    layouts: dict[Name, Text] = Field(default_factory=dict)  # of the classes that are not built in


@_on_the_wire
class Welcome(Message):
    id: Count
    lockstep: bool
    scenario: str
    run: Count = 1  # one more after each reset
    exercise: Count = 0  # a random number that names this run
    allowed: tuple[PublicKey, ...] = ()  # whom every inbox lets in


@_on_the_wire
class Refuse(Message):
    reason: Text


@_on_the_wire
class Roster(Message):
    members: tuple[Member, ...]
    evicted: tuple[Count, ...] = ()  # since the last roster


@_on_the_wire
class Ready(Message):
    operators: tuple[Operator, ...] = ()


@_on_the_wire
class Watch(Message):
    area: Rectangle | None = None


@_on_the_wire
class Resign(Message):
    sent: Marks = ()
    again: bool = False  # it will join the next run


@_on_the_wire
class Resigned(Message):
    pass


@_on_the_wire
class Heartbeat(Message):
    pass


@_on_the_wire
class Evicted(Message):
    pass


# Time


@_on_the_wire
class Reach(Message):
    label: Name


@_on_the_wire
class Synchronised(Message):
    label: Name


@_on_the_wire
class Grant(Message):
    """Lockstep: run this step, once the messages of the step before have arrived."""

    step: Step
    expect: Marks = ()


@_on_the_wire
class Pace(Message):
    """Real time: the exercise's clock reads `time` now. Run each step up to `last_step` as it falls due."""

    step: Step  # the first step that a newcomer runs
    time: Finite  # s
    last_step: Step


@_on_the_wire
class Advance(Message):
    """The sender has finished this step."""

    step: Step
    sent: Marks = ()


@_on_the_wire
class End(Message):
    expect: Marks = ()
    again: bool = False  # another run follows


@_on_the_wire
class Report(Message):
    """How a federate is doing. In real time the RTI answers with a lease."""

    step: Step
    sent_at: Finite  # s, by the federate's own clock
    entities: Count = 0
    faults: dict[Text, Count] = Field(default_factory=dict)
    notes: tuple[Text, ...] = ()


@_on_the_wire
class Lease(Message):
    """Nobody else will be given the federate's entities before this step."""

    through: Step
    sent_at: Finite  # the report's
    time: Finite | None = None  # s on the exercise's clock, unless that is standing


# Commands


class Command(Message):
    """An order that is always acknowledged. It takes effect in `step`, or in the next step if that has passed."""

    request: Count = 0  # the sender's number for it, which the acknowledgement repeats
    step: Step = 0


class Query(Command):
    """A command that changes no entity, and so is obeyed at once, even while time is frozen."""


@_on_the_wire
class Start(Command):
    pass


@_on_the_wire
class Freeze(Command):
    pass


@_on_the_wire
class Stop(Command):
    pass


@_on_the_wire
class Reset(Command):
    """End this run of the exercise, and begin another from step 0 with the same federates."""


@_on_the_wire
class Status(Command):
    """Answered at once, with the exercise's `health`."""


@_on_the_wire
class Create(Command):
    agent: str = "doctrine"  # or the text of an agent file
    vehicle: Text = "car"
    near: tuple[Finite, Finite] | None = None  # m east and north
    observed: bool = False  # publish what it observes


@_on_the_wire
class Remove(Command):
    entity: EntityId


@_on_the_wire
class Order(Command):
    convoy: Text
    order: Text  # halt, resume, speed or reroute
    speed: Finite | None = None  # m/s
    route: tuple[tuple[Finite, Finite], ...] = ()  # m east and north


@_on_the_wire
class Route(Command):
    """Send one SAF vehicle past these places in turn."""

    entity: EntityId
    route: tuple[tuple[Finite, Finite], ...]  # m east and north


@_on_the_wire
class Describe(Query):
    """Answered with the text of the agent that drives a SAF vehicle."""

    entity: EntityId


@_on_the_wire
class Transfer(Command):
    """Move an entity to another owner."""

    entity: EntityId
    to: Name | None = None  # a federate, or else the SAFs


@_on_the_wire
class Learn(Query):
    """Learn the next version of an agent from all that an entity's operator has driven."""

    entity: EntityId


@_on_the_wire
class Fetch(Query):
    """Answered with the text of a learned agent, or of its report."""

    entity: EntityId
    version_number: Count
    part: Literal["agent", "report"]


@_on_the_wire
class Seek(Query):
    """Change where a replay is in its recording, or how fast it plays."""

    time: Finite | None = None  # s of the recording
    speed: Finite | None = None  # times real time; 0 pauses


class Vitals(_Fields):
    """How one federate is doing."""

    name: Name
    ready: bool = False
    lag_s: Finite = 0.0  # how far it is behind the exercise
    entities: Count = 0  # that it owns
    faults: dict[Text, Count] = Field(default_factory=dict)  # messages that it dropped or missed, and the like
    notes: tuple[Text, ...] = ()  # its own words


class Health(_Fields):
    run: Count  # from 1, and one more after each reset
    step: Step
    last_step: Step
    began: bool
    frozen: bool
    federates: tuple[Vitals, ...]
    evicted: tuple[Name, ...] = ()


@_on_the_wire
class Acknowledge(Message):
    request: Count
    done: bool
    step: Step = 0  # in which the command took effect
    entity: EntityId | None = None
    reason: Text = ""
    unconcerned: bool = False  # it declines only because the entity is not its own
    text: str = ""  # what `describe` or `fetch` asked for
    health: Health | None = None


# Ownership


class Parcel(_Fields):
    states: bytes  # packed entity states
    luggage: bytes = b""  # what else an owner needs of those entities, and maybe of others


@_on_the_wire
class Give(Message, Parcel):
    to: Count
    step: Step  # the first in which they are the new owner's
    request: Count = 0  # of the transfer that asked for it


@_on_the_wire
class Take(Message, Parcel):
    step: Step = 0
    request: Count = 0  # of a transfer, which the new owner acknowledges
    left_by: Count | None = None  # they are from the checkpoints of this federate, which has gone
    left_after: Step = 0  # the last step that it finished


@_on_the_wire
class Checkpoint(Message, Parcel):
    taken: Count = 0  # how many takes the sender has acted on
    completes: Count = 0  # the last so many checkpoints, with this one, hold all that the sender owns


# From one federate straight to another


class LinkMessage(Message):
    sender: Count
    sequence: Count  # from 1, on each link


@_on_the_wire
class Records(LinkMessage):
    topic: Name  # the name of their class
    step: Step
    snapshot: bool = False  # everything that the sender holds of this class
    stream: Count = 0  # observations only: the id that the sender had when it first joined
    first: Count = 0  # observations only: how many records of that stream came before these


@_on_the_wire
class Resend(LinkMessage):
    """Asks for a snapshot."""

    topic: Name


@_on_the_wire
class Stored(LinkMessage):
    """So many records of the receiver's stream of observations are on disk."""

    count: Count
    last: bool = False  # this recorder is being stopped on purpose, so keep nothing more for it


def encode(message: Message) -> bytes:
    packed: Any = msgpack.packb({"version": VERSION, "kind": message.kind, **vars(message)}, default=vars)
    return packed


def decode(frame: bytes) -> Message:
    """The message in a frame. Whatever the bytes are, the only error is `Malformed`."""
    if len(frame) > MESSAGE_LIMIT_BYTES:
        raise Malformed(f"{len(frame)} bytes is over the limit of {MESSAGE_LIMIT_BYTES}")
    try:
        fields = msgpack.unpackb(frame, use_list=False, max_array_len=ITEM_LIMIT, max_map_len=ITEM_LIMIT)
    except ValueError:
        raise Malformed("not msgpack, or over its limits") from None
    if type(fields) is not dict or type(version := fields.get("version")) is not int:
        raise Malformed("not a map with a version")
    if version != VERSION:
        raise OtherVersion(f"protocol version {version} was sent, and version {VERSION} is spoken here")
    kind = fields.get("kind")
    if type(kind) is not str or kind not in KINDS:
        raise Malformed("unknown kind")
    try:
        return KINDS[kind].model_validate(fields)
    except ValidationError as error:
        raise Malformed(f"{kind}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))[:80]!r}: {problem['msg']}"
