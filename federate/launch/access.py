"""Where an exercise listens, and the keys with which each machine gets in."""

import contextlib
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...protocol.documents import validate
from ...protocol.errors import InputError, SafsimError
from ...protocol.files import check_output
from ...protocol.ports import RTI_PORT, STANDBY_PORT, is_loopback
from ...scenarios import Scenario
from ...scenarios.hosts import Host
from ..transport.keys import Address, Keys, new_secret, public_of
from ..transport.sockets import address_towards
from .keyring import Keyring, home_folder, write_join_file
from .ssh import machine_behind

_GUESTS = "any guest"  # which no host can be called


def is_keyed(scenario: Scenario) -> bool:
    return bool(scenario.hosts or scenario.federation.address)


class Access:
    """One keyed exercise's. Only the launcher's own key and the invited machines' outlast it."""

    def __init__(self, scenario: Scenario) -> None:
        self.keyring = Keyring.open()
        self._inbox_ports = scenario.federation.inbox_ports
        self._machine, self._ip = _launcher_machine(scenario)
        self._port = scenario.federation.port or RTI_PORT
        self._secrets = {name: new_secret() for name in (None, _GUESTS, *(host.name for host in scenario.hosts))}

    @property
    def for_rti(self) -> Address:
        allowed = (*map(public_of, self._secrets.values()), *self.keyring.invited.values())
        return self._address(self._ip, self.keyring.secret_key, allowed)

    def for_roles_on(self, host: str | None) -> Address:
        return self._address(self._ip, self._secrets[host])

    def for_join_file(self, secret: str) -> Address:
        """By the launcher's name, where the scenario gives one, so that the file survives a change of address."""
        return self._address(self._machine, secret)

    @contextlib.contextmanager
    def guest_file(self) -> Iterator[Path]:
        """A join file for this exercise alone."""
        path = home_folder() / f"exercise-{self._ip}-{self._port}.join"
        write_join_file(path, "guest", self.for_roles_on(_GUESTS))
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _address(self, machine: str, secret: str, allowed: tuple[str, ...] = ()) -> Address:
        keys = Keys(
            secret_key=secret, launcher_key=self.keyring.public_key, inbox_ports=self._inbox_ports, allowed=allowed
        )
        return Address(f"tcp://{machine}:{self._port}", keys)


def invite_machines(scenario: Scenario, names: Sequence[str], folder: Path, overwrite: bool) -> list[Path]:
    """Write a join file with a new key for each name, or else for each standby host that needs one."""
    if not is_keyed(scenario):
        raise InputError(scenario.source, "stays on loopback; give it [[hosts]], or federation.address")
    access = Access(scenario)
    keyring, ports = access.keyring, {host.name: host.standby_port for host in scenario.hosts if host.standby}
    names = list(dict.fromkeys(names)) or [name for name in ports if overwrite or name not in keyring.invited]
    if not names:
        raise InputError(scenario.source, "has no standby host that needs a join file; name a machine to invite")
    paths = {validate(Host, {"name": name, "standby": "any"}, "invite").name: folder / f"{name}.join" for name in names}
    for name, path in paths.items():
        if name in keyring.invited and not overwrite:
            raise SafsimError(f"{name} is invited already; pass --overwrite to replace its key")
        check_output(path, overwrite)
    for name, path in paths.items():
        secret = new_secret()
        keyring = keyring.invite(name, public_of(secret))
        write_join_file(path, name, access.for_join_file(secret), ports.get(name, STANDBY_PORT))
        keyring.save()
    return list(paths.values())


def _launcher_machine(scenario: Scenario) -> tuple[str, str]:
    """Its name and its address. Unless the scenario says, they are this machine's on the route to the hosts."""
    if name := scenario.federation.address:
        try:
            ip = socket.gethostbyname(name)
        except (OSError, UnicodeError):
            raise InputError(scenario.source, f"no machine is called {name}", "federation.address") from None
        if ip == "0.0.0.0" or (is_loopback(ip) and not is_loopback(name)):
            cause = f"here {name} means {ip}, which no other machine can reach; give this machine's IPv4 address"
            raise InputError(scenario.source, cause, "federation.address")
        return name, ip
    routes = []
    for host in scenario.hosts:
        with contextlib.suppress(InputError):  # reaching the host will say what is wrong
            routes.append(address_towards(host.standby or machine_behind(host)))
    if not routes:
        names = ", ".join(host.standby or machine_behind(host) for host in scenario.hosts)
        cause = f"this machine has no route to {names}; check the names, or set federation.address"
        raise InputError(scenario.source, cause, "hosts")
    ip = min(routes, key=is_loopback)
    return ip, ip
