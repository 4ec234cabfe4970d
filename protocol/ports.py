"""The addresses and TCP ports of an exercise that spans machines. docs/machines.md lists the ports for firewalls."""

import contextlib
import ipaddress
from typing import Annotated

from pydantic import AfterValidator, Field

STANDBY_PORT = 5599
RTI_PORT = 5600
INBOX_PORTS = (5601, 5699)


def _in_order(ports: tuple[int, int]) -> tuple[int, int]:
    if ports[0] > ports[1]:
        raise ValueError("give the lowest port, and then the highest")
    return ports


Port = Annotated[int, Field(ge=1, le=65535)]
PortRange = Annotated[tuple[Port, Port], AfterValidator(_in_order)]


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
