"""The exercises that this user has launched on this machine, so that joining one needs no address.

Each has a note in the user's own folder, which its launcher keeps locked. So one that was killed is not listed.
"""

import contextlib
import io
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

from ...protocol.errors import SafsimError
from ...protocol.locks import try_lock
from ...protocol.text import printable
from .keyring import home_folder


@contextlib.contextmanager
def listed(address: str, name: str) -> Iterator[None]:
    """A user who has no folder to write to gets no note, and gives the address."""
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(OSError):
            (folder := _folder()).mkdir(0o700, parents=True, exist_ok=True)
            path = folder / secrets.token_hex(8)
            cleanup.callback(_remove, path)
            note = cleanup.enter_context(io.FileIO(path, "x"))
            try_lock(note)
            note.seek(0)
            note.write(f"{address}\n{name}".encode())
        yield


def running_exercise() -> str:
    """The address, or the join file, of the one exercise that this user is running on this machine."""
    exercises = dict(_live_notes())
    if not exercises:
        raise SafsimError("you are running no exercise on this machine; start one with `safsim run`, or give --join")
    if len(exercises) > 1:
        choices = ", ".join(f"--join {address} ({name})" for address, name in sorted(exercises.items()))
        raise SafsimError(printable(f"you are running {len(exercises)} exercises; choose one of {choices}"))
    return next(iter(exercises))


def _live_notes() -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):
        for path in _folder().iterdir():
            with contextlib.suppress(OSError), io.FileIO(path) as note:  # its exercise may just have ended
                address, _, name = note.readall().decode(errors="replace").partition("\n")
                is_stale = bool(address) and try_lock(note)  # an empty one is about to be locked
                note.close()
                if is_stale:
                    _remove(path)
                elif address:
                    yield address, name


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # Windows refuses while another program reads it, and a later look removes it
        path.unlink()


def _folder() -> Path:
    return home_folder() / "running" / socket.gethostname()  # a lab's machines may share one home
