"""Sockets like an exercise's own, with which the doctor finds out what a network lets through."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import zmq

from ...protocol.errors import SafsimError
from ..transport.keys import Address, Keys
from ..transport.sockets import Socket, bind, bind_inbox, call, open_socket

CALL_S = 3.0

Listener = tuple[str, str]  # an address and its public key


class Trial(contextlib.ExitStack):
    def open_rti(self, address: Address) -> Listener:
        assert address.keys
        return str(bind(self._socket(), address)), address.keys.launcher_key

    def open_inboxes(self, rti: Address, count: int) -> list[Listener]:
        """Takes as many ports as `count` federates would. Gives the lowest and the highest that are free."""
        assert rti.keys
        lowest, highest = rti.keys.inbox_ports
        rising = range(lowest, highest + 1)
        opened = [bind_inbox(self._socket(), rti, rti.allowed, rising)]
        for _ in range(count - 2):
            bind_inbox(self._socket(), rti, rti.allowed, rising)
        try:
            opened.append(bind_inbox(self._socket(), rti, rti.allowed, rising[::-1]))
        except SafsimError:
            if count > 1:  # one federate needs no second port
                raise
        return [(address, str(key)) for address, key in opened]

    def _socket(self) -> Socket:
        context = zmq.Context()  # each has its own allow-list
        self.callback(context.destroy)
        return self.enter_context(open_socket(context, zmq.ROUTER))


def try_calling(keys: Keys, listeners: Sequence[Listener]) -> list[str | None]:
    """For each, what went wrong."""

    def attempt(listener: Listener) -> str | None:
        with open_socket(context, zmq.DEALER) as socket:
            try:
                return None if call(socket, Address(listener[0], keys), listener[1], CALL_S) else "no answer"
            except SafsimError as error:
                return str(error).removeprefix(f"{listener[0]}: ")

    with zmq.Context() as context, ThreadPoolExecutor(32) as threads:
        return list(threads.map(attempt, listeners))
