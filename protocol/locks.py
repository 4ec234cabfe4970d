"""A lock on a file, which ends with its process however that ends."""

import contextlib
import io
import sys


def try_lock(file: io.FileIO) -> bool:
    """False if it is held through another opening of the file. Closing this one releases it."""
    with contextlib.suppress(OSError):  # some network file systems have no locks
        try:
            if sys.platform == "win32":
                import msvcrt

                file.seek(2**42)  # far past the data, because Windows keeps readers out of what is locked
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
    return True
