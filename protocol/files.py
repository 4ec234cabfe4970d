"""Reading and writing users' files without losing any."""

import contextlib
import itertools
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from .errors import InputError


@contextlib.contextmanager
def file_errors(path: Path, done: Literal["read", "written"]) -> Iterator[None]:
    """Within this, an error of the system says that the file cannot be read, or written."""
    try:
        yield
    except OSError as error:
        raise InputError(path, f"cannot be {done} ({error.strerror})") from None


def read_text(path: Path, limit_bytes: int) -> str:
    """The text of a small UTF-8 file, with or without a byte-order mark."""
    with file_errors(path, "read"):
        if path.stat().st_size > limit_bytes:
            raise InputError(path, f"larger than the limit of {limit_bytes / 2**20:g} MiB")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(path, "not UTF-8 text; save it as UTF-8", f"byte {error.start}") from None


def numbered(stem: str, suffix: str = "", folder: Path = Path()) -> Path:
    """The first of stem-001, stem-002 and so on that does not exist yet."""
    paths = (folder / f"{stem}-{number:03d}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def file_stems(names: Iterable[str]) -> list[str]:
    """File names for users' text that are safe, and distinct even where letter case is ignored."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "unnamed"
        choices = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        stems.append(next(choice for choice in choices if choice.lower() not in map(str.lower, stems)))
    return stems


def check_output(path: Path, overwrite: bool) -> None:
    """Refuse, before any work is spent, an output that would replace a file or could not be written."""
    if path.is_dir():
        raise InputError(path, "is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(path, "already exists; choose another name, or pass --overwrite")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(path, f"its folder cannot be made ({error.strerror})") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(path, "its folder cannot be written to")


def write_whole(
    path: Path, content: str | bytes | Iterable[str], overwrite: bool = False, private: bool = False
) -> None:
    """Write a file so that a crash leaves the old content or the new, never part of either. It may come in parts.

    A `private` one is at no moment readable by other users.
    """
    check_output(path, overwrite)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    mode = 0o600 if private else 0o666
    try:
        with file_errors(path, "written"):
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                for part in [content] if isinstance(content, str | bytes) else content:
                    file.write(part.encode() if isinstance(part, str) else part)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
