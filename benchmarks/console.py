"""How usable the console is with a large exercise, and how long a reset takes.

It needs `chromium` on PATH, which draws without a GPU here and shares the machine with the exercise.
Run it with `uv run python benchmarks/console.py [VEHICLES]`.
"""

import contextlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

SCENE_S = 5
CLICKS = 20
RESETS = 3
WAIT_MS = 400_000  # the first exercise also compiles the kernels
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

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


@contextlib.contextmanager
def console(vehicles: int) -> Iterator[Page]:
    safsim = Path(sys.executable).with_name("safsim")
    command = [safsim, "run", "city", "--vehicles", str(vehicles), "--record", "city.mcap", "--no-browser"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run,
        sync_playwright() as playwright,
    ):
        try:
            url = next(found[0] for line in run.stderr if (found := re.search(r"http://\S+", line)))
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1440, "height": 860})
            page.add_init_script(COUNT_BYTES)
            page.goto(url)
            expect(page.locator("#total")).to_have_text(f"{vehicles:,} entities", timeout=WAIT_MS)
            yield page
        finally:
            run.send_signal(signal.SIGINT)


def show(what: str, milliseconds: Sequence[float], more: str = "") -> None:
    median, slow, slowest = np.percentile(milliseconds, [50, 95, 100])
    print(f"{what:46}{median:7.0f}{slow:7.0f}{slowest:7.0f}  {more}", flush=True)


def watch(page: Page, what: str, pans: bool = False) -> None:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    intervals, bytes_a_second = page.evaluate(WATCH, [SCENE_S, pans])
    busy_s = next(
        each["value"] for each in tools.send("Performance.getMetrics")["metrics"] if each["name"] == "TaskDuration"
    )
    tools.detach()
    costs = f"{1000 * busy_s / len(intervals):.1f} ms of CPU a frame, {bytes_a_second / 1e6:.2f} MB/s"
    show(f"Frame interval: {what}", intervals, costs)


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


def time_reset(page: Page, run: int, vehicles: int) -> float:
    """Until the next run is under way, with every vehicle on the map."""
    page.click("#reset")
    began = time.monotonic()
    page.click("#confirm-yes")
    under_way = """([run, total]) => {
      const text = (id) => document.getElementById(id).textContent;
      return text("run").endsWith(run) && text("state") === "Running" && text("total") === total;
    }"""
    page.wait_for_function(under_way, arg=[f"run {run}", f"{vehicles:,} entities"])
    return 1000 * (time.monotonic() - began)


def main(vehicles: int = 10_000) -> None:
    with console(vehicles) as page:
        print(f"{f'city, {vehicles:,} vehicles, recording; milliseconds':46}{'median':>7}{'95%':>7}{'most':>7}")
        watch(page, "whole map")
        watch(page, "whole map, panning", pans=True)
        show("Click on a vehicle to its speed and rule", [time_selection(page, n / CLICKS) for n in range(CLICKS)])
        page.click("#follow")
        watch(page, "following a vehicle")
        page.click("#fit")
        buttons = [("#freeze", "Frozen"), ("#start", "Running")] * 5
        show("Freeze or Start to its state", [time_button(page, *each) for each in buttons])
        lags = re.findall(r"lag ([\d.]+) s", page.text_content("#federates") or "")
        show("Reset to the next run on the map", [time_reset(page, run + 2, vehicles) for run in range(RESETS)])
        print(f"Before the resets, the slowest federate was {max(map(float, lags))} s behind real time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
