// What is drawn over the roads. Contexts here are in CSS pixels.

import { BRAKE_LIGHTS, PARKED, SHAPES } from "/web/traffic.js";
import { OUTSIDE } from "../exercise.js";
import { MARK_COLOURS } from "./colours.js";

const LIGHT_COLOURS = ["#2fd27a", "#ffc93c", "#ff4d4d"];
const [INK, GRID, PAPER, ACCENT, WRECK] = ["#10161e", "#161e28", "#e7edf4", "#4cb2ff", "#6d6470"];
const [PERSON, TRACKED, TRUCK, OTHER] = ["person", "tracked", "truck", "other"].map((name) => SHAPES.indexOf(name));
const STOP_LINES_FROM = 0.35; // pixels a metre
const BODIES_FROM = 1.8;
const MOST_ARROWS = 1500; // more entities in view than this are dots
const MARGIN_PX = 60;
export const FLASH_MS = 2500;

function isOutOfView(camera, left, top) {
  return left < -MARGIN_PX || top < -MARGIN_PX || left > camera.width + MARGIN_PX || top > camera.height + MARGIN_PX;
}

/** Squares of the ruler's length, which show motion while the camera follows a vehicle along a straight road. */
export function drawGrid(context, camera, metres) {
  const [west, south, east, north] = camera.box();
  context.fillStyle = GRID;
  for (let x = Math.ceil(west / metres) * metres; x < east; x += metres) {
    context.fillRect(Math.round(camera.toCanvas(x, 0)[0]), 0, 1, camera.height);
  }
  for (let y = Math.ceil(south / metres) * metres; y < north; y += metres) {
    context.fillRect(0, Math.round(camera.toCanvas(0, y)[1]), camera.width, 1);
  }
}

/** A bar across the lane in the colour of its light, or white at a stop or give-way line. */
export function drawStopLines(context, camera, map, lights) {
  if (camera.scale < STOP_LINES_FROM) return;
  const { stopPoints, stopHeading, stopLane, stopSignal, stopTurn, laneWidth } = map;
  const paths = new Map();
  for (let first = 0, end = 0; first < stopLane.length; first = end) {
    while (stopLane[end] === stopLane[first]) end++;
    const [left, top] = camera.toCanvas(stopPoints[3 * first], stopPoints[3 * first + 1]);
    if (isOutOfView(camera, left, top)) continue;
    // A lane whose turns have lights of their own shares its bar between them, from right to left.
    const stops = Array.from({ length: end - first }, (_, index) => first + index).sort(
      (a, b) => stopTurn[a] - stopTurn[b],
    );
    const width = Math.max(laneWidth[stopLane[first]] * camera.scale, 5);
    const [acrossX, acrossY] = [-Math.sin(stopHeading[first]) * width, -Math.cos(stopHeading[first]) * width];
    stops.forEach((stop, index) => {
      const colour = LIGHT_COLOURS[lights[stopSignal[stop]]] ?? PAPER;
      if (!paths.has(colour)) paths.set(colour, new Path2D());
      const [from, to] = [index / stops.length - 0.5, (index + 1) / stops.length - 0.5];
      paths.get(colour).moveTo(left + from * acrossX, top + from * acrossY);
      paths.get(colour).lineTo(left + to * acrossX, top + to * acrossY);
    });
  }
  context.lineWidth = Math.max(0.7 * camera.scale, 2);
  for (const [colour, path] of paths) {
    context.strokeStyle = colour;
    context.stroke(path);
  }
}

/** Dots from afar, then arrowheads, then bodies of their true size. */
export function drawEntities(context, camera, traffic, groups) {
  const { scale } = camera;
  const [originLeft, originTop] = camera.toCanvas(0, 0);
  const { x, y, heading, states } = traffic;
  const asDots = traffic.count > MOST_ARROWS && scale < 0.5;
  const dot = scale < 0.15 ? 2 : 3;
  for (const [colour, rows] of groups) {
    context.fillStyle = colour;
    for (const row of rows) {
      const [left, top] = [originLeft + x[row] * scale, originTop - y[row] * scale];
      if (isOutOfView(camera, left, top)) continue;
      if (asDots && rows.length > 20) {
        context.fillRect(left - dot / 2, top - dot / 2, dot, dot);
        continue;
      }
      context.save();
      context.translate(left, top);
      context.rotate(-heading[row]);
      if (states.shape[row] === PERSON) drawPerson(context, scale);
      else if (states.flags[row] & PARKED && states.driver[row] === OUTSIDE) drawWreck(context, states, row, scale);
      else if (scale < BODIES_FROM || states.shape[row] === OTHER)
        drawArrow(context, Math.max(states.length[row] * scale, 9));
      else drawBody(context, states, row, scale);
      context.restore();
    }
  }
}

function drawArrow(context, length) {
  context.beginPath();
  context.moveTo(0.55 * length, 0);
  context.lineTo(-0.45 * length, 0.33 * length);
  context.lineTo(-0.25 * length, 0);
  context.lineTo(-0.45 * length, -0.33 * length);
  context.fill();
}

function drawPerson(context, scale) {
  context.beginPath();
  context.arc(0, 0, Math.max(0.35 * scale, 3), 0, 2 * Math.PI);
  context.fill();
}

function drawWreck(context, states, row, scale) {
  const [length, width] = [Math.max(states.length[row] * scale, 9), Math.max(states.width[row] * scale, 7)];
  context.strokeStyle = context.fillStyle;
  context.fillStyle = WRECK;
  context.fillRect(-length / 2, -width / 2, length, width);
  context.lineWidth = 1.5;
  context.beginPath();
  for (const side of [-1, 1]) {
    context.moveTo(-length / 2, (side * width) / 2);
    context.lineTo(length / 2, (-side * width) / 2);
  }
  context.stroke();
}

function drawBody(context, states, row, scale) {
  const [length, width, shape] = [states.length[row], states.width[row], states.shape[row]];
  context.scale(scale, scale);
  context.beginPath();
  context.roundRect(-length / 2, -width / 2, length, width, shape === TRACKED ? 0.2 : 0.45);
  context.fill();
  context.fillStyle = `${INK}a0`;
  if (shape === TRACKED) {
    context.fillRect(-0.22 * length, -0.27 * width, 0.36 * length, 0.54 * width);
    context.fillRect(0.14 * length, -0.05 * width, 0.36 * length, 0.1 * width);
  } else {
    context.fillRect((shape === TRUCK ? 0.3 : 0.08) * length, -0.4 * width, 0.7, 0.8 * width);
  }
  if (states.lights[row] & BRAKE_LIGHTS) {
    context.fillStyle = LIGHT_COLOURS[2];
    context.fillRect(-length / 2 - 0.25, -0.45 * width, 0.45, 0.9 * width);
  }
}

/** A ring around an entity. */
export function drawRing(context, camera, traffic, row, colour = ACCENT) {
  const radius = radiusOf(camera, traffic, row);
  context.beginPath();
  context.arc(...camera.toCanvas(traffic.x[row], traffic.y[row]), radius, 0, 2 * Math.PI);
  context.strokeStyle = colour;
  context.lineWidth = 2;
  context.stroke();
}

export function radiusOf(camera, traffic, row) {
  return Math.max(0.6 * traffic.states.length[row] * camera.scale + 4, 10);
}

export function drawLabel(context, camera, traffic, row, text) {
  const [left, top] = camera.toCanvas(traffic.x[row], traffic.y[row]);
  const above = top - radiusOf(camera, traffic, row) - 12;
  context.font = "600 11px system-ui, sans-serif";
  const width = Math.min(context.measureText(text).width, 200);
  context.fillStyle = `${INK}d0`;
  context.beginPath();
  context.roundRect(left - width / 2 - 5, above - 9, width + 10, 17, 4);
  context.fill();
  Object.assign(context, { fillStyle: PAPER, textAlign: "center", textBaseline: "middle" });
  context.fillText(text, left, above, width);
}

/** Numbered places, joined in turn. */
export function drawRoute(context, camera, places) {
  const pixels = places.map((place) => camera.toCanvas(...place));
  context.save();
  Object.assign(context, { strokeStyle: ACCENT, lineWidth: 2, textAlign: "center", textBaseline: "middle" });
  context.font = "700 11px system-ui, sans-serif";
  context.setLineDash([6, 5]);
  context.beginPath();
  for (const pixel of pixels) context.lineTo(...pixel);
  context.stroke();
  pixels.forEach((pixel, index) => {
    context.fillStyle = ACCENT;
    context.beginPath();
    context.arc(...pixel, 9, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = INK;
    context.fillText(index + 1, ...pixel);
  });
  context.restore();
}

/** A ring that spreads and fades where something has just happened. */
export function drawFlash(context, camera, { x, y, kind, at }, now) {
  const share = Math.max(now - at, 0) / FLASH_MS;
  context.save();
  Object.assign(context, { globalAlpha: 1 - share, strokeStyle: MARK_COLOURS[kind], lineWidth: 3 });
  context.beginPath();
  context.arc(...camera.toCanvas(x, y), 6 + 34 * Math.sqrt(share), 0, 2 * Math.PI);
  context.stroke();
  context.restore();
}
