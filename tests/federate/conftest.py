import contextlib
import re
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import SAFSIM
from ports import free_port
from safsim.federate import Federate, Rti

WAIT_S = 60
START_S = 400  # the first exercise also compiles the kernels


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
    return f"tcp://127.0.0.1:{free_port()}"


class Command:
    """The installed command, running in the background."""

    def __init__(self, arguments, **options):
        command = [SAFSIM, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.stderr, self._ended, self._news = "", False, threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stderr:
            with self._news:
                self.stderr += line
                self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()

    def wait_for(self, pattern):
        with self._news:
            self._news.wait_for(lambda: self._ended or re.search(pattern, self.stderr), START_S)
        match = re.search(pattern, self.stderr)
        assert match, f"{pattern!r} is not in:\n{self.stderr}"
        return match

    def page_url(self, page):
        return self.wait_for(rf"{page}.*?(http://\S+)")[1]

    @property
    def address(self):
        return self.wait_for(r"tcp://[\w.-]+:\d+")[0]

    def wait(self):
        self.process.wait(WAIT_S)
        self._reader.join(WAIT_S)
        assert "Traceback" not in self.stderr, self.stderr
        return subprocess.CompletedProcess(
            self.process.args, self.process.returncode, self.process.stdout.read(), self.stderr
        )

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

    def close(self):
        with self.process:
            try:
                self.interrupt()
            finally:
                self.process.kill()


def starting_in(folder):
    with contextlib.ExitStack() as commands:

        def start(*arguments, cwd=folder, **options):
            return commands.enter_context(contextlib.closing(Command(arguments, cwd=cwd, **options)))

        yield start


@pytest.fixture
def start(tmp_path):
    """Starts commands, in the test's own folder unless it names another. None outlives the test."""
    yield from starting_in(tmp_path)


@pytest.fixture(scope="module")
def start_for_module(tmp_path_factory):
    """The same, for a command that several tests share."""
    yield from starting_in(tmp_path_factory.mktemp("commands"))
