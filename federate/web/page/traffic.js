// The entities of the newest message, carried forward to each frame as protocol/dead_reckoning.py does.

import { clamp } from "./numbers.js";

export const SHAPES = ["car", "truck", "tracked", "person", "other"];
export const [BRAKE_LIGHTS, LEFT_INDICATOR, RIGHT_INDICATOR] = [1, 2, 4];
export const PARKED = 4;

const LONGEST_GUESS_S = 1.5; // of real time without news, after which everything stands still
const STEEPEST_RAD = 1.5;
const BLEND_S = 0.15; // the time constant with which a correction fades
const LARGEST_BLEND_M = 10; // a larger correction is a jump, as after a reset, and is shown as one

const wrap = (angle) => angle - 2 * Math.PI * Math.round(angle / (2 * Math.PI));

export class Traffic {
  count = 0;
  /** The newest message, with a row for each entity. */
  states = { id: new BigUint64Array(0) };
  x = new Float32Array(0);
  y = new Float32Array(0);
  z = new Float32Array(0);
  heading = new Float32Array(0);
  #heardAt = 0;
  #errors = new Float32Array(0); // x, y and heading: what was on screen, less what the message said

  hear(states, now = performance.now()) {
    this.advance(now);
    const count = states.id.length;
    const errors = new Float32Array(3 * count);
    const oldIds = this.states.id;
    for (let row = 0, old = 0; row < count; row++) {
      while (old < this.count && oldIds[old] < states.id[row]) old++;
      if (old === this.count || oldIds[old] !== states.id[row]) continue;
      const east = this.x[old] - states.x[row];
      const north = this.y[old] - states.y[row];
      if (east * east + north * north > LARGEST_BLEND_M ** 2) continue;
      errors[3 * row] = east;
      errors[3 * row + 1] = north;
      errors[3 * row + 2] = wrap(this.heading[old] - states.heading[row]);
    }
    if (count !== this.count) for (const name of ["x", "y", "z", "heading"]) this[name] = new Float32Array(count);
    [this.states, this.count, this.#errors, this.#heardAt] = [states, count, errors, now];
    this.advance(now);
  }

  /** Fills x, y, z and heading for a time from performance.now(). A braking vehicle stops; it does not reverse. */
  advance(now) {
    const { x, y, z, heading, pitch, speed, acceleration, yawRate, rate } = this.states;
    const elapsed = Math.max(now - this.#heardAt, 0) / 1000;
    const seconds = Math.min(elapsed, LONGEST_GUESS_S) * rate;
    const unblended = Math.exp(-elapsed / BLEND_S);
    const errors = this.#errors;
    for (let row = 0; row < this.count; row++) {
      const stops = speed[row] >= 0 && speed[row] + acceleration[row] * seconds < 0;
      const moving = stops ? -speed[row] / acceleration[row] : seconds;
      const metres = (speed[row] + (acceleration[row] * moving) / 2) * moving;
      const halfTurn = (yawRate[row] * moving) / 2;
      const chord = Math.abs(halfTurn) > 1e-6 ? (metres * Math.sin(halfTurn)) / halfTurn : metres;
      this.x[row] = x[row] + chord * Math.cos(heading[row] + halfTurn) + unblended * errors[3 * row];
      this.y[row] = y[row] + chord * Math.sin(heading[row] + halfTurn) + unblended * errors[3 * row + 1];
      this.z[row] = z[row] + metres * Math.tan(clamp(pitch[row], -STEEPEST_RAD, STEEPEST_RAD));
      this.heading[row] = heading[row] + 2 * halfTurn + unblended * errors[3 * row + 2];
    }
  }

  /** The row of an entity, whose id is a string of digits, or -1. */
  rowOf(id) {
    return id == null ? -1 : this.states.id.indexOf(BigInt(id));
  }
}
