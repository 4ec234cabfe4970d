"""Machines for tests: this one with a standing command on loopback, and a lab of network namespaces with real sshd."""

import contextlib
import getpass
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from commands import SAFSIM, in_this_process, is_running
from ports import free_port
from waiting import until

WAIT_S = 400  # a role may have to compile
PROGRAMS = "unshare", "nsenter", "ip", "nft", "ssh", "ssh-keygen", "sshd", "vde_switch", "wirefilter"
ADDRESSES = {"launcher": "192.0.2.1", "alpha": "192.0.2.2", "bravo": "192.0.2.3"}


class Command:
    """A program in the background."""

    def __init__(self, words, folder, env):
        self._out, self._err = (Path(folder, f"{stream}-{id(self)}") for stream in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, words)), stdin=subprocess.PIPE, stdout=out, stderr=err, cwd=folder, env=env
            )

    out = property(lambda self: self._out.read_text())
    err = property(lambda self: self._err.read_text())

    def wait_for(self, pattern):
        until(lambda: self.process.poll() is not None or re.search(pattern, self.err))
        found = re.search(pattern, self.err)
        assert found, self.err
        return found

    def finish(self, status=0, seconds=WAIT_S):
        assert self.process.wait(seconds) == status, self.out + self.err
        assert "Traceback" not in self.err, self.err
        return self

    def close(self):
        self.process.kill()
        self.process.communicate()


class Machine:
    """A folder, a home for keys, and the processes that have that home."""

    def __init__(self, folder, cleanup):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir(parents=True)
        self.env = os.environ | {"SAFSIM_HOME": str(self.home)}
        self.prefix, self._cleanup = [], cleanup

    def start(self, *words):
        command = Command([*self.prefix, *words], self.folder, self.env)
        self._cleanup.callback(command.close)
        return command

    def safsim(self, *words):
        return self.start(SAFSIM, *words)

    def processes(self):
        """The words of each one's command line, by its id."""
        if sys.platform != "linux":
            pytest.skip("finds processes through /proc")
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_own = f"SAFSIM_HOME={self.home}\0".encode() in (folder / "environ").read_bytes()
                if is_own and is_running(folder.name):
                    found[int(folder.name)] = (folder / "cmdline").read_text().split("\0")[:-1]
        return found

    def pids(self, word):
        return [pid for pid, words in self.processes().items() if word in words and "nsenter" not in words]

    def roles(self):
        return sorted(words[-1] for words in self.processes().values() if "safsim.federate.roles" in words)


class Site:
    """A launcher and one host, `annex`, which talk over loopback."""

    def __init__(self, folder, cleanup):
        self.launcher, self.annex = Machine(folder / "launcher", cleanup), Machine(folder / "annex", cleanup)
        self.port, self.standby_port = free_port(), free_port()
        self.scenario, self.join_file = self.launcher.folder / "site.toml", self.annex.folder / "annex.join"

    def write(self, more=""):
        self.scenario.write_text(f"""
            duration = 600
            map.grid = {{}}
            federation.port = {self.port}
            federation.inbox_ports = [25601, 25699]
            populations = [{{ count = 12 }}]
            operators = [{{ name = "bot" }}]
            {more}
            [[hosts]]
            name = "annex"
            standby = "127.0.0.1"
            standby_port = {self.standby_port}
            safs = 1
            stand_ins = ["bot"]
        """)

    def invite(self):
        with mock.patch.dict(os.environ, self.launcher.env):
            in_this_process("invite", self.scenario, "--out", self.annex.folder)

    def stand_by(self, *options):
        standby = self.annex.safsim("standby", "annex.join", "--no-browser", *options)
        standby.wait_for("standing by")
        return standby

    def run(self, *options):
        return self.launcher.safsim("run", "site.toml", "--no-browser", "--json", *options)


class Lab:
    """Three machines on a bridge. Each, and the bridge, has namespaces of its own that end with the test."""

    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup
        self.switch, _ = self._isolate("switch")
        self._shell(self.switch, "ip link add lan type bridge; ip link set lan up")
        self.machines = {}
        for name, address in ADDRESSES.items():
            machine, pid = self.machines[name], _ = self._isolate(name)
            cable = ["ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", str(pid)]
            subprocess.run([*self.switch.prefix[:2], *cable], check=True)
            self._shell(self.switch, f"ip link set {name} master lan up")
            self._shell(machine, f"ip link set lo up; ip addr add {address}/24 dev eth0; ip link set eth0 up")
        self.launcher, self.alpha, self.bravo = self.machines.values()
        self._set_up_ssh()

    def filter(self, machine, table, rule):
        """Apply an nftables rule to what arrives at a machine, until `unfilter`."""
        chain = f"chain arrivals {{ type filter hook input priority 0; iifname eth0 {rule}; }}"
        self._shell(machine, f"nft 'table ip {table} {{ {chain}; }}'")

    def unfilter(self, machine, table):
        """Gives how many packets the rule's counter saw."""
        listing = self._shell(machine, f"nft list table ip {table}; nft delete table ip {table}")
        return sum(map(int, re.findall(r"packets (\d+)", listing)))

    @contextlib.contextmanager
    def cut_off(self, name):
        for each, machine in self.machines.items():
            self.filter(machine, "cut", "drop" if each == name else f"ip saddr {ADDRESSES[name]} drop")
        yield
        for machine in self.machines.values():
            self.unfilter(machine, "cut")

    def delay(self, one_way_ms):
        """Half on each machine's cable. Not every kernel has netem, so a pair of taps and a wirefilter do it."""
        sockets = self._cleanup.enter_context(tempfile.TemporaryDirectory())  # their paths must be short
        for name in self.machines:
            self._shell(
                self.switch,
                f"""ip tuntap add {name}-a mode tap; ip tuntap add {name}-b mode tap; ip link add {name}-c type bridge
                ip link set {name} master {name}-c; ip link set {name}-a master {name}-c up; ip link set {name}-c up
                ip link set {name}-b master lan up
                vde_switch --daemon --hub --tap {name}-a --sock {sockets}/{name} </dev/null >/dev/null 2>&1""",
            )
            until(Path(sockets, name, "ctl").exists)
            self.switch.start("wirefilter", "-v", f"{sockets}/{name}:tap://{name}-b", "-d", one_way_ms / 2)
        until(lambda: "NO-CARRIER" not in self._shell(self.switch, "ip link"))

    def left_running(self):
        """What safsim started, on any machine."""
        commands = (words for machine in self.machines.values() for words in machine.processes().values())
        return [words for words in commands if any("safsim" in Path(word).name for word in words)]

    def _isolate(self, name):
        """When its `cat` ends, at the latest with pytest, the kernel ends all that is in the namespaces."""
        machine = Machine(self.folder / name, self._cleanup)
        isolation = "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
        holder = machine.start("unshare", *isolation, "sh", "-c", "mount -t tmpfs none /run && echo up >&2 && exec cat")
        until(lambda: holder.process.poll() is not None or holder.err == "up\n")
        if holder.err != "up\n":
            pytest.skip(f"no privilege to make namespaces: {holder.err.strip()}")
        spaces = f"/proc/{holder.process.pid}/ns"
        machine.prefix = ["nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        machine.prefix.append(f"--wd={machine.folder}")
        return machine, holder.process.pid

    def _shell(self, machine, script):
        return machine.start("sh", "-ec", script).finish().out

    def _set_up_ssh(self):
        keys = self.folder
        for name in ("user", "server"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name], check=True)
        (keys / "known").write_text(f"* {(keys / 'server.pub').read_text()}")
        aliases = "".join(f"Host {name}\nHostName {ADDRESSES[name]}\n" for name in ("alpha", "bravo"))
        (keys / "config").write_text(f"""{aliases}Host *
            User {getpass.getuser()}
            IdentityFile {keys}/user
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {keys}/known
            GlobalKnownHostsFile /dev/null
        """)
        (keys / "bin").mkdir()
        (keys / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {keys}/config "$@"\n')
        (keys / "bin/ssh").chmod(0o755)
        self.launcher.env["PATH"] = f"{keys}/bin:{os.environ['PATH']}"
        inherited = [f'"{name}={value}"' for name, value in os.environ.items() if name.startswith(("NUMBA_", "PYTHON"))]
        for machine in (self.alpha, self.bravo):
            (machine.home / ".bashrc").write_text("echo Welcome to the lab\n")  # as on many real machines
            (machine.folder / "sshd_config").write_text(f"""
                HostKey {keys}/server
                AuthorizedKeysFile {keys}/user.pub
                AuthenticationMethods publickey
                StrictModes no
                UsePAM no
                PermitUserRC no
                PidFile none
                SetEnv HOME={machine.home} SAFSIM_HOME={machine.home} PATH={SAFSIM.parent}:/bin {" ".join(inherited)}
            """)
            script = f"mkdir /run/sshd; exec {shutil.which('sshd')} -D -e -f {machine.folder}/sshd_config"
            machine.start("sh", "-ec", script).wait_for("Server listening")


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as cleanup:
        site = Site(tmp_path, cleanup)
        site.write()
        yield site


@pytest.fixture
def lab(tmp_path):
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    with contextlib.ExitStack() as cleanup:
        yield Lab(tmp_path, cleanup)
