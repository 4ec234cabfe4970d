"""How every command joins a running exercise."""

import secrets
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ...base import Federate

PATIENCE_S = 5.0  # how long a command waits for an exercise to answer

_ADDRESS = "The address that `safsim run` printed or, across machines, a join file."


def _own_exercise() -> str:
    from ...launch.running import running_exercise

    return running_exercise()


Join = Annotated[
    str,
    typer.Option(
        "--join",
        metavar="ADDRESS",
        help=f"{_ADDRESS} Default: the exercise that you are running on this machine.",
        default_factory=_own_exercise,
        show_default=False,
    ),
]
OptionalJoin = Annotated[str | None, typer.Option("--join", metavar="ADDRESS", help=_ADDRESS)]


def guest_name(purpose: str) -> str:
    """A federate's name that no other has, on any machine."""
    return f"{purpose}-{secrets.token_hex(3)}"


def visit(join: str, purpose: str) -> "Federate":
    """For `with`: a federate that gives commands and takes no part in time."""
    from ...base import Federate

    return Federate(join, guest_name(purpose), patience_s=PATIENCE_S)
