"""CURVE keys, addresses that carry them, and the join files that hold both."""

import contextlib
import struct
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import zmq
from pydantic import AfterValidator, Field, model_validator
from zmq.utils import z85

from ...protocol import messages
from ...protocol.documents import Model, from_toml
from ...protocol.errors import InputError
from ...protocol.files import read_text
from ...protocol.ports import INBOX_PORTS, STANDBY_PORT, Port, PortRange

KEY_FILE_BYTES = 2**20


def _checked(key: str) -> str:
    """The message does not repeat what was given, which may be most of a secret."""
    with contextlib.suppress(ValueError, KeyError, struct.error):
        if len(z85.decode(key)) == 32:
            return key
    raise ValueError("not a whole key; copy the file again")


Key = Annotated[str, AfterValidator(_checked)]
SecretKey = Annotated[Key, Field(repr=False)]


def new_secret() -> str:
    return zmq.curve_keypair()[1].decode()


def public_of(secret: str) -> str:
    return zmq.curve_public(secret.encode()).decode()


def check_private(path: Path) -> None:
    """As ssh does. On Windows a user's own folders are private already."""
    if sys.platform != "win32" and path.stat().st_mode & 0o077:
        raise InputError(path, "holds a secret key, but is open to other users; make it private with `chmod 600`")


class Keys(Model):
    """What one machine needs to take part in a keyed exercise."""

    secret_key: SecretKey
    launcher_key: Key  # public; the RTI has the same
    inbox_ports: PortRange = INBOX_PORTS
    allowed: tuple[Key, ...] = ()  # for one who listens: the public keys to let in


class Address(str):
    """Reads as tcp://host:port, and also holds the keys that it takes."""

    keys: Keys | None

    def __new__(cls, text: str, keys: Keys | None = None) -> Self:
        address = super().__new__(cls, text)
        address.keys = keys
        return address

    @property
    def host(self) -> str:
        return self.removeprefix("tcp://").rpartition(":")[0]

    @property
    def allowed(self) -> tuple[str, ...]:
        return self.keys.allowed if self.keys else ()

    def as_orders(self) -> dict[str, Any]:
        """For a role, through a pipe: the keys are on no command line, and in no environment."""
        return {"address": str(self), "keys": self.keys and self.keys.model_dump()}


class JoinFile(Model):
    format: Literal["safsim-join"]
    version: Literal[1]
    name: messages.Name
    address: messages.Address  # the RTI's
    inbox_ports: PortRange = INBOX_PORTS
    standby_port: Port = STANDBY_PORT
    launcher_key: Key
    secret_key: SecretKey

    @model_validator(mode="before")
    @classmethod
    def _check_format(cls, table: Any) -> Any:
        if table.get("format") != "safsim-join":
            raise ValueError("not a safsim join file")
        return table

    @classmethod
    def read(cls, path: Path) -> Self:
        join_file = from_toml(cls, read_text(path, KEY_FILE_BYTES), path)
        check_private(path)
        return join_file

    @property
    def keys(self) -> Keys:
        return Keys(secret_key=self.secret_key, launcher_key=self.launcher_key, inbox_ports=self.inbox_ports)


def locate(text: str) -> Address:
    """The exercise that an address, or the path of a join file, stands for."""
    if isinstance(text, Address):
        return text
    if text.startswith("tcp://"):
        return Address(text)
    if not Path(text).is_file():
        raise InputError(text, "not an address such as tcp://127.0.0.1:5600, and not a join file")
    join_file = JoinFile.read(Path(text))
    return Address(join_file.address, join_file.keys)
