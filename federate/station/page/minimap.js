// The roads around the vehicle, with its heading upwards.

import { Roads } from "/web/roads.js";

const [WIDTH_PX, HEIGHT_PX] = [176, 150];
const PIXELS_PER_METRE = 0.42;
const REACH_M = 400;
const SIGNAL_COLOURS = ["#45d18a", "#ffc24b", "#ff6b6b"];

export class Minimap {
  #context;
  #map = null;
  #roads = null;

  constructor(canvas) {
    Object.assign(canvas, { width: WIDTH_PX * devicePixelRatio, height: HEIGHT_PX * devicePixelRatio });
    this.#context = canvas.getContext("2d");
  }

  set map(map) {
    [this.#map, this.#roads] = [map, new Roads(map)];
  }

  draw({ own, traffic, signals, route }) {
    if (!this.#map) return;
    const context = this.#context;
    const [x, y, scale] = [own.x[0], own.y[0], context.canvas.width / WIDTH_PX];
    context.reset();
    context.setTransform(scale, 0, 0, -scale, (scale * WIDTH_PX) / 2, scale * HEIGHT_PX * 0.78);
    context.save();
    context.scale(PIXELS_PER_METRE, PIXELS_PER_METRE);
    context.rotate(Math.PI / 2 - own.heading[0]);
    context.translate(-x, -y);
    this.#roads.draw(context, [x - REACH_M, y - REACH_M, x + REACH_M, y + REACH_M], PIXELS_PER_METRE);
    if (route) {
      context.beginPath();
      for (let at = 0; at < route.points.length; at += 3) context.lineTo(route.points[at], route.points[at + 1]);
      Object.assign(context, { strokeStyle: "#4cb2ff", lineWidth: 7, lineJoin: "round" }).stroke();
    }
    for (let row = 0; row < traffic.count; row++) this.#dot(traffic.x[row], traffic.y[row], 5, "#d5dde6");
    const { stopPoints, stopSignal, stopHeading } = this.#map;
    stopSignal.forEach((signal, stop) => {
      const [east, north] = [stopPoints[3 * stop], stopPoints[3 * stop + 1]];
      const isNear = signal >= 0 && Math.abs(east - x) < REACH_M && Math.abs(north - y) < REACH_M;
      if (isNear && Math.cos(stopHeading[stop] - own.heading[0]) > 0.5)
        this.#dot(east, north, 7, SIGNAL_COLOURS[signals[signal]]);
    });
    context.restore();
    context.fillStyle = "white";
    context.fill(new Path2D("M0 8L6 -6L0 -3L-6 -6Z"));
  }

  #dot(x, y, radius, fillStyle) {
    this.#context.beginPath();
    this.#context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(this.#context, { fillStyle }).fill();
  }
}
