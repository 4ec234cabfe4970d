"""The command that joins an exercise to DIS."""

import sys
from typing import Annotated, Any

import typer

from ....protocol.errors import InputError
from ...guests import guest_name
from ..terminal import INTERRUPTED
from .joining import Join

commands = typer.Typer()


def _option(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


@commands.command()
def gateway(
    context: typer.Context,
    join: Join,
    address: Annotated[str | None, _option("IP", "A host, a broadcast address or a multicast group.")] = None,
    port: Annotated[int | None, _option("N", "The UDP port; 3000 by default.")] = None,
    send_port: Annotated[int | None, _option("N", "Another port to send to; on loopback, the next one.")] = None,
    interface: Annotated[str | None, _option("IP", "This machine's address on the DIS network.")] = None,
    ttl: Annotated[int | None, _option("N", "How many routers multicast may pass; 1 by default.")] = None,
    exercise: Annotated[int | None, _option("N", "The DIS exercise number; 1 by default.")] = None,
    site: Annotated[int | None, _option("N", "Our site number.")] = None,
    application: Annotated[int | None, _option("N", "Our application number.")] = None,
    version: Annotated[int | None, _option("N", "The version to send: 5, 6 or 7.")] = None,
    timestamps: Annotated[str | None, _option("KIND", "relative, or absolute with a synchronised clock.")] = None,
    bundle: Annotated[bool | None, typer.Option("--bundle/--no-bundle", help="Send several PDUs a datagram.")] = None,
    position_threshold: Annotated[float | None, _option("M", "A receiver's greatest error; 1 by default.")] = None,
    orientation_threshold: Annotated[float | None, _option("DEGREES", "Likewise; 3 by default.")] = None,
    heartbeat: Annotated[float | None, _option("S", "Send each entity at least so often; 5 by default.")] = None,
    send: Annotated[bool | None, typer.Option("--send/--no-send", help="Send our entities.")] = None,
    receive: Annotated[bool | None, typer.Option("--receive/--no-receive", help="Bring in outside ones.")] = None,
    kinds: Annotated[list[str] | None, _option("KIND", "Bring in this kind, such as platform; repeat it.")] = None,
    domains: Annotated[list[str] | None, _option("DOMAIN", "Bring in this domain, such as land; repeat it.")] = None,
    radius: Annotated[float | None, _option("M", "Drop entities that are further from the origin.")] = None,
    only: Annotated[list[str] | None, _option("S:A:E", "Bring in only these, such as 1:3001:*.")] = None,
    ignore: Annotated[list[str] | None, _option("S:A:E", "Leave these out.")] = None,
    timeout: Annotated[float | None, _option("S", "Drop an outside entity that is silent for so long.")] = None,
    operator: Annotated[
        list[str] | None, _option("NAME=ENTITY", "Record this entity's driving: anna=1:3001:105, or a marking.")
    ] = None,
) -> None:
    """Join a running exercise to a DIS network, and show what is heard and dropped.

    Options replace the keys of the scenario's [dis] table. With no address, it stays on loopback.
    """
    from ....protocol.documents import validate
    from ....scenarios.dis import Dis

    given = context.params | {"operators": operator and _by_name(operator)}  # the options are named as the keys are
    settings = {key: value for key, value in given.items() if key in Dis.model_fields and value not in (None, (), [])}
    validate(Dis, settings, "gateway")

    from ...gateway.terminal import GatewayInTerminal

    try:
        GatewayInTerminal(join, guest_name("gateway"), settings).run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _by_name(operators: list[str]) -> dict[str, str]:
    for text in operators:
        if "=" not in text:
            raise InputError("--operator", f"{text!r} is not NAME=ENTITY, such as anna=1:3001:105 or anna=Truck1")
    return dict(text.split("=", 1) for text in operators)
