import contextlib
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT_S = 60
START_S = 400  # the first exercise also compiles the kernels
CHROMIUM_FLAGS = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-angle=swiftshader",  # WebGL with no GPU
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",  # and nothing else on that slow stand-in
    "--disable-accelerated-2d-canvas",
]


class Browser:
    """Opens pages, and keeps every error that they log or throw."""

    def __init__(self, chromium):
        self._chromium = chromium
        self._contexts, self._errors, self._allowed = [], [], []

    def open(self, url, width=900, height=600):
        self._contexts.append(self._chromium.new_context(viewport={"width": width, "height": height}))
        page = self._contexts[-1].new_page()
        page.set_default_timeout(WAIT_S * 1000)
        page.on("console", lambda message: message.type == "error" and self._errors.append(message.text))
        page.on("pageerror", lambda error: self._errors.append(error.stack or error.message))
        page.goto(url)
        return page

    def allow(self, text):
        """Errors that contain this are expected."""
        self._allowed.append(text)

    def close(self):
        for context in self._contexts:
            context.close()
        return [error for error in self._errors if not any(text in error for text in self._allowed)]


@pytest.fixture(scope="module")  # Playwright holds an event loop in this thread for as long as it runs
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=WAIT_S * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium, start):
    """It needs `start` only so that its pages close before the commands that serve them end."""
    browser = Browser(chromium)
    yield browser
    assert browser.close() == [], "a page logged an error"


class Command:
    """The installed command, running in the background."""

    def __init__(self, arguments, **options):
        command = [Path(sys.executable).with_name("safsim"), *map(str, arguments)]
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


@pytest.fixture
def start(tmp_path):
    """Starts commands, in the test's own folder unless it names another. None outlives the test."""
    with contextlib.ExitStack() as commands:

        def start(*arguments, cwd=tmp_path, **options):
            return commands.enter_context(contextlib.closing(Command(arguments, cwd=cwd, **options)))

        yield start
