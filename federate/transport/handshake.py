"""Who is let in when a connection opens, and telling a user why they were not."""

import socket as tcp
import threading
import time
from collections.abc import Container
from typing import Any

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from ...protocol.errors import InputError
from ..logs import Faults
from .keys import Address

GREETING_S = 2.0
HANG_UPS = 3  # one may be a peer that was just ending
_ZAP = "inproc://zeromq.zap.01"  # where ZeroMQ asks whom to let in (its RFC 27)
_GREETING_START = b"\xff" + bytes(7) + b"\x01\x7f\x03"  # a signature and a major version (RFC 23)
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL


def admit_only(context: zmq.Context[Any], allowed: Container[str]) -> None:
    """Until the context ends, let only these public keys into its CURVE sockets.

    pyzmq's own authenticator logs keys, and must be stopped before the sockets are, which would let anybody in.
    """
    socket = zmq.Context.shadow(context).socket(zmq.REP)  # through a shadow, so that `destroy` leaves it to its thread
    socket.linger = 0
    socket.bind(_ZAP)
    threading.Thread(target=_judge, args=(socket, allowed), daemon=True).start()


def _judge(socket: zmq.Socket[bytes], allowed: Container[str]) -> None:
    faults = Faults("keys")
    with socket:
        try:
            while True:
                version, request, _domain, peer, _identity, _mechanism, key = socket.recv_multipart()
                is_allowed = z85.encode(key).decode() in allowed
                socket.send_multipart([version, request, b"200" if is_allowed else b"400", b"", b"", b""])
                if not is_allowed:
                    faults.note("refused", f"refused a peer at {peer.decode()}, whose key is not on the allow-list")
        except zmq.ContextTerminated:
            return


class Handshake:
    """Watches a socket's first connection. Make it before connecting."""

    def __init__(self, socket: zmq.Socket[bytes], address: Address) -> None:
        self._socket, self._address = socket, address
        self._monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | _FAILED)

    def wait(self, patience_s: float) -> bool:
        """False if nothing answered in time. Raises `InputError`, with the cause, if this peer is refused."""
        deadline, hang_ups = time.monotonic() + patience_s, 0
        while time.monotonic() < deadline:
            if not self._monitor.poll(100):
                continue
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                return True
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise InputError(
                    self._address, "refused: wrong key, which is not on the allow-list; get a new join file"
                )
            hang_ups += 1
            if hang_ups >= HANG_UPS or event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                raise InputError(self._address, self._cause_of_hang_up())
        return False

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close()

    def _cause_of_hang_up(self) -> str:
        """A server just hangs up on the wrong kind of handshake, but its greeting says which kind it wants."""
        mechanism, has_key = self._greeting()[12:32].rstrip(b"\0"), self._address.keys is not None
        if mechanism == b"CURVE" and has_key:
            return "refused: wrong key, which another launcher made; get a new join file"
        if mechanism == b"CURVE":
            return "refused: no key; give a join file in place of the address"
        if mechanism == b"NULL" and has_key:
            return "refused: what listens there uses no keys; give its address in place of the join file"
        return "what listens there is not safsim"

    def _greeting(self) -> bytes:
        place = self._address.host, int(self._address.rpartition(":")[2])
        try:
            with tcp.create_connection(place, GREETING_S) as probe, probe.makefile("rb") as answer:
                probe.sendall(_GREETING_START)
                return answer.read(32)
        except OSError:
            return b""
