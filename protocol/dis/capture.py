"""The UDP datagrams in a .pcap or .pcapng file."""

import contextlib
import socket
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import structlog

from ..errors import InputError

UNFINISHED_LIMIT = 256  # datagrams that wait for their other fragments

_PCAP_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d")  # microseconds, nanoseconds
_PCAPNG_MAGIC = b"\n\r\r\n"
_MAGICS = {*_PCAP_MAGICS, *(magic[::-1] for magic in _PCAP_MAGICS), _PCAPNG_MAGIC}
_UDP_HEADER_BYTES = 8
_USUAL_LINKS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}  # by type: where the EtherType is, and the header's length
_IPV4_HEADER = struct.Struct(">BxH2xHxB10x")  # version and size, total length, flags and fragment offset, protocol


def is_capture(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(4) in _MAGICS
    return False


def read_datagrams(path: Path) -> Iterator[tuple[float, bytes]]:
    """When each came, and its payload, whatever its port. A file that breaks off is read up to there."""
    import dpkt  # slow to import, and `is_capture` is asked of every log

    damage = (dpkt.Error, ValueError, LookupError, ArithmeticError, struct.error, MemoryError)
    parsers, fragments, count, unread = _link_parsers(), _Fragments(), 0, Counter[int]()
    try:
        with path.open("rb") as file:
            for time, link_type, frame in _frames(file):
                count += 1
                if payload := _plain_payload(link_type, frame):
                    yield time, payload
                    continue
                if link_type not in parsers:
                    unread[link_type] += 1
                    continue
                try:
                    packet = parsers[link_type](frame)
                except (*damage, AttributeError, RecursionError):  # dpkt's parsers of other protocols raise anything
                    continue
                while isinstance(packet, dpkt.Packet) and not isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6):
                    packet = packet.data
                if getattr(packet, "p", None) == dpkt.ip.IP_PROTO_UDP and (payload := fragments.payload(packet)):
                    yield time, payload[:0xFFFF]
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})") from None
    except damage:
        if not count:
            raise InputError(path, "is damaged, or breaks off, before its first packet") from None
        structlog.get_logger().warning(f"{path} breaks off after packet {count}, and is read up to there")
    if unread:
        types = f"link type {', '.join(map(str, unread))}"
        if unread.total() == count:
            raise InputError(path, f"has {types}; capture on an Ethernet, loopback or 'any' interface")
        structlog.get_logger().warning(f"{path}: {unread.total():,} of its packets are of {types}, which is not read")


def _plain_payload(link_type: int, frame: bytes) -> bytes:
    """That of a whole UDP datagram in IPv4 with no options, as nearly all are. dpkt takes twenty times as long."""
    at, start = _USUAL_LINKS.get(link_type, (len(frame), 0))
    if frame[at : at + 2] != b"\x08\x00" or len(frame) < start + _IPV4_HEADER.size:
        return b""
    version, length, fragment, protocol = _IPV4_HEADER.unpack_from(frame, start)
    is_plain = version == 0x45 and protocol == socket.IPPROTO_UDP and not fragment & 0x3FFF
    return frame[start + _IPV4_HEADER.size + _UDP_HEADER_BYTES : start + length] if is_plain else b""


def _frames(file: BinaryIO) -> Iterator[tuple[float, int, bytes]]:
    """The time, the link type and the bytes of each."""
    from dpkt import pcap

    is_pcapng = file.read(4) == _PCAPNG_MAGIC
    file.seek(0)
    if is_pcapng:
        return _pcapng_frames(file)
    reader: Any = pcap.Reader(file)
    link_type = reader.datalink()
    return ((float(time), link_type, frame) for time, frame in reader)


def _pcapng_frames(file: BinaryIO) -> Iterator[tuple[float, int, bytes]]:
    """dpkt's own reader would give every packet the link type and the clock of the first interface."""
    from dpkt import pcapng

    packet_layouts = {pcapng.PCAPNG_BT_EPB: "8xI3I4x", pcapng.PCAPNG_BT_PB: "8xH2x3I4x"}  # up to the frame
    order, interfaces = "<", list[tuple[int, int, int]]()
    while head := file.read(12):
        if head.startswith(_PCAPNG_MAGIC):  # a section, with a byte order and interfaces of its own
            order, interfaces = "<" if head[8] == 0x4D else ">", []
        kind, length = struct.unpack_from(f"{order}2I", head)
        if length < len(head):
            raise ValueError("a block is shorter than its header")
        data = head + file.read(length - len(head))
        if len(data) < length:
            raise ValueError("a block is cut short")
        if kind in packet_layouts:
            interface, high, low, size = struct.unpack_from(layout := order + packet_layouts[kind], data)
            link_type, ticks_per_s, offset_s = interfaces[interface]
            yield offset_s + (high << 32 | low) / ticks_per_s, link_type, data[struct.calcsize(layout) :][:size]
        elif kind == pcapng.PCAPNG_BT_IDB:
            block: Any = (pcapng.InterfaceDescriptionBlockLE if order == "<" else pcapng.InterfaceDescriptionBlock)(
                data
            )
            options = {option.code: option.data for option in block.opts}
            (power,) = options.get(pcapng.PCAPNG_OPT_IF_TSRESOL, b"\6")
            (offset_s,) = struct.unpack(f"{order}q", options.get(pcapng.PCAPNG_OPT_IF_TSOFFSET, bytes(8)))
            interfaces.append((block.linktype, (2 if power & 0x80 else 10) ** (power & 0x7F), offset_s))


def _link_parsers() -> dict[int, Callable[[bytes], Any]]:
    from dpkt import ethernet, ip, ip6, loopback, sll, sll2

    def bare(frame: bytes) -> Any:
        return (ip6.IP6 if frame[0] >> 4 == 6 else ip.IP)(frame)

    parsers = {0: loopback.Loopback, 1: ethernet.Ethernet, 108: loopback.Loopback, 113: sll.SLL, 276: sll2.SLL2}
    return parsers | dict.fromkeys((12, 101, 228, 229), bare)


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
