"""An exercise's processes, on this machine and on its hosts, as one stream of events."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from ...protocol.plugins import inherited_plugins
from ...scenarios.hosts import Host
from ..processes import Event, Processes
from .access import Access
from .remote import Remote


class Crew:
    """On leaving, no process is left here, and each host has ended its own or has been given up."""

    def __init__(self) -> None:
        self.processes = Processes()
        self.remotes: dict[str, Remote] = {}  # by the host's name
        self._links: dict[str, Remote] = {}
        self._pending: deque[Event] = deque()

    def __enter__(self) -> Self:
        self.processes.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.stop()
            for _ in self.events():
                pass
        finally:
            self.processes.__exit__(*exception)

    def reach(self, hosts: Iterable[Host], access: Access, spool_folder: Path) -> None:
        """Link up with each host and give it this process's plugins. One that fails has its `problem` set."""
        for host in hosts:
            remote = self.remotes[host.name] = Remote(host, self.processes, access, spool_folder)
            self._links[remote.link] = remote
        for remote in self.gather("hello"):
            remote.prepare(inherited_plugins())
        self.gather("prepared")

    def gather(self, kind: str, remotes: Iterable[Remote] | None = None) -> dict[Remote, Any]:
        """Wait for an answer of this kind from each host that has no problem."""
        asked = list(self.remotes.values() if remotes is None else remotes)
        while any(kind not in remote.answers and not remote.problem for remote in asked):
            self._advance()
            if any(event.kind == "interrupt" for event in self._pending):
                raise KeyboardInterrupt
        return {remote: remote.answers[kind] for remote in asked if not remote.problem}

    def stop(self) -> None:
        for name in self.processes:
            if remote := self._links.get(name):
                remote.stop()
            else:
                self.processes.dismiss(name)

    def events(self) -> Iterator[Event]:
        """What happens to the roles, until every process has exited."""
        while self.processes or self._pending:
            if self._pending:
                yield self._pending.popleft()
            else:
                self._advance()

    def _advance(self) -> None:
        for remote in self.remotes.values():
            remote.tend()
        if event := self.processes.next_event():
            remote = self._links.get(event.name)
            self._pending.extend(remote.hear(event.kind, event.value) if remote else [event])
