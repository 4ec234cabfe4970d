"""Which processes an exercise has, and on which machine each runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...protocol.errors import SafsimError
from ...scenarios import Scenario
from ...scenarios.hosts import SAF_LIMIT, Federation, Host

RTI = "rti"


@dataclass(frozen=True)
class Role:
    """One process of an exercise. It calls `play(tether, address, **orders)` in a module of `roles`."""

    name: str  # under which it joins
    module: str
    orders: Mapping[str, Any] = field(default_factory=dict)
    expected: bool = True  # time waits for it to be ready
    host: str | None = None  # or else the launcher's machine

    @property
    def is_stand_in(self) -> bool:
        return self.module == "station" and "driver" not in self.orders


LEARNER = Role("learner", "learner", {"folder": "agents"}, expected=False)


def instructors_roles(listen: str) -> list[Role]:
    return [Role("console", "console", {"listen": listen}), LEARNER]


def default_roles(scenario: Scenario, federates: int | None, record: Path | None, overwrite: bool) -> list[Role]:
    hosts, parts = scenario.hosts, _saf_count(scenario) if federates is None else federates
    if not 1 <= parts <= SAF_LIMIT:
        raise SafsimError(f"an exercise has 1 to {SAF_LIMIT} SAF federates, not {parts}")

    def placed(name: str, module: str, host: Host | None, **orders: Any) -> Role:
        folder = Path() if host else spool_folder(record)  # a host runs its roles in its own spool folder
        orders |= {"name": name, "spool_folder": str(folder)}
        return Role(name, module, orders, host=host.name if host else None)

    homes = _saf_homes(hosts, parts)
    roles = [
        placed(f"saf-{part + 1}", "saf", host, part=part, parts=parts, compiles_first=homes.index(host) == part)
        for part, host in enumerate(homes)
    ]
    for seat, operator in enumerate(scenario.operators):
        host = next((each for each in hosts if operator.name in (*each.stand_ins, *each.stations)), None)
        person = {"driver": operator.name} if host and operator.name in host.stations else {}
        roles.append(placed(station_name(seat), "station", host, seat=seat, **person))
    if scenario.dis:
        roles.append(placed("gateway", "gateway", next((each for each in hosts if each.gateway), None)))
    if record:
        roles.append(Role("recorder", "recorder", {"path": str(record), "overwrite": overwrite}))
    return roles


def stand_ins(scenario: Scenario, roles: Mapping[str, Role]) -> list[str]:
    """The operators whom these roles script."""
    seats = ((operator, roles.get(station_name(seat))) for seat, operator in enumerate(scenario.operators))
    return [operator.name for operator, role in seats if role and role.is_stand_in]


def station_name(seat: int) -> str:
    return f"station-{seat + 1}"


def spool_folder(record: Path | None) -> Path:
    return record.parent if record else Path()


def on_one_machine(scenario: Scenario) -> Scenario:
    """The same exercise, with as many SAFs, on loopback."""
    return scenario.model_copy(update={"hosts": (), "federation": Federation(federates=_saf_count(scenario))})


def _saf_count(scenario: Scenario) -> int:
    return max(scenario.federation.federates, sum(host.safs for host in scenario.hosts))


def _saf_homes(hosts: Sequence[Host], parts: int) -> list[Host | None]:
    """The launcher runs those that no host asks for. Too few are dealt out in turn. Each host's are consecutive."""
    dealt = [host for turn in range(SAF_LIMIT) for host in hosts if turn < host.safs][:parts]
    return [*[None] * (parts - len(dealt)), *sorted(dealt, key=hosts.index)]
