"""The UDP datagrams in a .pcap or .pcapng file."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import structlog

from ..errors import InputError

UNFINISHED_LIMIT = 256  # datagrams that wait for their other fragments

_PCAP_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d")  # microseconds, nanoseconds
_MAGICS = {*_PCAP_MAGICS, *(magic[::-1] for magic in _PCAP_MAGICS), b"\n\r\r\n"}
_UDP_HEADER_BYTES = 8


def is_capture(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(4) in _MAGICS
    return False


def read_datagrams(path: Path) -> Iterator[tuple[float, bytes]]:
    """When each came, and its payload, whatever its port. A file that breaks off is read up to there."""
    import dpkt  # slow to import, and `is_capture` is asked of every log

    damage = (dpkt.Error, ValueError, LookupError, ArithmeticError, struct.error, MemoryError)
    fragments = _Fragments()
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})") from None
    with file:
        try:
            reader: Any = dpkt.pcap.UniversalReader(file)
        except damage:
            raise InputError(path, "not a whole .pcap or .pcapng header") from None
        parse, count = _link_layer(reader.datalink(), path), 0
        try:
            for time, frame in reader:
                count += 1
                try:
                    packet = parse(frame)
                except (*damage, AttributeError, RecursionError):  # dpkt's parsers of other protocols raise anything
                    continue
                while isinstance(packet, dpkt.Packet) and not isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
                    packet = packet.data
                if getattr(packet, "p", None) == dpkt.ip.IP_PROTO_UDP and (payload := fragments.payload(packet)):
                    yield float(time), payload[:0xFFFF]
        except damage:
            structlog.get_logger().warning(f"{path} breaks off after packet {count}, and is read up to there")


def _link_layer(link_type: int, path: Path) -> Callable[[bytes], Any]:
    from dpkt import ethernet, ip, ip6, loopback, sll, sll2

    def bare(frame: bytes) -> Any:
        return (ip6.IP6 if frame[0] >> 4 == 6 else ip.IP)(frame)

    parsers = {0: loopback.Loopback, 1: ethernet.Ethernet, 108: loopback.Loopback, 113: sll.SLL, 276: sll2.SLL2}
    parsers |= dict.fromkeys((12, 101, 228, 229), bare)
    if link_type not in parsers:
        raise InputError(path, f"has link type {link_type}; capture on an Ethernet, loopback or 'any' interface")
    return parsers[link_type]


class _Fragments:
    """Puts together the IPv4 datagrams that were too large for one frame."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[bytes, bytes, int], dict[int, tuple[bytes, bool]]] = {}

    def payload(self, packet: Any) -> bytes | None:
        if packet.v == 6 or not (packet.mf or packet.offset):
            return getattr(packet.data, "data", None)
        key = packet.src, packet.dst, packet.id
        pieces = self._unfinished.setdefault(key, {})
        pieces[8 * packet.offset] = bytes(packet.data), bool(packet.mf)
        whole = b""
        while len(whole) in pieces and (piece := pieces[len(whole)])[0]:
            whole += piece[0]
            if not piece[1]:
                del self._unfinished[key]
                return whole[_UDP_HEADER_BYTES:]
        if len(self._unfinished) > UNFINISHED_LIMIT:
            del self._unfinished[next(iter(self._unfinished))]
        return None
