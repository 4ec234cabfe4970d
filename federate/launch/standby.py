"""The standing command: for each connection from its launcher, a deputy that starts safsim's own roles."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgpack
import zmq

from ..logs import log
from ..processes import Event, Processes
from ..transport.keys import Address, JoinFile
from ..transport.sockets import MORE, NOW, TICK_S, Socket, address_towards, bind, open_socket, receive

OPEN, CLOSE = b"open", b"close"  # a connection's first and last messages; those between are orders
RELAY_S = 0.01  # how long a message may wait to be passed on
DEPUTY_LIMIT = 8


def stand_by(join_file: JoinFile, plugins: Sequence[Path], on_page: Callable[[str, str], None]) -> None:
    """Until Ctrl-C. Only the launcher's own key gets in. `on_page` hears of each station's page."""
    here = address_towards(Address(join_file.address).host)
    keys = join_file.keys.model_copy(update={"allowed": (join_file.launcher_key,)})
    with zmq.Context() as context, open_socket(context, zmq.ROUTER) as socket, Processes() as deputies:
        socket.router_mandatory = True  # so that passing on a beat shows when the launcher has gone
        address = bind(socket, Address(f"tcp://{here}:{join_file.standby_port}", keys))
        log.info(f"{join_file.name} is standing by at {address} for the launcher at {Address(join_file.address).host}")
        relay = _Relay(socket, deputies, [str(path.resolve()) for path in plugins], on_page)
        while True:
            if socket.poll(round(1000 * (RELAY_S if deputies else TICK_S))):
                relay.inwards([frame.bytes for frame in receive(socket)])
            while event := deputies.next_event(0.0):
                if event.kind == "interrupt":
                    return
                relay.outwards(event)


class _Relay:
    """Each deputy is named after its connection."""

    def __init__(
        self, socket: Socket, deputies: Processes, plugins: list[str], on_page: Callable[[str, str], None]
    ) -> None:
        self._socket, self._deputies, self._plugins, self._on_page = socket, deputies, plugins, on_page

    def inwards(self, frames: list[bytes]) -> None:
        name, message, deputies = frames[0].hex(), frames[-1], self._deputies
        if message == CLOSE:
            deputies.dismiss(name)
        elif name in deputies:
            with contextlib.suppress(ValueError):  # not msgpack
                deputies.order(name, msgpack.unpackb(message))
        elif message != OPEN:
            self._send(name, "error", "the connection to its standing command was broken")
        elif len(deputies) >= DEPUTY_LIMIT:
            self._send(name, "error", f"refused: its standing command is already in {DEPUTY_LIMIT} exercises")
        else:
            log.info("the launcher has connected")
            deputies.start(name, "host")
            deputies.order(name, {"own_plugins": self._plugins})

    def outwards(self, event: Event) -> None:
        if event.kind == "exit":
            log.info("the launcher has gone, and its roles have ended")
            self._send(event.name, "error", f"safsim ended there ({event.value})")
        elif event.kind != "result":
            if event.kind == "event" and (report := Event(*event.value)).kind == "page":
                self._on_page(report.name, report.value)
            self._send(event.name, event.kind, event.value)

    def _send(self, name: str, kind: str, value: object) -> None:
        try:
            self._socket.send(bytes.fromhex(name), MORE | NOW)
            self._socket.send(msgpack.packb((kind, value)) or b"", NOW)
        except zmq.ZMQError:
            self._deputies.dismiss(name)
