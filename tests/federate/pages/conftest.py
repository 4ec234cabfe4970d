import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT_S = 60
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
    # Each window would load pages for its own toolbar. This list replaces Playwright's, which the second line is from.
    "--disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,"
    "DestroyProfileOnBrowserClose,PaintHolding,HttpsUpgrades,MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,"
    "AimEnabled,PreconnectToSearch,LensOverlay",
]
# With no GPU, sixty frames a second would take most of a core.
SLOW_SCREEN = "{{ const ask = requestAnimationFrame; requestAnimationFrame = (draw) => setTimeout(ask, {}, draw) }}"


class Browser:
    """Opens pages, and keeps every error that they log or throw."""

    def __init__(self, chromium):
        self._chromium = chromium
        self._contexts, self._errors, self._allowed = [], [], []

    def open(self, url, width=900, height=600, frame_ms=100):
        self._contexts.append(self._chromium.new_context(viewport={"width": width, "height": height}))
        page = self._contexts[-1].new_page()
        page.add_init_script(SLOW_SCREEN.format(frame_ms))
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
