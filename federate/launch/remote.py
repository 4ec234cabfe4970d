"""The launcher's end of its link to one host."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...protocol.documents import validate
from ...protocol.errors import InputError
from ...protocol.files import file_stems, numbered, write_whole
from ...protocol.text import printable
from ...scenarios.hosts import Host
from ..logs import log
from ..processes import KILL_S, Event, Processes
from ..transport.keys import Address
from . import orders, ssh
from .access import Access

WARN_BEATS = 5
GRACE_S = 2.5  # after a stop, how long a host gets to send its next report


class Remote:
    """Its link is a child process, which is ssh or else the `dial` role."""

    def __init__(self, host: Host, processes: Processes, access: Access, spool_folder: Path) -> None:
        self.host, self.link = host, f"host {host.name}"
        self.problem: str | None = None  # why the link is of no more use
        self.answers: dict[str, Any] = {}  # the newest of each kind
        self._processes, self._access, self._spool_folder = processes, access, spool_folder
        self._roles: set[str] = set()  # those that have not exited
        self._has_played = False
        self._pulse = orders.Pulse()
        self._pieces: list[bytes] = []
        self._give_up_at: float | None = None
        if host.ssh:
            processes.spawn(self.link, ssh.command_for(host), detached=True)
            processes.order(self.link, {})
        elif host_key := access.keyring.invited.get(host.name):
            processes.start(self.link, "dial")
            address = Address(f"tcp://{host.standby}:{host.standby_port}", access.for_rti.keys)
            processes.order(self.link, {**address.as_orders(), "host_key": host_key})
        else:
            self.problem = "it has no join file yet; make one with `safsim invite`"

    def send(self, order: orders.HostOrder) -> None:
        self._processes.order(self.link, {"order": order.model_dump()})

    def prepare(self, plugins: Sequence[Path]) -> None:
        identity = f"{self._access.keyring.public_key} {self._access.for_rti} {self.host.name}"
        sources = zip(file_stems(path.stem for path in plugins), map(Path.read_bytes, plugins), strict=True)
        self.send(orders.Prepare(exercise=hashlib.sha256(identity.encode()).hexdigest()[:16], plugins=tuple(sources)))

    def play(self, module: str, role_orders: dict[str, Any]) -> None:
        order = {"module": module, "orders": role_orders, **self._access.for_roles_on(self.host.name).as_orders()}
        self._roles.add(role_orders["name"])
        self._has_played = True
        self.send(validate(orders.Play, order, self.link))

    def stop(self) -> None:
        if "hello" not in self.answers:
            self._processes.kill(self.link)
        elif not self._has_played:
            self._processes.dismiss(self.link)
        elif self._give_up_at is None:
            self._give_up_at = time.monotonic() + KILL_S + GRACE_S
            self.send(orders.Stop())

    def tend(self) -> None:
        """Call it often. It beats, and cuts a link that has been silent for too long."""
        if self.problem or self.link not in self._processes:
            return
        if self._give_up_at and time.monotonic() > self._give_up_at:
            self._cut(
                f"it did not answer the stop; its processes end by themselves within {orders.SILENCE_BEATS + 5} s"
            )
        elif self._pulse.is_due():
            self.send(orders.Beat())
            if self._pulse.unanswered == WARN_BEATS and self._roles:
                log.warning(f"{self.link} has fallen silent")
            elif self._pulse.unanswered > orders.SILENCE_BEATS:
                self._cut(f"it was silent for {orders.SILENCE_BEATS} s")

    def hear(self, kind: str, value: Any) -> Iterator[Event]:
        """Take in one report from the link. Gives what has happened to the host's roles."""
        if self._pulse.unanswered >= WARN_BEATS and self._roles and kind != "exit":
            log.info(f"{self.link} is back")
        self._pulse.unanswered = 0
        if self._give_up_at and kind in ("event", "piece", "spooled"):
            self._give_up_at = max(self._give_up_at, time.monotonic() + GRACE_S)
        match kind:
            case "event":
                yield from self._from_role(Event(*value))
            case "hello" if value != orders.versions():
                self.answers[kind] = value
                self._cut(f"refused: another version; it has {value}, and this machine has {orders.versions()}")
            case "piece":
                self._pieces.append(value)
            case "spooled":
                self._keep_spooled(value)
            case "stopped":
                self.answers[kind] = value
                self._processes.dismiss(self.link)
            case "error" if "stopped" not in self.answers:
                self._cut(value)
            case "exit":
                yield from self._hung_up(value)
            case _:
                self.answers[kind] = value

    def _from_role(self, event: Event) -> Iterator[Event]:
        match event.kind:
            case "page":  # on the host's loopback, so of no use to a browser here
                log.info(f"{event.name} is waiting for its driver: on {self.host.name}, open {event.value}")
            case "log":
                level, fields = event.value
                yield event._replace(value=(level, {**fields, "host": self.host.name}))
            case "error" | "lost" | "exit":
                if event.kind == "exit":
                    self._roles.discard(event.name)
                yield event._replace(value=printable(f"on {self.host.name}: {event.value}"))
            case "result":  # no other kind, such as the path of a recording, is a host's to report
                yield event

    def _keep_spooled(self, number: int) -> None:
        path = numbered(f"unconfirmed-{self.host.name}", ".mcap", self._spool_folder)
        content, self._pieces = b"".join(self._pieces), []
        try:
            write_whole(path, content)
        except InputError as error:
            log.warning(f"{error}, so what {self.host.name} spooled stays there, in {self.answers['prepared'][0]}")
            return
        self.send(orders.Fetched(number=number))
        log.info(f"fetched observations that {self.host.name} had spooled, as {path}")

    def _cut(self, problem: str) -> None:
        self.problem = self.problem or printable(problem)
        self._processes.kill(self.link)

    def _hung_up(self, cause: str) -> Iterator[Event]:
        if "stopped" in self.answers:
            return
        never_started = self.host.ssh and "hello" not in self.answers
        self._cut(ssh.advice(self.host, cause) if never_started else f"its link ended ({cause})")
        if self._roles:
            folder = self.answers["prepared"][0]
            log.warning(f"lost {self.link}: {self.problem}. What it spools stays in {folder} until its next exercise")
        for name in sorted(self._roles):
            yield Event(name, "exit", f"on {self.host.name}: {self.problem}")
