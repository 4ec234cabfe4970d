"""Runs one scenario as an exercise: a process for each role, and one summary at the end."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..protocol import messages
from ..protocol.errors import InputError, SafsimError
from ..protocol.files import check_output
from ..scenarios import Scenario
from .launch.access import Access, is_keyed
from .launch.cast import RTI, Role, default_roles, spool_folder, stand_ins
from .launch.crew import Crew
from .launch.running import listed
from .launch.summary import Reports, Summary
from .logs import log
from .processes import Event
from .transport.keys import Address
from .transport.sockets import ANY_LOOPBACK_PORT

if TYPE_CHECKING:
    from ..entities.agent import Agent

__all__ = ["Injection", "Role", "Summary", "run_exercise"]

RESTART_LIMIT = 3  # of a recorder, within the time below
RESTART_WINDOW_S = 60.0


@dataclass(frozen=True)
class Injection:
    """An agent that joins the running exercise in a new vehicle, three steps after `step` or as soon as it has room."""

    agent: "Agent"
    step: int = 0
    vehicle: str = "car"
    near: tuple[float, float] | None = None  # m east and north
    observed: bool = False  # publish what it observes, as a station does

    def command(self, request: int = 0) -> messages.Create:
        fields = vars(self) | {"agent": self.agent.to_json(), "request": request}
        try:
            return messages.Create.model_validate(fields, strict=False)
        except ValidationError as error:
            raise InputError("injection", messages.first_problem(error)) from None


def run_exercise(
    scenario: Scenario,
    *,
    lockstep: bool = False,
    federates: int | None = None,
    record: Path | None = None,
    overwrite: bool = False,
    injections: Sequence[Injection] = (),
    address: str | None = None,
    expect: Sequence[str] = (),
    roles: Sequence[Role] = (),
    on_address: Callable[[str], None] = lambda address: None,
    on_progress: Callable[[int, int], None] = lambda step, last_step: None,
    on_report: Callable[[str, str, Any], None] = lambda name, kind, value: None,
) -> Summary:
    """Run an exercise to its end, or to Ctrl-C. Raises `SafsimError` if one of its processes reports a failure.

    `federates` counts SAF processes. `roles` are started too, and time also waits for your own federates if they are
    named in `expect`; either takes the place of a default role of its name. `address` is for an exercise on loopback.
    `on_address` hears what `--join` takes, and `on_report` hears what every role reports.
    """
    own = [role for role in default_roles(scenario, federates, record, overwrite) if role.name not in expect]
    cast = {role.name: role for role in (*own, *roles)}
    if outside := [each.step for each in injections if not 0 <= each.step <= scenario.steps]:
        raise SafsimError(f"an agent cannot be injected at step {outside[0]} of an exercise of {scenario.steps} steps")
    if record:
        check_output(record, overwrite)
    settings = {
        "lockstep": lockstep,
        "last_step": scenario.steps,
        "expect": [*(name for name, role in cast.items() if role.expected), *expect],
        "scenario": scenario.to_json(),
        "commands": [messages.encode(injection.command(number)) for number, injection in enumerate(injections)],
    }
    reports = Reports(cast)
    with Crew() as crew, contextlib.ExitStack() as files:
        launch = _Launch(crew, scenario, reports)
        launch.start(address, settings, spool_folder(record))
        for event in crew.events():
            reports.note(event)
            if reports.is_over:
                crew.stop()
            elif event.kind == "address":
                launch.cue(event.value)
                join = str(files.enter_context(launch.access.guest_file())) if launch.access else event.value
                files.enter_context(listed(join, scenario.name))
                on_address(join)
            elif event.kind == "exit":
                launch.replace_dead_recorder(event)
            if event.kind == "step" and reports.began:
                on_progress(event.value, scenario.steps)
            on_report(*event)
    for path in reports.recordings:
        _complete(path)
    summary = reports.summary(stand_ins(scenario, cast), record)
    on_progress(summary.steps, summary.steps)
    return summary


def _complete(recording: Path) -> None:
    """Take in what was spooled, and give it the index that a recorder which died could not."""
    from ..protocol.recording import recover  # slow to import

    try:
        if added := recover(recording):
            log.info(f"took {added:,} spooled observations into {recording}")
    except InputError as error:
        log.warning(f"{error}; run `safsim recover` on it when that is put right")


class _Launch:
    """Starts the RTI and each role on its machine."""

    def __init__(self, crew: Crew, scenario: Scenario, reports: Reports) -> None:
        self._crew, self._scenario, self._reports = crew, scenario, reports
        self.access = Access(scenario) if is_keyed(scenario) else None
        self._address = Address("")  # for the roles on this machine
        self._restarts: list[float] = []

    def start(self, address: str | None, settings: Mapping[str, Any], spool_folder: Path) -> None:
        processes, roles = self._crew.processes, self._reports.roles.values()
        if self.access:
            used = {role.host for role in roles}
            self._crew.reach([host for host in self._scenario.hosts if host.name in used], self.access, spool_folder)
            if failed := [f"{each.link}: {each.problem}" for each in self._crew.remotes.values() if each.problem]:
                raise SafsimError("\n".join(failed))
        processes.start(RTI, "rti")
        for role in roles:
            if not role.host:
                processes.start(role.name, role.module)
        port = self._scenario.federation.port
        on_loopback = Address(address or (f"tcp://127.0.0.1:{port}" if port else ANY_LOOPBACK_PORT))
        processes.order(RTI, {**settings, **(self.access.for_rti if self.access else on_loopback).as_orders()})

    def cue(self, address: str) -> None:
        """Send every role to the RTI, which is now listening."""
        self._address = self.access.for_roles_on(None) if self.access else Address(address)
        for role in self._reports.roles.values():
            if role.host:
                self._crew.remotes[role.host].play(role.module, dict(role.orders))
            else:
                self._crew.processes.order(role.name, {**role.orders, **self._address.as_orders()})

    def replace_dead_recorder(self, exit_: Event) -> None:
        role, now = self._reports.roles.get(exit_.name), time.monotonic()
        if not role or role.module != "recorder" or role.name in self._reports.results:
            return
        self._restarts = [each for each in self._restarts if now - each < RESTART_WINDOW_S]
        if len(self._restarts) >= RESTART_LIMIT:
            log.error(f"keeps dying ({exit_.value}), so senders will spool their observations", federate=role.name)
            return
        log.warning(f"died ({exit_.value}), and is being started again", federate=role.name)
        self._restarts.append(now)
        self._reports.restarted.add(role.name)
        self._crew.processes.start(role.name, role.module)
        self._crew.processes.order(role.name, {**role.orders, "resume": True, **self._address.as_orders()})
