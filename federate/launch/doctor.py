"""Checks that a scenario's hosts are ready for it, and says what to fix."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...protocol.errors import SafsimError
from ...protocol.text import printable
from ...scenarios import Scenario
from ..transport.keys import Keys
from . import orders
from .access import Access, is_keyed
from .cast import default_roles
from .crew import Crew
from .remote import Remote
from .trial import Listener, Trial, try_calling

HERE = "this machine"
LAUNCHERS_OWN = 3  # inboxes that it may add to the scenario's: a recorder's, a console's and a learner's
CLOCK_READINGS = 3


class Finding(NamedTuple):
    machine: str
    check: str
    ok: bool
    text: str


def examine(scenario: Scenario) -> Iterator[Finding]:
    """Does all that a launch does, with the same links, keys and ports, but starts no role."""
    if not is_keyed(scenario):
        yield Finding(HERE, "hosts", True, "the scenario names none, so the exercise stays on loopback")
        return
    access = Access(scenario)
    needs = Counter(role.host for role in default_roles(scenario, None, None, False))
    with Crew() as crew, Trial() as trial:
        crew.reach(scenario.hosts, access, Path())
        reached = [remote for remote in crew.remotes.values() if not remote.problem]
        for remote in crew.remotes.values():
            yield from _examine_link(crew, remote)
        listeners: dict[str, list[Listener]] = {}
        try:
            rti = trial.open_rti(access.for_rti)
            listeners[HERE] = [rti, *trial.open_inboxes(access.for_rti, needs[None] + LAUNCHERS_OWN)]
            yield Finding(HERE, "ports", True, f"the RTI can listen at {access.for_rti}")
        except SafsimError as error:
            advice = "end what is using the port, or change the scenario's [federation] table"
            yield Finding(HERE, "ports", False, f"{error}; {advice}")
        for remote in reached:
            keys = _keys(access, remote.host.name).model_copy(update={"allowed": access.for_rti.allowed})
            remote.send(orders.Listen(address=access.for_rti, keys=keys, count=needs[remote.host.name]))
        listeners |= {remote.host.name: each for remote, each in crew.gather("listening").items()}
        yield from _examine_paths(crew, access, listeners)
        yield from (Finding(each.host.name, "ports", False, each.problem) for each in reached if each.problem)


def _examine_link(crew: Crew, remote: Remote) -> Iterator[Finding]:
    host = remote.host
    if "hello" in remote.answers:
        way = f"ssh {host.ssh}" if host.ssh else f"its standing command at {host.standby}:{host.standby_port}"
        yield Finding(host.name, "reach", True, f"through {way}")
        yield Finding(host.name, "version", remote.answers["hello"] == orders.versions(), _version_text(remote))
    if remote.problem:
        if "hello" not in remote.answers:
            yield Finding(host.name, "reach", False, remote.problem)
        elif remote.answers["hello"] == orders.versions():
            yield Finding(host.name, "plugins", False, remote.problem)
        return
    if readings := [reading for _ in range(CLOCK_READINGS) for reading in _read_clock(crew, remote)]:
        round_trip_s, offset_s = min(readings)
        text = f"offset {offset_s:+.2f} s, which does no harm; round trip {round_trip_s * 1000:.0f} ms"
        yield Finding(host.name, "clock", True, text)
    folder, waiting = remote.answers["prepared"]
    if waiting:
        text = f"files of observations in {folder}: {waiting}; the end of its next exercise fetches them"
        yield Finding(host.name, "spool", True, printable(text))


def _version_text(remote: Remote) -> str:
    theirs, ours = printable(str(remote.answers["hello"])), orders.versions()
    return theirs if theirs == ours else f"it has {theirs}; install {ours}, which this machine has"


def _read_clock(crew: Crew, remote: Remote) -> list[tuple[float, float]]:
    """The round trip and the offset, in seconds; nothing if the host has gone."""
    remote.answers.pop("time", None)
    asked = time.time()
    remote.send(orders.TellTime())
    answers = crew.gather("time", [remote]).values()
    heard = time.time()
    return [(heard - asked, theirs - (asked + heard) / 2) for theirs in answers]


def _examine_paths(crew: Crew, access: Access, listeners: dict[str, list[Listener]]) -> Iterator[Finding]:
    """Every machine calls every other, because states go straight from one federate to another."""
    targets = {
        caller: [(name, listener) for name, each in listeners.items() if name != caller for listener in each]
        for caller in (HERE, *crew.remotes)
    }
    for name, remote in crew.remotes.items():
        if not remote.problem:
            remote.send(orders.Call(keys=_keys(access, name), listeners=tuple(each for _, each in targets[name])))
    outcomes = {HERE: try_calling(_keys(access, None), [each for _, each in targets[HERE]])}
    outcomes |= {remote.host.name: each for remote, each in crew.gather("called").items()}
    lowest, highest = _keys(access, None).inbox_ports
    for caller, causes in outcomes.items():
        failed: dict[tuple[str, str], str] = {}
        for (name, (address, _)), cause in zip(targets[caller], causes, strict=True):
            ports = (
                f"port {address.rpartition(':')[2]}" if address == access.for_rti else f"ports {lowest} to {highest}"
            )
            if cause:
                failed.setdefault((name, ports), f"cannot reach {name} at {address} ({printable(cause)})")
        for (name, ports), text in failed.items():
            advice = ", or correct federation.address" if name == HERE else ""
            yield Finding(caller, "paths", False, f"{text}; open TCP {ports} on {name}{advice}")
        if causes and not failed:
            yield Finding(caller, "paths", True, f"reaches {', '.join(dict(targets[caller]))}")


def _keys(access: Access, host: str | None) -> Keys:
    keys = access.for_roles_on(host).keys
    assert keys
    return keys
