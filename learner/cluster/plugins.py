"""Takes the user's sensors and primitives to workers as source files, since numba compiles only from real modules."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...entities.plugins import load_plugins
from ...entities.programs.registry import OPERATIONS, Operation
from ...protocol.errors import InputError


class Plugin(NamedTuple):
    name: str  # of the file
    source: bytes


def _users_operations() -> list[Operation]:
    return [each for each in OPERATIONS.values() if not each.function.__module__.startswith("safsim.")]


def registered_plugins() -> tuple[Plugin, ...]:
    """The files whose sensors and primitives this process has, whether they were loaded or imported."""
    files = dict.fromkeys(Path(each.function.__code__.co_filename) for each in _users_operations())
    return tuple(Plugin(file.name, file.read_bytes()) for file in files)


def check_plugins_can_travel() -> None:
    for operation in _users_operations():
        if operation.function.__module__ == "__main__":
            raise InputError(operation.name, "is defined in the main script; for a cluster, import it from a module")


class Registries:
    """A worker's registry, which holds one run's plugins at a time. Jobs with other plugins wait their turn.

    Workers outlive runs, so the next run may have another sensor of the same name.
    """

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._loaded: dict[tuple[Plugin, ...], list[Operation]] = {}
        self._present: tuple[Plugin, ...] | None = ()
        self._jobs = 0

    @contextlib.contextmanager
    def holding(self, plugins: tuple[Plugin, ...], folder: str) -> Iterator[None]:
        with self._turn:
            self._turn.wait_for(lambda: self._present == plugins or not self._jobs)
            if self._present != plugins:
                self._change_to(plugins, folder)
            self._jobs += 1
        try:
            yield
        finally:
            with self._turn:
                self._jobs -= 1
                self._turn.notify_all()

    def _change_to(self, plugins: tuple[Plugin, ...], folder: str) -> None:
        self._present = None  # if a plugin fails, nothing is in order
        for operation in _users_operations():
            del OPERATIONS[operation.name]
        if plugins not in self._loaded:
            for plugin in plugins:
                file = Path(tempfile.mkdtemp(dir=folder), plugin.name)
                file.write_bytes(plugin.source)
                load_plugins([file])
            self._loaded[plugins] = _users_operations()
        OPERATIONS.update({operation.name: operation for operation in self._loaded[plugins]})
        self._present = plugins
