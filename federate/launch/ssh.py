"""The system's ssh, as the launcher uses it. The user's own configuration and keys apply."""

import shutil
import subprocess

from ...protocol.errors import SafsimError
from ...scenarios.hosts import Host
from .orders import CONNECT_S, SILENCE_BEATS

_OPTIONS = (
    "BatchMode=yes",  # several hosts cannot share one terminal to ask for passwords
    f"ConnectTimeout={CONNECT_S}",
    "ServerAliveInterval=5",  # so that, on a cut link, it ends even if the launcher is no longer there to end it
    f"ServerAliveCountMax={SILENCE_BEATS // 5 + 1}",
    "RemoteCommand=none",
)


def command_for(host: Host) -> list[str]:
    options = [word for option in _OPTIONS for word in ("-o", option)]
    return [_program(), "-T", *options, "--", str(host.ssh), host.safsim, "host"]


def machine_behind(host: Host) -> str:
    """The name or address that ssh would connect to."""
    command = [_program(), "-G", "--", str(host.ssh)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    names = (line.removeprefix("hostname ") for line in done.stdout.splitlines() if line.startswith("hostname "))
    return next(names, str(host.ssh))


def advice(host: Host, cause: str) -> str:
    """What to fix, given how ssh ended before safsim had answered."""
    if cause.startswith("exit status 255"):  # ssh's own failures
        return f"ssh failed ({cause}); make `ssh {host.ssh}` work with no question asked"
    return f"`{host.safsim}` did not start there ({cause}); install safsim, or give its path as this host's `safsim`"


def _program() -> str:
    if program := shutil.which("ssh"):
        return program
    raise SafsimError("there is no ssh on this machine; install OpenSSH's client, or reach the hosts with `standby`")
