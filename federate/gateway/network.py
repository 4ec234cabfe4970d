"""The gateway's UDP sockets, for unicast, broadcast and multicast."""

import contextlib
import errno
import socket
import sys
from ipaddress import IPv4Address

from ...protocol.errors import SafsimError
from ...scenarios.dis import Dis
from .reader import Heard, Reader
from .tally import Tally

SOCKET_BUFFERS_BYTES = (2**25, 2**22)  # Linux grants what it can of the first, and macOS refuses it

_ANY = "0.0.0.0"


class Network:
    def __init__(self, settings: Dis, tally: Tally) -> None:
        self._tally = tally
        self._sender, self._listener = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        self._reader: Reader | None = None
        try:
            self._open(settings)
        except BaseException:
            self.close()
            raise

    def take(self, before: float) -> Heard | None:
        """The datagrams that came before then."""
        if not self._reader:
            return None
        words = "lost at least {} PDUs that came faster than they could be read; on Linux, raise net.core.rmem_max"
        self._tally.note("overflow", self._reader.lost - self._tally.counts["overflow"], words)
        return self._reader.take(before)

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
        if self._reader:
            self._reader.stop()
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
        reader = Reader(listener, self._sender.getsockname())
        reader.start()
        self._reader = reader
