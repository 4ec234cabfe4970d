"""How every command joins a running exercise."""

import secrets
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ...base import Federate

PATIENCE_S = 5.0  # how long a command waits for an exercise to answer

_OPTION = typer.Option(
    "--join", metavar="ADDRESS", help="The address that `safsim run` printed or, across machines, a join file."
)
Join = Annotated[str, _OPTION]
OptionalJoin = Annotated[str | None, _OPTION]


def guest_name(purpose: str) -> str:
    """A federate's name that no other has, on any machine."""
    return f"{purpose}-{secrets.token_hex(3)}"


def visit(join: str, purpose: str) -> "Federate":
    """For `with`: a federate that gives commands and takes no part in time."""
    from ...base import Federate

    return Federate(join, guest_name(purpose), patience_s=PATIENCE_S)
