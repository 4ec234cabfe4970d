// Keys as pedals and a wheel. They move at a finite rate, so that how long one is held says how much is wanted.

import { isPlainKey } from "/web/dom.js";
import { clamp } from "/web/numbers.js";

const KEYS = {
  ArrowUp: "throttle",
  KeyW: "throttle",
  ArrowDown: "brake",
  KeyS: "brake",
  Space: "brake",
  ArrowLeft: "left",
  KeyA: "left",
  ArrowRight: "right",
  KeyD: "right",
};
// Shares of the travel: `bite` at the moment of pressing, the others for each second.
const RAMPS = {
  throttle: { bite: 0.08, press: 0.55, release: 1.4 },
  brake: { bite: 0.06, press: 0.4, release: 1.4 },
  left: { bite: 0.03, press: 1.1, release: 3.5 },
  right: { bite: 0.03, press: 1.1, release: 3.5 },
};

export class Keyboard {
  name = "keyboard";
  isElsewhere = false; // another window has it
  #held = new Set();
  #travel = { throttle: 0, brake: 0, left: 0, right: 0 };
  #movedAt = performance.now();

  constructor(onPress) {
    addEventListener("keydown", (event) => {
      const control = KEYS[event.code];
      const isForButton = event.code === "Space" && event.target.matches("button, summary");
      if (!control || !isPlainKey(event) || isForButton) return;
      event.preventDefault();
      this.isElsewhere = false;
      if (event.repeat) return; // or a key that is held through a pause would end it
      this.#move();
      this.#held.add(event.code);
      this.#travel[control] = Math.max(this.#travel[control], RAMPS[control].bite);
      if (control === "brake") this.#travel.throttle = 0;
      onPress();
    });
    addEventListener("keyup", (event) => {
      this.#move();
      this.#held.delete(event.code);
    });
    addEventListener("blur", () => {
      this.isElsewhere = true;
      this.release();
    });
  }

  get isPressed() {
    return this.#held.size > 0;
  }

  release() {
    this.#held.clear();
    for (const control in this.#travel) this.#travel[control] = 0;
  }

  read() {
    this.#move();
    const { throttle, brake, left, right } = this.#travel;
    return { throttle, brake, steering: left - right };
  }

  #move() {
    const now = performance.now();
    const seconds = (now - this.#movedAt) / 1000;
    const pressed = new Set([...this.#held].map((code) => KEYS[code]));
    if (pressed.has("brake")) pressed.delete("throttle");
    for (const [control, { press, release }] of Object.entries(RAMPS)) {
      const moved = this.#travel[control] + seconds * (pressed.has(control) ? press : -release);
      this.#travel[control] = clamp(moved, 0, 1);
    }
    this.#movedAt = now;
  }
}
