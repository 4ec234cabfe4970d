"""Runs one scenario as an exercise: a process for each role, and one summary at the end."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..protocol import messages
from ..protocol.classes import ENTITIES
from ..protocol.counters import Counters
from ..protocol.errors import InputError, SafsimError
from ..protocol.files import check_output
from ..protocol.records import state_digest
from .logs import log
from .processes import Event, Processes
from .transport.sockets import ANY_LOOPBACK_PORT

if TYPE_CHECKING:
    from ..entities.agent import Agent
    from ..scenarios import Scenario

SAF_LIMIT = 64
_RTI = "rti"


@dataclass(frozen=True)
class Role:
    """One process of an exercise. It calls `play(tether, address, **orders)` in a module of `roles`."""

    name: str  # under which it joins
    module: str
    orders: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Injection:
    """An agent that joins the running exercise in a new vehicle, at the first step from `step` on that has room."""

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


@dataclass(frozen=True)
class Summary:
    steps: int
    stepping_seconds: float  # wall time, without start-up
    counters: dict[str, Any]  # the fleets' and the stations', together
    state_digest: str | None  # None if a federate was evicted, or had not finished the last step
    stand_ins: list[str]  # the operators who are scripted
    recording: Path | None
    injected: list[int]  # the entity of each injection
    evicted: list[str]  # those of the exercise's own processes that it lost
    interrupted: bool
    faults: dict[str, int]  # messages that were dropped or missed, and the like

    @property
    def vehicle_steps(self) -> int:
        return self.counters["vehicle_steps"]

    @property
    def collisions(self) -> int:
        return self.counters["collisions"]

    @property
    def mean_speed(self) -> float:
        return self.counters["mean_speed"]

    def as_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "counters"}
        return {**self.counters, **fields, "recording": self.recording and str(self.recording)}


def run_exercise(
    scenario: "Scenario",
    *,
    lockstep: bool = False,
    federates: int | None = None,
    record: Path | None = None,
    overwrite: bool = False,
    injections: Sequence[Injection] = (),
    address: str = ANY_LOOPBACK_PORT,
    expect: Sequence[str] = (),
    roles: Sequence[Role] = (),
    on_address: Callable[[str], None] = lambda address: None,
    on_progress: Callable[[int, int], None] = lambda step, last_step: None,
    on_report: Callable[[str, str, Any], None] = lambda name, kind, value: None,
) -> Summary:
    """Run an exercise to its end, or to Ctrl-C. Raises `SafsimError` if one of its processes reports a failure.

    `federates` counts SAF processes. The exercise also waits for your own federates, if they are named in `expect`.
    `roles` are started too, each in place of any default role of its name. `on_report` hears what every role reports.
    """
    parts = scenario.federation.federates if federates is None else federates
    if not 1 <= parts <= SAF_LIMIT:
        raise SafsimError(f"an exercise has 1 to {SAF_LIMIT} SAF federates, not {parts}")
    if outside := [each.step for each in injections if not 0 <= each.step <= scenario.steps]:
        raise SafsimError(f"an agent cannot be injected at step {outside[0]} of an exercise of {scenario.steps} steps")
    if record:
        check_output(record, overwrite)
    commands = [messages.encode(injection.command(number)) for number, injection in enumerate(injections)]
    cast = {role.name: role for role in (*_default_roles(scenario, parts, record, overwrite), *roles)}
    with Processes() as processes:
        processes.start(_RTI, "rti")
        for role in cast.values():
            processes.start(role.name, role.module)
        settings = {"address": address, "lockstep": lockstep, "last_step": scenario.steps, "expect": [*cast, *expect]}
        processes.order(_RTI, {**settings, "scenario": scenario.to_json(), "commands": commands})
        run = _Run(processes)
        for event in processes.events():
            run.note(event)
            on_report(*event)
            if event.kind == "address":
                for role in cast.values():
                    processes.order(role.name, {"address": event.value, **role.orders})
                on_address(event.value)
            elif event.kind == "step" and run.began:
                on_progress(event.value, scenario.steps)
    replaced = {role.name for role in roles}
    stand_ins = [each.name for seat, each in enumerate(scenario.operators, 1) if f"station-{seat}" not in replaced]
    summary = run.summary(list(cast), stand_ins, record)
    on_progress(summary.steps, summary.steps)
    return summary


def _default_roles(scenario: "Scenario", parts: int, record: Path | None, overwrite: bool) -> list[Role]:
    shares = [(f"saf-{part + 1}", "saf", {"part": part, "parts": parts}) for part in range(parts)]
    seats = [(f"station-{seat + 1}", "station", {"seat": seat}) for seat in range(len(scenario.operators))]
    spool_folder = str(record.parent if record else Path())
    roles = [
        Role(name, module, {"name": name, "spool_folder": spool_folder, **own}) for name, module, own in shares + seats
    ]
    if record:
        roles.append(Role("recorder", "recorder", {"path": str(record), "overwrite": overwrite}))
    return roles


@dataclass
class _Run:
    """What the processes have reported so far."""

    processes: Processes
    began: bool = False
    interrupted: bool = False
    failure: str | None = None  # the first, since later ones usually follow from it
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    injected: dict[int, int] = field(default_factory=dict)  # entities, by the number of their injection

    def note(self, event: Event) -> None:
        match event.kind:
            case "step":
                self.began |= event.value >= 0
            case "log" if self.began or not (self.failure or self.interrupted):
                level, fields = event.value
                getattr(log, level)(**fields)
            case "answer" if event.value["done"]:
                self.injected[event.value["request"]] = event.value["entity"]
            case "answer" if not self.interrupted:
                self._fail(f"an agent could not be injected: {event.value['reason']}")
            case "result":
                self.results[event.name] = event.value or {}
                if event.name == _RTI:
                    self.processes.stop()
            case "interrupt":
                self.interrupted = True
                self.processes.stop()
            case "error":
                self._fail(event.value)
            # Once time runs, a federate that dies is evicted, and the exercise goes on without it.
            case "exit" if event.name not in self.results and (event.name == _RTI or not self.began):
                if not self.interrupted:
                    self._fail(f"the process {event.name} ended unexpectedly ({event.value})")

    def summary(self, names: list[str], stand_ins: list[str], record: Path | None) -> Summary:
        if self.failure:
            raise SafsimError(self.failure)
        simulators = [result for result in self.results.values() if "counters" in result]
        if _RTI not in self.results or (self.interrupted and not simulators):
            raise KeyboardInterrupt
        outcome = self.results[_RTI]
        evicted = [name for name in names if name in outcome["evicted"] or name not in self.results]
        states = ENTITIES.unpack(b"".join(result["states"] for result in simulators))
        return Summary(
            steps=outcome["steps"],
            stepping_seconds=outcome["stepping_seconds"],
            counters=sum((Counters(**result["counters"]) for result in simulators), Counters()).summary(),
            state_digest=None if evicted or {*outcome["behind"]} & {*names} else state_digest(states),
            stand_ins=stand_ins,
            recording=record,
            injected=[entity for _, entity in sorted(self.injected.items())],
            evicted=evicted,
            interrupted=self.interrupted,
            faults=dict(sum((Counter(result.get("faults", {})) for result in self.results.values()), Counter())),
        )

    def _fail(self, message: str) -> None:
        self.failure = self.failure or message
        self.processes.stop()
