"""The TCP ports of an exercise that spans machines. docs/machines.md lists them for firewalls."""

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
