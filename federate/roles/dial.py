"""What ssh is to other hosts, for one that runs the standing command: it carries orders there and reports back."""

import contextlib
import queue
import threading
from typing import Any

import msgpack
import zmq

from ...protocol.errors import SafsimError
from ..launch.orders import CONNECT_S
from ..launch.standby import CLOSE, OPEN, RELAY_S
from ..transport.keys import Address
from ..transport.sockets import NOW, call, open_socket, receive
from .tether import Tether

LINGER_MS = 1000  # for the last orders to go out


def play(tether: Tether, address: Address, host_key: str) -> dict[str, Any]:
    outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def take_orders() -> None:
        outgoing.put(OPEN)
        for order in tether.later_orders():
            outgoing.put(msgpack.packb(order) or b"")
        outgoing.put(CLOSE)

    with zmq.Context() as context, open_socket(context, zmq.DEALER) as socket:
        socket.immediate = True  # so that it can be written to only while it is connected
        if not call(socket, address, host_key, CONNECT_S):
            raise SafsimError(f"nothing answers at {address}; start `safsim standby` there, and open that port to here")
        tether.on_stop = lambda: None
        threading.Thread(target=take_orders, daemon=True).start()
        order = None
        while order != CLOSE:
            if socket.poll(round(RELAY_S * 1000)):
                tether.report(*msgpack.unpackb(receive(socket)[0].bytes))
            elif not socket.poll(LINGER_MS, zmq.POLLOUT):
                raise SafsimError("its standing command has ended")
            with contextlib.suppress(queue.Empty, zmq.Again):
                while True:
                    socket.send(order := outgoing.get_nowait(), NOW)
        socket.linger = LINGER_MS
    return {}
