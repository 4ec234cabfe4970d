"""The launcher's own key, the machines that it has invited, and the join files that it writes."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

import typer
from pydantic import Field

from ...protocol.documents import Model, from_json
from ...protocol.errors import InputError, SafsimError
from ...protocol.files import read_text, write_whole
from ...protocol.messages import Name
from ...protocol.ports import STANDBY_PORT
from ..transport.keys import KEY_FILE_BYTES, Address, Key, SecretKey, check_private, new_secret, public_of

INVITED_LIMIT = 512
HOME_ADVICE = "set SAFSIM_HOME to a folder that you can write to"
_NO_HOME = Path("/nonexistent")  # as a system gives to users who have none


def home_folder() -> Path:
    """Where this user's keys and spooled observations are kept."""
    if chosen := os.environ.get("SAFSIM_HOME"):
        return Path(chosen).absolute()
    usual = Path(typer.get_app_dir("safsim", roaming=False))
    return usual if usual.is_absolute() else _NO_HOME  # or a folder called ~ would be made wherever the user is


class Keyring(Model):
    version: Literal[1] = 1
    secret_key: SecretKey
    invited: Annotated[dict[Name, Key], Field(max_length=INVITED_LIMIT)] = Field(default={})  # public

    @classmethod
    def open(cls) -> Self:
        """This user's, which the first call makes."""
        if not (path := _keyring_path()).exists():
            try:
                cls(secret_key=new_secret()).save()
            except InputError as error:
                raise SafsimError(f"{error}; {HOME_ADVICE}") from None
        check_private(path)
        return from_json(cls, read_text(path, KEY_FILE_BYTES), path)

    def save(self) -> None:
        write_whole(_keyring_path(), self.model_dump_json(indent=1), overwrite=True, private=True)

    def invite(self, name: str, public_key: str) -> Self:
        invited = {**self.invited, name: public_key}
        if len(invited) > INVITED_LIMIT:
            raise SafsimError(f"{INVITED_LIMIT} machines are invited already; revoke some")
        return self.model_copy(update={"invited": invited})

    def revoke(self, name: str) -> Self:
        if name not in self.invited:
            raise SafsimError(f"{name!r} is not among the invited machines ({', '.join(self.invited) or 'none'})")
        return self.model_copy(update={"invited": {each: key for each, key in self.invited.items() if each != name}})

    @property
    def public_key(self) -> str:
        return public_of(self.secret_key)


def write_join_file(path: Path, name: str, address: Address, standby_port: int = STANDBY_PORT) -> None:
    """Z85 has no quotation mark or backslash, so a key needs no escaping."""
    assert address.keys
    lines = (
        "# This holds a secret key. Whoever can read it can join this launcher's exercises.",
        'format = "safsim-join"',
        "version = 1",
        f'name = "{name}"',
        f'address = "{address}"',
        f"inbox_ports = {list(address.keys.inbox_ports)}",
        f"standby_port = {standby_port}",
        f'launcher_key = "{address.keys.launcher_key}"',
        f'secret_key = "{address.keys.secret_key}"',
    )
    write_whole(path, "\n".join(lines) + "\n", overwrite=True, private=True)


def _keyring_path() -> Path:
    return home_folder() / "keys.json"
