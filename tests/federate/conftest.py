import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from safsim.federate import Federate, Rti

WAIT_S = 60


class Federation:
    """An RTI and federates on real sockets, in threads or processes, none of which outlives its test."""

    def __init__(self):
        self._threads = ThreadPoolExecutor(max_workers=16)
        self._stoppers, self._processes = [], []

    def open(self, *address, **settings):
        rti = self.rti = Rti(*address, **settings)
        self._stoppers.append(rti.stop)
        self._outcome = self._threads.submit(rti.run)
        self.address = rti.address
        return rti.address

    def start(self, federate):
        self._stoppers.append(federate.resign)
        return self._threads.submit(federate.run)

    def run(self, *federates):
        for running in [self.start(federate) for federate in federates]:
            running.result(WAIT_S)
        return self.outcome()

    def outcome(self):
        return self._outcome.result(WAIT_S)

    def spawn(self, source, *arguments):
        command = [sys.executable, "-P", "-u", "-c", textwrap.dedent(source), *map(str, arguments)]
        self._processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return self._processes[-1]

    def federate(self, name, address=None, patience_s=30, **members):
        """A federate whose class has these declarations and methods."""
        return type("Scripted", (Federate,), members)(address or self.address, name, patience_s=patience_s)

    def close(self):
        for process in self._processes:
            process.kill()
            process.communicate()
        for stop in self._stoppers:
            stop()
        self._threads.shutdown()


@pytest.fixture
def federation():
    federation = Federation()
    yield federation
    federation.close()


@pytest.fixture
def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"
