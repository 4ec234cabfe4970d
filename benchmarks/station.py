"""From a key press to the first frame that shows the vehicle's answer, with 1,000 vehicles about.

    python benchmarks/station.py [--vehicles N] [--presses N] [--draw]

A real station is driven with real key events in headless Chromium. Each time runs from the event's own stamp to the
end of the page's work for that frame. Drawing is left aside by making WebGL's draw calls do nothing, unless `--draw`.
"""

import argparse
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    *("--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-gpu-compositing"),
    "--disable-accelerated-2d-canvas",
]
NO_DRAWING = """
const gl = WebGL2RenderingContext.prototype;
gl.drawElementsInstanced = gl.clear = gl.blitFramebuffer = () => {};
"""
# The page asks for its next frame first, so this runs after it in each.
WATCH = """async () => {
  const { shown } = await import("/page/app.js");
  const hasAnswered = ({ acceleration }) => acceleration > 0.001; // without the throttle, it slows or stands
  let [pressedAt, before] = [null, 0];
  Object.assign(window, { shown, hasAnswered, latencies: [], intervals: [] });
  addEventListener("keydown", (event) => (pressedAt = event.timeStamp), { capture: true });
  requestAnimationFrame(function watch(now) {
    requestAnimationFrame(watch);
    intervals.push(now - before);
    before = now;
    if (pressedAt !== null && hasAnswered(shown())) {
      latencies.push(performance.now() - pressedAt);
      pressedAt = null;
    }
  });
}"""


def measure(page: Page, presses: int) -> None:
    page.evaluate(WATCH)
    page.wait_for_function("() => shown()?.others.length")
    page.wait_for_timeout(2000)  # for the tiles in sight to be built
    page.evaluate("intervals.length = 0")
    pauses = random.Random(0)
    for press in range(presses):
        page.wait_for_function("() => !hasAnswered(shown())")
        page.wait_for_timeout(100 + 100 * pauses.random())  # so that presses fall anywhere in a step and in a frame
        page.keyboard.down("ArrowUp")
        page.wait_for_function("(count) => latencies.length > count", arg=press)
        page.keyboard.up("ArrowUp")
    latencies, intervals, near = page.evaluate("[latencies, intervals, shown().others.length]")
    median, high, worst = np.percentile(latencies, [50, 95, 100])
    print(f"key press to changed state on screen, {presses} presses, {near} vehicles in sight:")
    print(f"  median {median:.1f} ms, 95th percentile {high:.1f} ms, worst {worst:.1f} ms")
    print(f"  {1000 / np.mean(intervals):.0f} frames a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=1000)
    parser.add_argument("--presses", type=int, default=150)
    parser.add_argument("--draw", action="store_true", help="draw too, in software, at 1280 by 720")
    options = parser.parse_args()
    command = [Path(sys.executable).with_name("safsim"), "station", "city", "--vehicles", str(options.vehicles)]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*command, "--no-browser"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as station,
        sync_playwright() as playwright,
    ):
        try:
            url = next(match[0] for line in station.stderr or () if (match := re.search(r"http://\S+", line)))
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            if not options.draw:
                page.add_init_script(NO_DRAWING)
            page.goto(url)
            print(f"{options.vehicles:,} vehicles, {'drawn in software' if options.draw else 'drawing aside'}")
            measure(page, options.presses)
            browser.close()
        finally:
            station.send_signal(signal.SIGINT)
            station.communicate()


if __name__ == "__main__":
    main()
