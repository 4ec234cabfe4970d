"""All that a launcher can ask of a host. None of it names a program, a module of its choice, or a path."""

import importlib.metadata
import time
from typing import Annotated, Literal

from pydantic import Field

from ...protocol import messages
from ...protocol.documents import Model
from ...protocol.messages import Count, Name, Text
from ..transport.keys import Key, Keys

BEAT_S = 1.0
SILENCE_BEATS = 30  # after which each end gives the other up; a federate has as much patience with the RTI
CONNECT_S = 10


def versions() -> str:
    """What two machines must have in common."""
    return f"safsim {importlib.metadata.version('safsim')} (protocol version {messages.VERSION})"


class Pulse:
    """Times one end's beats, and counts the other's silence in them, so that time spent suspended does not count."""

    def __init__(self) -> None:
        self.unanswered = 0
        self._due_at = time.monotonic() + BEAT_S

    def is_due(self) -> bool:
        if (now := time.monotonic()) < self._due_at:
            return False
        self._due_at = now + BEAT_S
        self.unanswered += 1
        return True


class Beat(Model):
    kind: Literal["beat"] = "beat"


class Prepare(Model):
    """Answered with "prepared": the spool folder, and how many files earlier exercises left in it."""

    kind: Literal["prepare"] = "prepare"
    exercise: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]  # the same for each run by one launcher at one address
    plugins: tuple[tuple[Annotated[str, Field(pattern=r"^[\w-]{1,64}$")], bytes], ...] = ()  # stems and sources


class RoleOrders(Model):
    name: Name
    spool_folder: Literal["."]
    part: Count | None = None
    parts: Count | None = None
    compiles_first: bool | None = None
    seat: Count | None = None
    driver: Text | None = None


class Play(Model):
    kind: Literal["play"] = "play"
    module: Literal["saf", "station", "gateway"]
    orders: RoleOrders
    address: messages.Address
    keys: Keys


class Stop(Model):
    """Answered with each spooled file, in pieces, and then "stopped"."""

    kind: Literal["stop"] = "stop"


class Fetched(Model):
    """The launcher has this file on disk, so the host can let it go."""

    kind: Literal["fetched"] = "fetched"
    number: Count


class TellTime(Model):
    kind: Literal["time"] = "time"


class Listen(Model):
    """Open so many trial inboxes. Answered with "listening"."""

    kind: Literal["listen"] = "listen"
    address: messages.Address
    keys: Keys
    count: Count


class Call(Model):
    """Try to get into each of these sockets. Answered with "called"."""

    kind: Literal["call"] = "call"
    keys: Keys
    listeners: tuple[tuple[messages.Address, Key], ...]


HostOrder = Beat | Prepare | Play | Stop | Fetched | TellTime | Listen | Call


class Envelope(Model):
    order: Annotated[HostOrder, Field(discriminator="kind")]
