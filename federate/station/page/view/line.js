// A polyline, measured in metres along it and to its left.

import { clamp } from "/web/numbers.js";

export class Line {
  #points;
  #along = [0];

  /** `points` holds x, y and z for each. */
  constructor(points) {
    this.#points = points;
    for (let at = 3; at < points.length; at += 3) {
      this.#along.push(this.#along.at(-1) + Math.hypot(points[at] - points[at - 3], points[at + 1] - points[at - 2]));
    }
    this.length = this.#along.at(-1);
  }

  /** Line number `index` of those that the map packs end to end. */
  static from(points, edges, index) {
    return new Line(points.subarray(3 * edges[index], 3 * edges[index + 1]));
  }

  #centre(distance) {
    const [along, points] = [this.#along, this.#points];
    const within = clamp(distance, 0, this.length);
    let [low, high] = [0, along.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (along[middle] <= within) low = middle;
      else high = middle;
    }
    const share = (within - along[low]) / (along[high] - along[low] || 1);
    return [0, 1, 2].map((axis) => points[3 * low + axis] * (1 - share) + points[3 * high + axis] * share);
  }

  heading(distance) {
    const [before, after] = [this.#centre(distance - 0.3), this.#centre(distance + 0.3)];
    return Math.atan2(after[1] - before[1], after[0] - before[0]);
  }

  at(distance, left = 0, up = 0) {
    const [x, y, z] = this.#centre(distance);
    const heading = left && this.heading(distance);
    return [x - left * Math.sin(heading), y + left * Math.cos(heading), z + up];
  }

  /** Distances from `start` to `end` that include each corner between. */
  stations(start, end) {
    return [start, ...this.#along.filter((along) => along > start + 0.05 && along < end - 0.05), end];
  }

  /** Lays a band between two offsets. */
  band(mesh, start, end, offsets, up, colour) {
    const [right, left] = offsets.toSorted((a, b) => a - b);
    const rungs = this.stations(start, end).map((distance) => [
      this.at(distance, right, up),
      this.at(distance, left, up),
    ]);
    rungs.slice(1).forEach((rung, at) => mesh.face([rungs[at][0], rung[0], rung[1], rungs[at][1]], colour));
  }
}
