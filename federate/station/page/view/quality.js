// Trades sharpness for frame rate, because a driver needs the second more.

const LEVELS = [
  { pixels: 3840 * 2160, samples: 4, detailM: Infinity },
  { pixels: 1920 * 1080, samples: 4, detailM: Infinity },
  { pixels: 1280 * 720, samples: 0, detailM: 280 },
  { pixels: 960 * 540, samples: 0, detailM: 200 },
  { pixels: 720 * 405, samples: 0, detailM: 140 }, // with fewer, a signal could not be read at 100 m
];
const WITHOUT_GPU = 2;
const SLOW_FRAME_MS = 40;
const JUDGED_OVER_MS = 1000;

export class Quality {
  sharpest = false; // whatever it costs
  #level;
  #intervals = [];

  constructor(gl) {
    const renderer = gl.getParameter(
      gl.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER,
    );
    this.#level = /swiftshader|llvmpipe|software|basic render/i.test(renderer) ? WITHOUT_GPU : 0;
  }

  noteFrame(intervalMs) {
    if (this.sharpest) return;
    const intervals = this.#intervals;
    intervals.push(intervalMs);
    if (intervals.length < 3 || intervals.reduce((sum, each) => sum + each) < JUDGED_OVER_MS) return;
    const median = intervals.sort((a, b) => a - b)[intervals.length >> 1];
    const drop = Math.max(Math.ceil(Math.log2(median / SLOW_FRAME_MS)), 0); // each level about halves the work
    this.#level = Math.min(this.#level + drop, LEVELS.length - 1);
    intervals.length = 0;
  }

  get #setting() {
    return LEVELS[this.sharpest ? 0 : this.#level];
  }

  /** How far off windows and the like are drawn. */
  get detailM() {
    return this.#setting.detailM;
  }

  /** The width, height and samples with which to fill the window. */
  get picture() {
    const { pixels, samples } = this.#setting;
    const scale = Math.min(devicePixelRatio, Math.sqrt(pixels / (innerWidth * innerHeight)));
    return [Math.ceil(innerWidth * scale), Math.ceil(innerHeight * scale), samples];
  }
}
