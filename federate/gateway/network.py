"""The gateway's UDP sockets. A thread empties the listening one, so that a busy step loses nothing."""

import contextlib
import errno
import select
import socket
import sys
import threading
import time
from collections import deque
from ipaddress import IPv4Address
from typing import NamedTuple

import numpy as np

from ...protocol.dis.codec import pack
from ...protocol.errors import SafsimError
from ...scenarios.dis import Dis
from .tally import Tally

BACKLOG_LIMIT_BYTES = 64 * 2**20  # of datagrams that wait for a step
DATAGRAM_OVERHEAD_BYTES = 256  # what Python spends on keeping each
SOCKET_BUFFERS_BYTES = (2**25, 2**22)  # Linux grants what it can of the first, and macOS refuses it
WAKE_S = 0.05

_ANY = "0.0.0.0"


class Heard(NamedTuple):
    packed: bytes
    arrivals: np.ndarray  # by `time.perf_counter`
    sources: tuple[tuple[str, int], ...]


class Network:
    def __init__(self, settings: Dis, tally: Tally) -> None:
        self._tally = tally
        self._backlog: deque[tuple[bytes, float, tuple[str, int]]] = deque()
        self._kept_bytes = self._taken_bytes = self._overflowed = self._overflows_noted = 0  # each has one writer
        self._closing = threading.Event()
        self._sender, self._listener = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        self._reader = threading.Thread(target=self._read, name="DIS", daemon=True)
        try:
            self._open(settings)
        except BaseException:
            self.close()
            raise
        if settings.receive:
            self._reader.start()

    def take(self, before: float) -> Heard | None:
        """The datagrams that came before then."""
        overflowed, backlog = self._overflowed, self._backlog
        words = "lost at least {} PDUs, which came faster than this machine could read them"
        self._tally.note("overflow", overflowed - self._overflows_noted, words)
        self._overflows_noted = overflowed
        taken = [backlog.popleft() for _ in range(len(backlog)) if backlog[0][1] < before]
        if not taken:
            return None
        datagrams, arrivals, sources = zip(*taken, strict=True)
        self._taken_bytes += sum(map(len, datagrams)) + DATAGRAM_OVERHEAD_BYTES * len(taken)
        return Heard(pack(datagrams), np.array(arrivals), sources)

    def send(self, datagrams: list[bytes]) -> None:
        for datagram in datagrams:
            try:
                try:
                    self._sender.send(datagram)
                except ConnectionError:  # news of the datagram before, so this one has not gone yet
                    words = f"sent at least {{}} PDUs to {self.destination} while no program was listening there"
                    self._tally.note("nobody listens", 1, words, warn=False)
                    self._sender.send(datagram)
            except OSError as error:
                self._tally.note("unsent", 1, f"could not send {{}} PDUs to {self.destination}: {error.strerror}")

    def close(self) -> None:
        self._closing.set()
        if self._reader.is_alive():
            self._reader.join()
        self._sender.close()
        self._listener.close()

    def _open(self, settings: Dis) -> None:
        address = IPv4Address(settings.address)
        own_host = settings.interface or ("127.0.0.1" if address.is_loopback else _ANY)
        try:
            self._sender.bind((own_host, 0))
        except OSError:
            raise SafsimError(f"DIS interface: {own_host} is not an address of this machine") from None
        try:
            is_shared = self._aim(settings)
            shares_host = address.is_loopback and not is_shared and settings.receive
            port = settings.send_port or (settings.port % 65_535 + 1 if shares_host else settings.port)
            self._sender.connect((settings.address, port))
        except OSError as error:
            cause = f"{error.strerror}; check `address`, or give `interface`"
            raise SafsimError(f"cannot send DIS to {settings.address}: {cause}") from None
        self.destination = f"{settings.address}:{port}"

        # Windows hears a broadcast or a group on an interface's own address, and other systems on the one sent to.
        if is_shared and sys.platform == "win32":
            host = own_host
        elif address.is_loopback or address.is_multicast:
            host = settings.address
        else:
            host = _ANY if is_shared else own_host
        self.listening = f"{host}:{settings.port}"
        if settings.receive:
            self._listen(host, settings, is_shared)

    def _aim(self, settings: Dis) -> bool:
        """Readies the sender, and says whether its address is one that several programs can share."""
        if IPv4Address(settings.address).is_multicast:
            interface = socket.inet_aton(settings.interface or _ANY)
            self._sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, interface)
            self._sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, settings.ttl)
            return True
        # Only the system knows which addresses are broadcasts. Linux refuses to connect to one; not every system does.
        with contextlib.suppress(PermissionError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind((settings.interface or _ANY, 0))
            probe.connect((settings.address, settings.port))
            if not settings.address.endswith(".255"):
                return False
        self._sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, True)
        return True

    def _listen(self, host: str, settings: Dis, is_shared: bool) -> None:
        listener = self._listener
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_shared)  # else one would starve the other
        for size in SOCKET_BUFFERS_BYTES:
            with contextlib.suppress(OSError):
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
                break
        try:
            listener.bind((host, settings.port))
            if IPv4Address(settings.address).is_multicast:
                group = socket.inet_aton(settings.address) + socket.inet_aton(settings.interface or _ANY)
                listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
        except OSError as error:
            advice = "; choose another port, or share this one by broadcast or multicast"
            cause = f"{error.strerror}{advice * (error.errno == errno.EADDRINUSE)}"
            raise SafsimError(f"cannot listen for DIS on {self.listening}: {cause}") from None

    def _read(self) -> None:
        receive, keep, clock = self._listener.recvfrom, self._backlog.append, time.perf_counter
        own = self._sender.getsockname()
        while not self._closing.is_set():
            try:
                datagram, source = receive(65_535)
            except BlockingIOError:
                select.select([self._listener], [], [], WAKE_S)
            except OSError:
                self._closing.wait(WAKE_S)  # the network is down for now
            else:
                if source == own:
                    continue
                if self._kept_bytes - self._taken_bytes > BACKLOG_LIMIT_BYTES:
                    self._overflowed += 1
                else:
                    self._kept_bytes += len(datagram) + DATAGRAM_OVERHEAD_BYTES
                    keep((datagram, clock(), source))
