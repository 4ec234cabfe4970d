// Which part of the map is in view, and the gestures that change it.

import { clamp } from "/web/numbers.js";

const [LEAST_SCALE, MOST_SCALE] = [0.0005, 60]; // pixels a metre
const DRAG_PX = 4; // a press that moves less is a click
const FIT_MARGIN_PX = 60;
const KEY_PAN_PX = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Camera {
  x = 0; // m east and north, of the middle of the canvas
  y = 0;
  scale = 1; // pixels a metre
  width = 1; // CSS pixels
  height = 1;
  moved = true;
  #canvas;
  #onPan;
  #pointers = new Map();
  #dragged = 0;

  /** `onPan` is called when the user moves the map, and `onClick` and `onHover` with a place in metres. */
  constructor(canvas, { onPan, onClick, onHover }) {
    [this.#canvas, this.#onPan] = [canvas, onPan];
    this.#measure();
    new ResizeObserver(() => this.#measure()).observe(canvas);
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      if (!this.#pointers.size) this.#dragged = 0;
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    };
    canvas.onpointermove = (event) => {
      if (this.#pointers.has(event.pointerId)) this.#drag(event);
      else onHover(this.toMap(event.offsetX, event.offsetY));
    };
    canvas.onpointerup = (event) => {
      const isClick = this.#pointers.delete(event.pointerId) && this.#dragged < DRAG_PX;
      if (isClick) onClick(this.toMap(event.offsetX, event.offsetY), event);
    };
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerleave = () => onHover(null);
    canvas.onkeydown = (event) => this.#press(event);
    canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
  }

  /** West, south, east and north, widened on each side by a share of the view. */
  box(margin = 0) {
    const [across, up] = [this.width, this.height].map((pixels) => (pixels * (0.5 + margin)) / this.scale);
    return [this.x - across, this.y - up, this.x + across, this.y + up];
  }

  toMap(left, top) {
    return [this.x + (left - this.width / 2) / this.scale, this.y - (top - this.height / 2) / this.scale];
  }

  toCanvas(x, y) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - (y - this.y) * this.scale];
  }

  toWindow(x, y) {
    const [left, top] = this.toCanvas(x, y);
    const corner = this.#canvas.getBoundingClientRect();
    return [corner.left + left, corner.top + top];
  }

  moveTo(x, y, scale = this.scale) {
    scale = clamp(scale, LEAST_SCALE, MOST_SCALE);
    this.moved ||= x !== this.x || y !== this.y || scale !== this.scale;
    [this.x, this.y, this.scale] = [x, y, scale];
  }

  fit([west, south, east, north]) {
    const room = (pixels, metres) => Math.max(pixels - 2 * FIT_MARGIN_PX, FIT_MARGIN_PX) / Math.max(metres, 50);
    this.moveTo(
      (west + east) / 2,
      (south + north) / 2,
      Math.min(room(this.width, east - west), room(this.height, north - south)),
    );
  }

  /** The place under that pixel stays there. */
  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const [x, y] = this.toMap(left, top);
    this.moveTo(this.x, this.y, this.scale * factor);
    const [nowX, nowY] = this.toMap(left, top);
    this.moveTo(this.x + x - nowX, this.y + y - nowY);
  }

  /** Clears a canvas of the camera's size, and gives its context, which draws in CSS pixels. */
  clear(canvas) {
    const [width, height] = [this.width, this.height].map((pixels) => Math.round(pixels * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    return context;
  }

  #measure() {
    [this.width, this.height, this.moved] = [this.#canvas.clientWidth, this.#canvas.clientHeight, true];
  }

  #pan(right, down) {
    this.moveTo(this.x - right / this.scale, this.y + down / this.scale);
    this.#onPan();
  }

  #drag(event) {
    const [before, now] = [this.#pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    const other = [...this.#pointers.values()].find((place) => place !== before);
    const apart = (one, another) => Math.hypot(one[0] - another[0], one[1] - another[1]);
    this.#dragged = Math.max(this.#dragged, apart(before, now), other ? DRAG_PX : 0);
    if (this.#dragged < DRAG_PX) return;
    this.#pointers.set(event.pointerId, now);
    if (other) this.zoom(apart(now, other) / Math.max(apart(before, other), 1), ...other);
    else this.#pan(now[0] - before[0], now[1] - before[1]);
  }

  #scroll(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    this.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), event.offsetX, event.offsetY); // Ctrl is a pinch
  }

  #press({ key, ctrlKey, metaKey }) {
    if (ctrlKey || metaKey) return;
    if (key in ARROWS) this.#pan(-KEY_PAN_PX * ARROWS[key][0], KEY_PAN_PX * ARROWS[key][1]);
    else if (key === "+" || key === "=") this.zoom(1.5);
    else if (key === "-") this.zoom(1 / 1.5);
  }
}
