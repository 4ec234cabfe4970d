"""The one place where sockets are made, bound and read."""

from typing import Any

import zmq

from ...protocol.errors import InputError
from ...protocol.messages import MESSAGE_LIMIT_BYTES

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


def bind(socket: Socket, address: str) -> str:
    """Listen, and give the address with its real port."""
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise InputError(address, f"cannot be listened on ({zmq.strerror(error.errno or 0)})") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def receive(socket: Socket, wait: bool = True) -> list[zmq.Frame]:
    """The frames of the next message, uncopied; none if it does not come."""
    try:
        frames = [socket.recv(0 if wait else NOW, copy=False)]
    except zmq.Again:
        return []
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return frames
