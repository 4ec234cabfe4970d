"""What all messages share: their limits, the types of their fields, and the one encoder and decoder."""

from typing import Annotated, Any, ClassVar, TypeVar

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


class Fields(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Message(Fields):
    kind: ClassVar[str]


Kind = TypeVar("Kind", bound=Message)


def on_the_wire(message_type: type[Kind]) -> type[Kind]:
    message_type.kind = message_type.__name__.lower()
    KINDS[message_type.kind] = message_type
    return message_type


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
