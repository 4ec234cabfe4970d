// Road surfaces, markings, stop lines and the posts of signals.

import { disc, rectangle, rgb, shade } from "./mesh.js";

export const ASPHALT = rgb(0x4b4f57);
export const PAVEMENT_M = 2.6;
export const STEEL = rgb(0x59626d);
export const isTrack = (span) => span.width >= 8; // a lane this wide is a cross-country route

const [DIRT, RUT] = [rgb(0xa8906a), rgb(0x957d5a)];
const [PAVEMENT, KERB] = [rgb(0xaaa8a2), rgb(0xcfcdc6)];
const [WHITE, YELLOW, RED] = [rgb(0xf1f1ec), rgb(0xf0c64a), rgb(0xd42a2a)];
// Metres above the road's own height: enough to keep layers apart in the depth buffer, and too little to see.
const [ON_PAVEMENT, ON_KERB, ON_ROAD, ON_PAINT] = [-0.05, -0.025, 0, 0.02];
const [DASH_M, DASH_EVERY_M, STRIPE_M] = [3, 9, 0.15];
const SLAB_M = 6;
const POST_BEYOND_LINE_M = 2.5;
const ARM_HEIGHT_M = 5.6;
const STOP = 2;

/** Gives the sides, 1 for left and -1 for right, on which the lane has a roadside. */
export function addLane(mesh, map, span, roads) {
  const { line, start, end, width, lane } = span;
  addSurface(mesh, span);
  return [1, -1].filter((side) => {
    const edge = (side * width) / 2;
    if ((side > 0 ? map.laneLeft : map.laneRight)[lane] >= 0) {
      if (side > 0) addDashes(mesh, span, edge, WHITE);
      return false;
    }
    if (roads.clearance(line.at((start + end) / 2, edge + side)) < 0) {
      const [[x, y], [endX, endY]] = [line.at(0), line.at(line.length)];
      // Just one of the two directions paints it. The odd bearing is one that no road is likely to be square to.
      if (endX - x + 0.37 * (endY - y) > 0) addDashes(mesh, span, edge, YELLOW);
      return false;
    }
    if (!isTrack(span)) {
      line.band(mesh, start, end, [edge - side * 0.2, edge - side * (0.2 + STRIPE_M)], ON_PAINT, WHITE);
      addPavement(mesh, span, side);
    }
    return true;
  });
}

export function addWay(mesh, span) {
  const { line, start, end } = span;
  addSurface(mesh, span);
  if (!isTrack(span)) for (const side of [1, -1]) mesh.detail(() => addPavement(mesh, span, side));
  const turn = Math.sin(line.heading(line.length) - line.heading(0));
  if (!span.forks || Math.abs(turn) < 0.3) return;
  // Fills the junction between this curve and the straight ways.
  const [[x, y, z], [endX, endY], exit] = [line.at(0), line.at(line.length), line.heading(line.length)];
  const reach = ((endX - x) * Math.sin(exit) - (endY - y) * Math.cos(exit)) / turn;
  const corner = [x + reach * Math.cos(line.heading(0)), y + reach * Math.sin(line.heading(0)), z];
  const points = line.stations(start, end).map((distance) => line.at(distance));
  points
    .slice(1)
    .forEach((point, at) => mesh.face(turn > 0 ? [points[at], corner, point] : [point, corner, points[at]], ASPHALT));
}

function addSurface(mesh, span) {
  const { line, start, end, width } = span;
  line.band(mesh, start, end, [-width / 2 - 0.03, width / 2 + 0.03], ON_ROAD, isTrack(span) ? DIRT : ASPHALT);
  if (!isTrack(span)) return;
  for (let from = start; from < end; from += SLAB_M) {
    const colour = shade(RUT, 0.96 + 0.07 * ((from / SLAB_M) % 2));
    for (const side of [1, -1])
      line.band(mesh, from, Math.min(from + SLAB_M, end), [side, side * 1.8], ON_PAINT, colour);
  }
}

function addPavement(mesh, { line, start, end, width }, side) {
  const edge = (side * width) / 2;
  line.band(mesh, start, end, [edge, edge + side * 0.3], ON_KERB, KERB);
  for (let from = start; from < end; from += SLAB_M) {
    const colour = shade(PAVEMENT, 1 + 0.035 * ((from / SLAB_M) % 2));
    line.band(mesh, from, Math.min(from + SLAB_M, end), [edge, edge + side * PAVEMENT_M], ON_PAVEMENT, colour);
  }
}

function addDashes(mesh, { line, start, end }, offset, colour) {
  for (let from = start; from + DASH_M <= end; from += DASH_EVERY_M) {
    line.band(mesh, from, from + DASH_M, [offset - STRIPE_M / 2, offset + STRIPE_M / 2], ON_PAINT, colour);
  }
}

function describe({ map, kerbSide }, stop) {
  const lane = map.stopLane[stop];
  const width = map.laneWidth[lane];
  return {
    place: [...map.stopPoints.subarray(3 * stop, 3 * stop + 3)],
    heading: map.stopHeading[stop],
    signal: map.stopSignal[stop],
    width,
    sharesLane: map.stopLane[stop - 1] === lane || map.stopLane[stop + 1] === lane,
    post: (kerbSide > 0 ? map.laneLeft : map.laneRight)[lane] < 0 ? kerbSide * (width / 2 + 0.7) : null,
  };
}

export function addStop(mesh, town, stop) {
  const { place, heading, signal, width, post } = describe(town, stop);
  const x = POST_BEYOND_LINE_M;
  mesh.placed(place, heading, () => {
    mesh.face(rectangle(0, 0.6, -width / 2, width / 2, ON_PAINT), WHITE);
    if (signal >= 0) {
      for (let y = 0.25 - width / 2; y + 0.5 < width / 2; y += 1)
        mesh.face(rectangle(1.8, 4.6, y, y + 0.5, ON_PAINT), WHITE);
      const ends = [post ?? (town.kerbSide * width) / 2, (-town.kerbSide * width) / 2].sort((a, b) => a - b);
      mesh.box(x, x + 0.14, ...ends, ARM_HEIGHT_M, ARM_HEIGHT_M + 0.14, STEEL);
    }
    if (post === null) return;
    mesh.box(x, x + 0.16, post - 0.08, post + 0.08, 0, signal >= 0 ? ARM_HEIGHT_M + 0.3 : 2.6, STEEL);
    if (signal >= 0) return;
    const isStop = town.map.stopControl[stop] === STOP;
    const [sides, turned] = isStop ? [8, Math.PI / 8] : [3, -Math.PI / 2];
    mesh.face(disc(x - 0.03, post, 2.5, 0.6, sides, turned), isStop ? WHITE : RED);
    mesh.face(disc(x - 0.08, post, 2.5, isStop ? 0.53 : 0.38, sides, turned), isStop ? RED : WHITE);
  });
}

/** One over the lane, and a lower one on the post for a driver who waits at the line. */
export function signalHeads(town, stop) {
  const {
    place: [x, y, z],
    heading,
    signal,
    sharesLane,
    post,
  } = describe(town, stop);
  const [cos, sin] = [Math.cos(heading), Math.sin(heading)];
  const head = (left, up, overhead) => {
    const place = [x + POST_BEYOND_LINE_M * cos - left * sin, y + POST_BEYOND_LINE_M * sin + left * cos, z + up];
    return { place, heading, signal, overhead };
  };
  if (signal < 0) return [];
  const overhead = head(sharesLane ? 1.3 * Math.sin(town.map.stopTurn[stop]) : 0, ARM_HEIGHT_M - 0.7, true);
  return post === null || sharesLane ? [overhead] : [overhead, head(post, 1.9, false)];
}
