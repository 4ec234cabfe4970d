"""The one place where sockets are made, bound, connected and read. Away from loopback, each must have keys."""

import contextlib
import random
import socket as ip
from collections.abc import Container, Sequence
from typing import Any

import zmq

from ...protocol.errors import InputError
from ...protocol.messages import MESSAGE_LIMIT_BYTES
from ...protocol.ports import is_loopback
from .handshake import Handshake, admit_only
from .keys import Address, Keys, new_secret, public_of

ANY_LOOPBACK_PORT = "tcp://127.0.0.1:*"
TICK_S = 0.1  # no wait is longer, so that a request to leave is seen soon
REAL_TIME_QUEUE = 64  # messages that wait for a slow reader, at each end of a link
NOW = int(zmq.DONTWAIT)  # plain integers: arithmetic on pyzmq's enums costs more than a send
MORE = int(zmq.SNDMORE)

Socket = zmq.Socket[bytes]


def open_socket(context: zmq.Context[Any], kind: int, queue: int = 0, limit_bytes: int = MESSAGE_LIMIT_BYTES) -> Socket:
    """A socket that queues so many messages (0: any number), and whose `recv` gives up after one tick."""
    socket = context.socket(kind)
    socket.linger = 0
    socket.sndhwm = socket.rcvhwm = queue
    socket.maxmsgsize = limit_bytes
    socket.rcvtimeo = round(TICK_S * 1000)
    socket.reconnect_ivl = 25  # ms
    return socket


def bind(socket: Socket, address: str) -> Address:
    """Listen, and give the address with its real port. One that has keys lets in only those that they allow."""
    keys = address.keys if isinstance(address, Address) else None
    if keys:
        _demand_keys(socket, keys.secret_key, keys.allowed)
    elif not is_loopback(Address(address).host):
        raise InputError(address, "cannot be listened on without keys; name it as the scenario's federation.address")
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise InputError(address, f"cannot be listened on ({zmq.strerror(error.errno or 0)})") from None
    return Address(socket.getsockopt_string(zmq.LAST_ENDPOINT), keys)


def bind_inbox(
    socket: Socket, rti: Address, allowed: Container[str], ports: Sequence[int] = ()
) -> tuple[str, str | None]:
    """Listen where the RTI's other federates can reach. Gives the address, and the public key if it needs one.

    `ports` is the order in which to try those of the range.
    """
    if rti.keys is None:
        return bind(socket, ANY_LOOPBACK_PORT), None
    secret = new_secret()  # its own, so that nothing meant for an earlier holder of the port can arrive
    _demand_keys(socket, secret, allowed)
    here, (lowest, highest) = address_towards(rti.host), rti.keys.inbox_ports
    for port in ports or random.sample(range(lowest, highest + 1), highest + 1 - lowest):
        with contextlib.suppress(zmq.ZMQError):
            socket.bind(f"tcp://{here}:{port}")
            return f"tcp://{here}:{port}", public_of(secret)
    raise InputError(here, f"none of the ports {lowest} to {highest} is free; widen federation.inbox_ports")


def connect(socket: Socket, address: str, keys: Keys | None, listener_key: str | None) -> None:
    """Start to connect, and keep trying. Raises `InputError` for an address that could never work."""
    try:
        if keys:
            socket.curve_secretkey = keys.secret_key.encode()
            socket.curve_publickey = public_of(keys.secret_key).encode()
            socket.curve_serverkey = (listener_key or "").encode()
        elif (host := Address(address).host) and not is_loopback(host):
            raise InputError(address, "refused: no key; away from loopback, give a join file in place of the address")
        socket.connect(address)
    except zmq.ZMQError:
        raise InputError(address, "not an address such as tcp://127.0.0.1:5600") from None


def call(socket: Socket, address: Address, listener_key: str | None, patience_s: float) -> bool:
    """Connect, and wait to be let in. False if nothing answers; a refusal raises `InputError` with its cause."""
    with contextlib.closing(Handshake(socket, address)) as handshake:
        connect(socket, address, address.keys, listener_key)
        return handshake.wait(patience_s)


def address_towards(host: str) -> str:
    """This machine's IPv4 address on the route to another. Connecting a UDP socket sends nothing."""
    try:
        with ip.socket(ip.AF_INET, ip.SOCK_DGRAM) as probe:
            probe.connect((host, 9))
            return probe.getsockname()[0]
    except OSError as error:
        raise InputError(host, f"cannot be reached from this machine ({error.strerror})") from None


def _demand_keys(socket: Socket, secret: str, allowed: Container[str]) -> None:
    admit_only(socket.context, allowed)
    socket.curve_server = True
    socket.curve_secretkey = secret.encode()


def receive(socket: Socket, wait: bool = True) -> list[zmq.Frame]:
    """The frames of the next message, uncopied; none if it does not come."""
    try:
        frames = [socket.recv(0 if wait else NOW, copy=False)]
    except zmq.Again:
        return []
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return frames
