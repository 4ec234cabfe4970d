"""A thread that empties a UDP socket, so that a busy step loses nothing.

Python would need the GIL back after each datagram, and could wait 5 ms for it. So a kernel calls the system itself.
"""

import contextlib
import ctypes
import select
import socket
import sys
import threading
import time
from collections import deque
from ipaddress import IPv4Address
from typing import Any, NamedTuple

import numpy as np

from ...protocol.jit import kernel

BACKLOG_LIMIT_BYTES = 64 * 2**20  # of datagrams that wait for a step
OVERHEAD_BYTES = 1024  # of keeping what one reading gave
LARGEST_BYTES = 65_535
WAKE_S = 0.05
REST_S = 0.001  # between readings, so that each is worth its cost

_SO_MEMINFO, _DROPS = 55, 8  # Linux's option, and the place in its answer
_SOURCE = np.dtype([("family", "u2"), ("port", ">u2"), ("host", ">u4"), ("zero", "u8")])  # a sockaddr_in


class Heard(NamedTuple):
    packed: bytes
    arrivals: np.ndarray  # of each datagram, by `time.perf_counter`
    hosts: np.ndarray

    def source(self, datagram: int) -> str:
        return str(IPv4Address(int(self.hosts[datagram])))


class Reader(threading.Thread):
    def __init__(self, listener: socket.socket, own: tuple[str, int]) -> None:
        """The socket does not block. What comes from `own` is this program's broadcast coming back, and is left out."""
        super().__init__(name="DIS", daemon=True)
        self._listener = listener
        self._own = np.array([(0, own[1], int(IPv4Address(own[0])), 0)], _SOURCE).view(np.uint16)
        self._buffer, self._sources = np.empty(2**22, np.uint8), np.empty(2**14, _SOURCE)
        library = ctypes.WinDLL("ws2_32") if sys.platform == "win32" else ctypes.CDLL(None)
        self._recvfrom = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_ssize_t] * 6)(("recvfrom", library))
        self._backlog: deque[Heard] = deque()
        self._kept_bytes = self._taken_bytes = self._overflowed = 0  # each has one writer
        self._closing = threading.Event()
        self._read()  # loads the kernel

    @property
    def lost(self) -> int:
        """Datagrams that overflowed the backlog or, where the system tells, the socket."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # sandboxes and emulators of Linux lack the option
                answer = self._listener.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 4 * (_DROPS + 1))
                return self._overflowed + int(np.frombuffer(answer, np.uint32)[_DROPS])
        return self._overflowed

    def take(self, before: float) -> Heard | None:
        """The datagrams that came before then."""
        taken = []
        while self._backlog and self._backlog[0].arrivals[0] < before:
            taken.append(self._backlog.popleft())
        if not taken:
            return None
        self._taken_bytes += sum(map(_size, taken))
        packed, arrivals, hosts = zip(*taken, strict=True)
        return Heard(b"".join(packed), np.concatenate(arrivals), np.concatenate(hosts))

    def run(self) -> None:
        while not self._closing.is_set():
            if select.select([self._listener], [], [], WAKE_S)[0]:
                self._read()
                time.sleep(REST_S)

    def stop(self) -> None:
        self._closing.set()
        self.join()

    def _read(self) -> None:
        sources = self._sources.view(np.uint16).reshape(len(self._sources), -1)
        size = np.zeros(1, np.int32)
        used, count = _drain(self._recvfrom, self._listener.fileno(), self._buffer, sources, size, self._own)
        if self._kept_bytes - self._taken_bytes > BACKLOG_LIMIT_BYTES:
            self._overflowed += count
        elif count:
            hosts = self._sources["host"][:count].copy()
            heard = Heard(self._buffer[:used].tobytes(), np.full(count, time.perf_counter()), hosts)
            self._kept_bytes += _size(heard)
            self._backlog.append(heard)


def _size(heard: Heard) -> int:
    return len(heard.packed) + heard.arrivals.nbytes + heard.hosts.nbytes + OVERHEAD_BYTES


@kernel
def _drain(
    recvfrom: Any, handle: int, packed: np.ndarray, sources: np.ndarray, size: np.ndarray, own: np.ndarray
) -> tuple[int, int]:
    """Packs the datagrams that are waiting, as far as there is room. Returns their bytes and their number."""
    used = count = 0
    while count < len(sources) and used + 2 + LARGEST_BYTES <= len(packed):
        source, size[0] = sources[count], sources.strides[0]
        start, address = np.int64(packed.ctypes.data) + used + 2, np.int64(source.ctypes.data)
        length = recvfrom(handle, start, LARGEST_BYTES, 0, address, np.int64(size.ctypes.data))
        if length < 0:
            break
        if source[1] != own[1] or source[2] != own[2] or source[3] != own[3]:
            packed[used], packed[used + 1] = length & 0xFF, length >> 8
            used, count = used + 2 + length, count + 1
    return used, count
