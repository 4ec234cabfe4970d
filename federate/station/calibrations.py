"""Wheels' and gamepads' calibrations. They are kept in a file, as a browser would forget them when the port changes."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ...protocol.documents import Model, from_json
from ...protocol.errors import InputError
from ...protocol.files import read_text, write_whole
from ..launch.keyring import home_folder

FILE_LIMIT_BYTES = 2**20
DEVICE_LIMIT = 32  # the newest are kept

DeviceName = Annotated[str, Field(max_length=300)]
Reading = Annotated[float, Field(ge=-4, le=4)]


class Travel(Model):
    """One way that an axis or a button moves."""

    device: DeviceName  # pedals are often a device of their own
    source: Literal["axes", "buttons"]
    index: Annotated[int, Field(ge=0, lt=256)]
    rest: Reading
    full: Reading
    dead: Annotated[float, Field(ge=0, le=0.5)]  # the share of the travel that counts as rest


class Calibration(Model):
    left: Travel
    right: Travel
    throttle: Travel
    brake: Travel


class _File(Model):
    version: Literal[1] = 1
    calibrations: tuple[Calibration, ...] = ()  # newest first


def default_path() -> Path:
    return home_folder() / "controls.json"


def load(path: Path) -> tuple[Calibration, ...]:
    if not path.exists():
        return ()
    try:
        return from_json(_File, read_text(path, FILE_LIMIT_BYTES), path).calibrations
    except InputError as error:
        raise InputError(path, f"{str(error).removeprefix(f'{path}: ')}; delete it to calibrate afresh") from None


def remember(path: Path, calibration: Calibration) -> tuple[Calibration, ...]:
    """In place of any earlier one of the same wheel. Gives all that are remembered."""
    others = (each for each in load(path) if each.left.device != calibration.left.device)
    file = _File(calibrations=(calibration, *others)[:DEVICE_LIMIT])
    write_whole(path, file.model_dump_json(indent=2) + "\n", overwrite=True)
    return file.calibrations
