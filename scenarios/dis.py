"""The [dis] table of a scenario: how a gateway joins the exercise to a DIS network. See docs/dis.md."""

from ipaddress import IPv4Address
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..protocol.dis.entity_types import USUAL_KINDS, Domain, Kind
from ..protocol.dis.ids import LAST_NUMBER, parse_pattern
from ..protocol.documents import Model
from ..protocol.ports import Port


def _checked_pattern(text: str) -> str:
    parse_pattern(text)
    return text


def _checked_entity(text: str) -> str:
    text = text.strip()
    if text.count(":") == 2 and "*" not in text:
        return _checked_pattern(text)
    if "*" in text or not (text.isascii() and 1 <= len(text) <= 11):
        raise ValueError(
            f"{text!r} is neither one entity, such as 1:3001:105, nor a marking of 1 to 11 ASCII characters"
        )
    return text


def _checked_address(text: str) -> str:
    try:
        return str(IPv4Address("127.0.0.1" if text.lower() == "localhost" else text))
    except ValueError:
        raise ValueError(f"{text!r} is not an IPv4 address such as 192.168.1.255; the port is given apart") from None


Address = Annotated[str, AfterValidator(_checked_address)]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_checked_pattern)], ...], Field(max_length=256)]
Operators = dict[Annotated[str, Field(min_length=1, max_length=200)], Annotated[str, AfterValidator(_checked_entity)]]


class Dis(Model):
    address: Address = "127.0.0.1"  # to send to: a host, a broadcast address or a multicast group
    port: Port = 3000
    send_port: Port | None = None  # `port`, or the next one on loopback, where two programs cannot share a port
    interface: Address | None = None  # this machine's own address on the DIS network
    ttl: Annotated[int, Field(ge=0, le=255)] = 1  # of multicast

    exercise: Annotated[int, Field(ge=0, le=255)] = 1
    site: Annotated[int, Field(ge=1, le=LAST_NUMBER)] = 1
    application: Annotated[int, Field(ge=1, le=LAST_NUMBER)] = 7300

    send: bool = True
    version: Literal[5, 6, 7] = 7
    timestamps: Literal["relative", "absolute"] = "relative"
    bundle: bool = False  # not every receiver reads past a datagram's first PDU
    position_threshold: Annotated[float, Field(ge=0.01, le=100)] = 1.0  # m
    orientation_threshold: Annotated[float, Field(ge=0.1, le=90)] = 3.0  # degrees
    heartbeat: Annotated[float, Field(ge=0.1, le=600)] = 5.0  # s

    receive: bool = True
    kinds: tuple[Kind, ...] = USUAL_KINDS
    domains: tuple[Domain, ...] = ()  # empty means all, as it does in `only`
    only: Patterns = ()
    ignore: Patterns = ()
    radius: Annotated[float, Field(gt=0, le=2e6)] = 750_000.0  # m from the origin; this takes in the largest map
    timeout: Annotated[float, Field(ge=0.5, le=3600)] | None = None  # s; by default it depends on the entity

    obey_commands: bool = False  # outside start, freeze and remove
    operators: Annotated[Operators, Field(max_length=32)] = Field(default={})  # an entity or a marking, by driver
