"""How usable the console is with a large exercise that is being recorded, and how long a reset takes."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from harness import Row
from playwright.sync_api import Page

from .browser import STEP, page_of

SCENE_S = 2
CLICKS = 10
FRAME = "a frame at 60 Hz", 1000 / 60
RESET_S = 5  # the target

COUNT_BYTES = """
window.received = 0;
window.WebSocket = class extends WebSocket {
  constructor(address) {
    super(address);
    this.addEventListener("message", ({ data }) => (window.received += data.byteLength));
  }
};"""

# Gives the intervals between frames. With `pans`, the map moves in every frame, so that all of it is drawn anew.
WATCH = """async ([seconds, pans]) => {
  const [map, times, before] = [document.getElementById("map"), [], window.received];
  while (times.length < 2 || times.at(-1) - times[0] < 1000 * seconds) {
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
    if (pans) map.dispatchEvent(new KeyboardEvent("keydown", { key: times.length % 2 ? "ArrowLeft" : "ArrowRight" }));
  }
  return [times.slice(1).map((time, index) => time - times[index]), (window.received - before) / seconds];
}"""

# From the next release of the mouse to the frame after an element's text has changed to match.
TIME_ANSWER = """([id, pattern]) => {
  window.answered = new Promise((resolve) => addEventListener("pointerup", ({ timeStamp }) => {
    const node = document.getElementById(id);
    new MutationObserver((_, observer) => {
      if (!new RegExp(pattern).test(node.textContent)) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
    }).observe(node, { childList: true });
  }, { once: true, capture: true }));
}"""
SOME_PIXEL = """async (share) => {
  const shown = (await import("/page/app.js")).shown();
  const clear = shown.filter(({ pixel: [left, top] }) => left > 600 && left < 1000 && top > 200 && top < 600);
  return clear[Math.floor(share * clear.length)].pixel;
}"""


def median_row(
    what: str, vehicles: int, milliseconds: Sequence[float], baseline: tuple[str, float], note: str = ""
) -> Row:
    median, slow = np.percentile(milliseconds, [50, 95])
    return Row(what, "page", f"{vehicles:,} vehicles", median, "ms", *baseline, note=f"95%: {slow:.0f} ms{note}")


def watch(page: Page, what: str, vehicles: int, pans: bool = False) -> Row:
    intervals, bytes_a_second = page.evaluate(WATCH, [SCENE_S, pans])
    return median_row(f"console: a frame, {what}", vehicles, intervals, FRAME, f"; {bytes_a_second / 1e6:.2f} MB/s")


def time_selection(page: Page, share: float) -> float:
    page.keyboard.press("Escape")
    page.wait_for_timeout(200)  # the map widens when the inspector closes
    page.evaluate(TIME_ANSWER, ["selected-speed", "km/h"])
    page.mouse.click(*page.evaluate(SOME_PIXEL, share))
    return page.evaluate("window.answered")


def time_button(page: Page, button: str, state: str) -> float:
    page.evaluate(TIME_ANSWER, ["state", state])
    page.click(button)
    return page.evaluate("window.answered")


def await_run(page: Page, run: int, vehicles: int) -> None:
    """Until it is under way, with every vehicle on the map."""
    under_way = """([run, total]) => {
      const text = (id) => document.getElementById(id).textContent;
      return (run === "run 1" || text("run").endsWith(run)) && text("state") === "Running" && text("total") === total;
    }"""
    page.wait_for_function(under_way, arg=[f"run {run}", f"{vehicles:,} entities"])


def console() -> Iterator[Row]:
    for vehicles in (100, 10_000):
        command = ["run", "city", "--vehicles", vehicles, "--record", f"city-{vehicles}.mcap"]
        began = time.monotonic()
        with page_of(command, ["--disable-gpu"], COUNT_BYTES, 1440, 860) as page:
            await_run(page, 1, vehicles)
            start_s = time.monotonic() - began
            yield watch(page, "panning", vehicles, pans=True)
            clicks = [time_selection(page, click / CLICKS) for click in range(CLICKS)]
            yield median_row("console: click to speed and rule", vehicles, clicks, STEP)
            page.click("#follow")
            yield watch(page, "following", vehicles)
            page.click("#fit")
            buttons = [time_button(page, *each) for each in [("#freeze", "Frozen"), ("#start", "Running")] * 3]
            yield median_row("console: Freeze or Start", vehicles, buttons, STEP)
            page.click("#reset")
            began = time.monotonic()
            page.click("#confirm-yes")
            await_run(page, 2, vehicles)
            figures = time.monotonic() - began, "s", "from the command to the page", start_s
            yield Row("console: Reset", "page", f"{vehicles:,} vehicles", *figures, most=RESET_S)
