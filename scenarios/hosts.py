"""The machines of an exercise, what runs on each, and the ports between them."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ..protocol.documents import Model
from ..protocol.ports import INBOX_PORTS, STANDBY_PORT, Port, PortRange

SAF_LIMIT = 64


def _like(pattern: str, description: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r:.60} is not {description}")
        return text

    return AfterValidator(check)


HostName = Annotated[str, _like(r"[A-Za-z0-9][\w.-]{0,31}", "a name of up to 32 letters, digits, dots and dashes")]
Machine = Annotated[str, _like(r"\w[\w.-]{0,252}", "a machine's name or IPv4 address, without a port")]
# Neither of these can become an option of ssh, nor a second word in the host's shell.
Destination = Annotated[str, _like(r"\w[\w.@:/-]{0,300}", "what ssh takes: a name, user@name or ssh://user@name:port")]
Program = Annotated[str, _like(r"[\w/~.][\w/~.:\\+@-]{0,500}", "the path of one program, without spaces")]


class Federation(Model):
    federates: Annotated[int, Field(ge=1, le=SAF_LIMIT)] = 1  # SAF processes
    address: Machine | None = None  # the launcher's, as other machines reach it
    port: Port | None = None  # the RTI's: any on loopback, and otherwise RTI_PORT
    inbox_ports: PortRange = INBOX_PORTS  # away from loopback, each federate listens on one of these


class Host(Model):
    """Another machine, reached through `ssh` or through its standing command."""

    name: HostName
    ssh: Destination | None = None
    safsim: Program = "safsim"  # where ssh finds it
    standby: Machine | None = None
    standby_port: Port = STANDBY_PORT
    safs: Annotated[int, Field(ge=0, le=SAF_LIMIT)] = 0
    stand_ins: tuple[str, ...] = ()  # operators, by name, whose scripted stand-in runs here
    stations: tuple[str, ...] = ()  # and those for whom a person drives here
    gateway: bool = False

    @model_validator(mode="after")
    def _check_way_in(self) -> Self:
        if (self.ssh is None) == (self.standby is None):
            raise ValueError('give one of ssh = "user@machine" and standby = "machine"')
        return self


def check_hosts(hosts: Sequence[Host], operators: Collection[str], has_gateway: bool) -> None:
    """Raises ValueError unless each thing that the hosts run exists, and has one place."""
    if len({host.name.lower() for host in hosts}) < len(hosts):
        raise ValueError("hosts: each needs a name of its own")
    if (safs := sum(host.safs for host in hosts)) > SAF_LIMIT:
        raise ValueError(f"hosts: {safs} SAFs are over the limit of {SAF_LIMIT}")
    if sum(host.gateway for host in hosts) > has_gateway:
        raise ValueError(
            "hosts: only one can run the gateway" if has_gateway else "hosts: a gateway needs a [dis] table"
        )
    seated: set[str] = set()
    for number, host in enumerate(hosts, 1):
        for name in (*host.stand_ins, *host.stations):
            if name not in operators:
                raise ValueError(f"hosts[{number}]: {name!r:.60} is not an operator ({', '.join(operators) or 'none'})")
            if name in seated:
                raise ValueError(f"hosts[{number}]: the operator {name!r:.60} already has a place")
            seated.add(name)
