"""From a key press to the first frame that shows the vehicle's answer.

A real station is driven with real key events. Each time runs from the event's own stamp to the end of the page's work
for that frame. Drawing is left aside, by making WebGL's draw calls do nothing.
"""

import random
from collections.abc import Iterator

import numpy as np
from harness import Row
from playwright.sync_api import Page

from .browser import STEP, page_of

PRESSES = 40
MOST_MS = 50  # the target
SOFTWARE_WEBGL = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
    *("--disable-gpu-compositing", "--disable-accelerated-2d-canvas"),
]
NO_DRAWING = """
const gl = WebGL2RenderingContext.prototype;
gl.drawElementsInstanced = gl.clear = gl.blitFramebuffer = () => {};
"""
# The page asks for its next frame first, so this runs after it in each.
WATCH = """async () => {
  const { shown } = await import("/page/app.js");
  const hasAnswered = ({ acceleration }) => acceleration > 0.001; // without the throttle, it slows or stands
  let pressedAt = null;
  Object.assign(window, { shown, hasAnswered, latencies: [] });
  addEventListener("keydown", (event) => (pressedAt = event.timeStamp), { capture: true });
  requestAnimationFrame(function watch() {
    requestAnimationFrame(watch);
    if (pressedAt !== null && hasAnswered(shown())) {
      latencies.push(performance.now() - pressedAt);
      pressedAt = null;
    }
  });
}"""


def latencies_ms(page: Page) -> list[float]:
    page.evaluate(WATCH)
    page.wait_for_function("() => shown()")
    page.wait_for_timeout(2000)  # for the tiles in sight to be built
    pauses = random.Random(0)
    for press in range(PRESSES):
        page.wait_for_function("() => !hasAnswered(shown())")
        page.wait_for_timeout(100 + 100 * pauses.random())  # so that presses fall anywhere in a step and in a frame
        page.keyboard.down("ArrowUp")
        page.wait_for_function("(count) => latencies.length > count", arg=press)
        page.keyboard.up("ArrowUp")
    return page.evaluate("latencies")


def station() -> Iterator[Row]:
    for vehicles in (10, 1000):
        with page_of(["station", "city", "--vehicles", vehicles], SOFTWARE_WEBGL, NO_DRAWING, 1280, 720) as page:
            median, slow = np.percentile(latencies_ms(page), [50, 95])
        figures = f"{vehicles:,} vehicles", slow, "ms", *STEP
        yield Row("station: key to screen, 95%", "page", *figures, most=MOST_MS, note=f"median {median:.0f} ms")
