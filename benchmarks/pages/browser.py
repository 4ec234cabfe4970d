"""Opens a command's page."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence

from harness import Missing, under_way
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    *("--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"),
    "--disable-sync",
]
WAIT_MS = 400_000  # the first exercise also compiles the kernels
STEP = "a step of the exercise", 100  # ms: a baseline


@contextlib.contextmanager
def page_of(command: Sequence[object], flags: Sequence[str], script: str, width: int, height: int) -> Iterator[Page]:
    """The script runs before the page's own."""
    if not (chromium := shutil.which("chromium")):
        raise Missing("chromium is not on PATH")
    with under_way(r"http://\S+", *command, "--no-browser") as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, *flags])
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(WAIT_MS)
        page.add_init_script(script)
        page.goto(url)
        yield page
