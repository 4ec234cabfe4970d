"""What an exercise's processes have reported, and the summary that follows from it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...protocol.classes import ENTITIES
from ...protocol.counters import Counters
from ...protocol.errors import SafsimError
from ...protocol.records import state_digest
from ..logs import log
from ..processes import Event
from .cast import RTI, Role

_TOO_LATE = "refused: the exercise has ended"


@dataclass(frozen=True)
class Summary:
    steps: int
    stepping_seconds: float  # wall time, without start-up
    counters: dict[str, Any]  # the fleets' and the stations', together
    state_digest: str | None  # None if a federate was lost, was behind at the end, or missed some traffic
    stand_ins: list[str]  # the operators who are scripted
    recording: Path | None
    recordings: list[Path]  # that one, and one more after each reset
    injected: list[int]  # the entity of each injection
    evicted: list[str]  # those of the exercise's own processes that it lost
    rejoined: list[str]  # those that were evicted, came back and went on
    restarted: list[str]  # and those that died, were started again, and lasted to the end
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

    def check_complete(self) -> None:
        if self.evicted:
            raise SafsimError(f"the exercise is incomplete: it went on without {', '.join(self.evicted)}")

    def as_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "counters"}
        files = {"recording": self.recording and str(self.recording), "recordings": list(map(str, self.recordings))}
        return {**self.counters, **fields, **files}


@dataclass
class Reports:
    roles: Mapping[str, Role]
    began: bool = False
    interrupted: bool = False
    failure: str | None = None  # the first, since later ones usually follow from it
    late_errors: dict[str, str] = field(default_factory=dict)  # by role, since the stop
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    injected: dict[int, int] = field(default_factory=dict)  # entities, by the number of their injection
    recordings: list[Path] = field(default_factory=list)
    restarted: set[str] = field(default_factory=set)

    @property
    def is_over(self) -> bool:
        return bool(self.failure or self.interrupted or RTI in self.results)

    def note(self, event: Event) -> None:
        match event.kind:
            case "step":
                self.began |= event.value >= 0
            case "log" if self.began or not self.is_over:
                level, fields = event.value
                getattr(log, level)(**fields)
            case "answer" if event.value["done"]:
                self.injected[event.value["request"]] = event.value["entity"]
            case "answer" if not self.interrupted:
                self._fail(f"an agent could not be injected: {event.value['reason']}")
            case "recording" if Path(event.value) not in self.recordings:
                self.recordings.append(Path(event.value))
            case "result":
                self.results[event.name] = event.value or {}
            case "interrupt":
                self.interrupted = True
            case "error" if event.value.endswith(_TOO_LATE):  # it woke, or started, while the RTI was saying goodbye
                log.warning("came only after the end", federate=event.name)
            case "error" if self.is_over:
                self.late_errors[event.name] = event.value
            case "error":
                self._fail(event.value)
            # Once time runs, a federate that dies or loses the RTI is evicted, and the exercise goes on without it.
            case "lost" if self.began and not self.is_over:
                log.warning(f"has stopped: {event.value}", federate=event.name)
            case "lost" if not self.is_over:
                self._fail(f"{event.name} could not join: {event.value}; `safsim doctor` checks the way there")
            case "exit" if event.name not in self.results and (event.name == RTI or not self.began):
                if not self.interrupted:
                    self._fail(f"the process {event.name} ended unexpectedly ({event.value})")

    def summary(self, stand_ins: list[str], record: Path | None) -> Summary:
        self._raise_any_failure()
        simulators = [result for result in self.results.values() if "counters" in result]
        faults = {name: Counter(result.get("faults")) for name, result in self.results.items()}
        if RTI not in self.results or (self.interrupted and not simulators):
            raise KeyboardInterrupt
        outcome, restarted = self.results[RTI], self.restarted & self.results.keys()
        expected = [name for name, role in self.roles.items() if role.expected and name not in restarted]
        rejoined = [
            name
            for name in expected
            if name in faults
            and faults[name]["evictions"] >= outcome["evicted"].count(name) > 0
            and not self.roles[name].is_stand_in  # which comes back only to hand over its observations
        ]
        lost = {*outcome["evicted"], *(self.roles.keys() - self.results.keys())} - {*rejoined}
        evicted = [name for name in expected if name in lost]
        disturbed = (name for name in self.results if name in rejoined or faults[name]["missed"])
        is_disturbed = any("counters" in self.results[name] for name in disturbed)
        is_repeatable = not (evicted or is_disturbed or {*outcome["behind"]} & {*expected})
        states = ENTITIES.unpack(b"".join(result["states"] for result in simulators))
        return Summary(
            steps=outcome["steps"],
            stepping_seconds=outcome["stepping_seconds"],
            counters=sum((Counters(**result["counters"]) for result in simulators), Counters()).summary(),
            state_digest=state_digest(states) if is_repeatable else None,
            stand_ins=stand_ins,
            recording=record,
            recordings=self.recordings,
            injected=[entity for _, entity in sorted(self.injected.items())],
            evicted=evicted,
            rejoined=rejoined,
            restarted=sorted(restarted),
            interrupted=self.interrupted,
            faults=dict(sum(faults.values(), Counter())),
        )

    def _raise_any_failure(self) -> None:
        if self.failure:
            raise SafsimError(self.failure)
        for name, message in self.late_errors.items():
            if name not in self.results.get(RTI, {}).get("evicted", ()):
                raise SafsimError(message)
            log.warning(f"could not come back: {message}", federate=name)  # the summary counts it as lost already

    def _fail(self, message: str) -> None:
        self.failure = self.failure or message
