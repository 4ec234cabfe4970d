import itertools
import os
import socket

FIRST, COUNT = 10_000, 15_000  # below those that any system gives to a socket that asks for none
_candidates = itertools.count(os.getpid() * 397)  # workers, whose ids are close, begin far apart


def free_port(kind=socket.SOCK_STREAM):
    """A port on loopback for a command to listen on later. One that the system chose, it could give out again."""
    while True:
        port = FIRST + next(_candidates) % COUNT
        with socket.socket(type=kind) as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
