"""Federates that a person starts beside a running exercise."""

import secrets
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Federate

PATIENCE_S = 5.0  # how long a command waits for an exercise to answer


def guest_name(purpose: str) -> str:
    """A federate's name that no other has, on any machine."""
    return f"{purpose}-{secrets.token_hex(3)}"


def visit(join: str, purpose: str) -> "Federate":
    """For `with`: a federate that gives commands and takes no part in time."""
    from .base import Federate  # only now, as the command line imports this module and its help must be quick

    return Federate(join, guest_name(purpose), patience_s=PATIENCE_S)
