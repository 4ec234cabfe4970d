// Buildings, trees and lamps beside the roads. They depend only on where they stand, so every driver sees the same.

import { Mesh, SKY, UNLIT, disc, mix, panel, rectangle, rgb, ring, shade } from "./mesh.js";
import { HAZE, RANGE_M, SUN } from "./painter.js";
import { PAVEMENT_M, STEEL, isTrack } from "./streets.js";

export const MEADOW_M = 120;

const PLOT_M = 18;
const DISTRICT_M = 260;
const STOREY_M = 3.2;
const GRASS = rgb(0x74a058);
const WALLS = [0xd9cbb4, 0xb9705a, 0xe8e2d6, 0xa9b4bd, 0xc99a6b, 0x8f9aa6, 0xe3d0a2, 0x9c6455].map(rgb);
const ROOFS = [0x8d4a3c, 0x555b66, 0x6f5548].map(rgb);
const AWNINGS = [0xb8433a, 0x2f6f62, 0x33588a, 0xd19a36].map(rgb);
const LEAVES = [0x4f8a3f, 0x3f7a45, 0x6b9a3e, 0x35683f].map(rgb);
const [GLASS, SKY_IN_GLASS, BARK, TRIM] = [0x35485c, 0x86a9c6, 0x5e4836, 0xefece4].map(rgb);

/** Numbers from 0 to 1 that are the same for the same place. */
function dice(x, y) {
  let state = Math.imul(Math.round(x), 73856093) ^ Math.imul(Math.round(y), 19349663);
  const roll = () => {
    state = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) + 0x9e3779b9;
    return (Math.imul(state ^ (state >>> 13), 0x297a2d39) >>> 0) / 2 ** 32;
  };
  return Object.assign(roll, { among: (choices) => choices[Math.floor(roll() * choices.length)] });
}

export function addScenery(mesh, span, side, roads) {
  const { line, start, end, width } = span;
  const kerb = width / 2;
  /** Builds with x pointing away from the road, if no road is within `radius`. */
  const put = (distance, fromKerb, radius, build) => {
    const place = line.at(distance, side * (kerb + fromKerb), -0.08);
    if (roads.clearance(place) < radius) return;
    mesh.placed(place, line.heading(distance) + (side * Math.PI) / 2, () => build(mesh, dice(...place)));
  };
  for (let middle = start + PLOT_M / 2; middle < end; middle += PLOT_M) {
    const [x, y] = line.at(middle, side * kerb);
    const roll = dice(x, y);
    const density = isTrack(span) ? 0 : dice(x / DISTRICT_M, y / DISTRICT_M)();
    const hasLamp = middle - start < PLOT_M && middle < line.length - 20;
    if (isTrack(span)) put(middle, 0.6, 0.3, addMarker);
    else if (hasLamp) mesh.detail(() => put(middle, 0.7, 0.4, addLamp));
    if (density > 0.55 && roll() < 0.9) {
      put(middle, PAVEMENT_M + 8, 10, addBlock);
    } else if (density > 0.15 && roll() < 0.8) {
      put(middle, PAVEMENT_M + 10, 10, addHouse);
      if (roll() < 0.7) put(middle + 8, PAVEMENT_M + 2 + 2 * roll(), 4, addTree);
    } else {
      for (const behind of [2, 12])
        put(middle + 14 * (roll() - 0.5), PAVEMENT_M + behind * (1 + 2 * roll()), 4, addTree);
    }
  }
}

function addLamp(mesh) {
  mesh.walls(ring(0, 0, 0, 0.11, 4), ring(0, 0, 7.4, 0.06, 4), STEEL);
  mesh.box(-1.7, 0.05, -0.09, 0.09, 7.35, 7.47, STEEL);
}

function addMarker(mesh) {
  mesh.box(-0.07, 0.07, -0.07, 0.07, 0, 1, TRIM);
  mesh.box(-0.07, 0.07, -0.07, 0.07, 1, 1.3, AWNINGS[0]);
}

function addTree(mesh, roll) {
  const [size, leaves, turned] = [0.8 + 0.6 * roll(), roll.among(LEAVES), 6 * roll()];
  const crown = (levels) => levels.map(([z, radius]) => ring(0, 0, z * size, radius * size, 6, turned));
  mesh.face(ring(0, 0, 0, 2 * size, 6, turned), shade(GRASS, 0.78), UNLIT);
  mesh.walls(ring(0, 0, 0, 0.26 * size, 4), ring(0, 0, 2.4 * size, 0.16 * size, 4), BARK);
  if (roll() < 0.3)
    mesh.solid(
      crown([[1.5, 0.2], [1.7, 2], [8, 0.05]]),
      shade(leaves, 0.85),
    );
  else
    mesh.solid(
      crown([[2, 0.4], [3, 2.1], [4.8, 2.2], [6.1, 0.9]]),
      leaves,
    );
}

/** Rows of windows on the front and both ends of a building that is `depth` by `breadth` from its middle. */
function addWindows(mesh, depth, breadth, storeys, paneM) {
  const rows = (across, corners) => {
    const count = Math.floor((2 * across) / 3.4);
    for (const storey of storeys) {
      for (let pane = 0; pane < count; pane++) {
        const middle = ((2 * pane + 1) / count - 1) * (across - 0.4);
        const outline = panel(
          0,
          middle - paneM / 2,
          middle + paneM / 2,
          storey * STOREY_M + 1,
          storey * STOREY_M + 2.6,
        );
        mesh.face(outline.map(corners), [GLASS, GLASS, SKY_IN_GLASS, mix(GLASS, SKY_IN_GLASS, 0.5)]);
      }
    }
  };
  mesh.detail(() => {
    rows(breadth, ([, y, z]) => [-depth - 0.06, y, z]);
    for (const end of [1, -1]) rows(depth, ([, y, z]) => [end * y, end * (breadth + 0.06), z]);
  });
}

function addBlock(mesh, roll) {
  const [depth, breadth, storeys] = [5.5 + 1.5 * roll(), 7 + 1.6 * roll(), 2 + Math.floor(5 * roll() ** 1.5)];
  const [wall, height] = [roll.among(WALLS), storeys * STOREY_M + 0.6];
  const floor = (z, wider = 0) => rectangle(-depth - wider, depth + wider, -breadth - wider, breadth + wider, z);
  mesh.face(rectangle(-8, 0, -PLOT_M / 2, PLOT_M / 2, 0), rgb(0x9d9b96));
  mesh.walls(floor(0), floor(STOREY_M), shade(wall, 0.72));
  mesh.walls(floor(STOREY_M), floor(height), wall);
  mesh.solid([floor(height), floor(height + 0.2, 0.3), floor(height + 0.6, 0.3)], mix(wall, TRIM, 0.6));
  addWindows(mesh, depth, breadth, [0], 2.7);
  addWindows(
    mesh,
    depth,
    breadth,
    Array.from({ length: storeys - 1 }, (_, at) => at + 1),
    1.3 + roll(),
  );
  if (roll() < 0.5)
    mesh.profile(
      [[-depth - 1.2, 2.7], [-depth, 2.7], [-depth, 3.4]],
      1 - breadth,
      breadth - 1,
      roll.among(AWNINGS),
    );
}

function addHouse(mesh, roll) {
  const [depth, breadth, storeys] = [4 + roll(), 4.6 + 1.6 * roll(), roll() < 0.5 ? [0] : [0, 1]];
  const [wall, eaves] = [mix(roll.among(WALLS), TRIM, 0.35), storeys.length * STOREY_M];
  const floor = (z, wider = 0) => rectangle(-depth - wider, depth + wider, -breadth - wider, breadth + wider, z);
  mesh.walls(floor(0), floor(eaves), wall);
  mesh.walls(floor(eaves), floor(eaves, 0.5), TRIM);
  mesh.walls(floor(eaves, 0.5), rectangle(0, 0, 2.5 - breadth, breadth - 2.5, eaves + 2.6), roll.among(ROOFS));
  addWindows(mesh, depth, breadth, storeys, 1.3);
  mesh.face(rectangle(-10, -depth, -0.7, 0.7, 0), rgb(0xb9b5aa));
  if (roll() < 0.6) for (const y of [-7, 1]) mesh.box(-9.4, -8.6, y, y + 6, 0, 0.9, roll.among(LEAVES));
}

/** Sky, hills and ground, around a point on the ground. */
export function backdrop() {
  const mesh = new Mesh();
  const SIDES = 24;
  const between = (inner, outer, innerColour, outerColour, material) => {
    inner.forEach((corner, at) => {
      const next = (at + 1) % SIDES;
      mesh.face(
        [corner, outer[at], outer[next], inner[next]],
        [innerColour, outerColour, outerColour, innerColour],
        material,
      );
    });
  };
  const sky = [
    [0, 1500, HAZE], [130, 1500, rgb(0xb4d2ec)], [420, 1400, rgb(0x7fb2e6)], [1000, 900, rgb(0x4f8fd8)],
    [1400, 0, rgb(0x3f7fd0)],
  ];
  const levels = [[0, RANGE_M, HAZE], ...sky].map(([z, radius, colour]) => [ring(0, 0, z, radius, SIDES), colour]);
  levels.slice(1).forEach(([outer, colour], at) => between(levels[at][0], outer, levels[at][1], colour, SKY));
  const roll = dice(1, 2);
  mesh.placed([0, 0, 0], Math.atan2(SUN[1], SUN[0]), () => mesh.face(disc(1000, 0, 900, 40, 16), rgb(0xfffbe8), SKY));
  for (let cloud = 0; cloud < 16; cloud++)
    mesh.placed([0, 0, 0], cloud * 0.39 + 0.3 * roll(), () => addCloud(mesh, roll));
  for (let hill = 0; hill < 40; hill++) {
    const [reach, height, colour] = [200 + 200 * roll(), 25 + 50 * roll(), mix(rgb(0x8fb0c4), HAZE, 0.45 - hill / 130)];
    const outline = [
      [1, 0], [-1, 0], [-0.45, 0.7], [-0.1, 1], [0.35, 0.8],
    ].map(([y, z]) => [1300, y * reach, z * height]);
    mesh.placed([0, 0, 0], hill * 2.4, () => mesh.face(outline, [HAZE, HAZE, colour, colour, colour], SKY));
  }
  const ground = [0, 40, 100, 180, 280, RANGE_M].map((radius) => ring(0, 0, 0, radius, SIDES));
  ground.slice(1).forEach((outer, at) => between(ground[at], outer, GRASS, GRASS, UNLIT));
  return mesh;
}

/** Patches in the grass, over a square that is repeated, so that motion shows away from the roads too. */
export function meadow() {
  const [mesh, roll] = [new Mesh(), dice(3, 4)];
  for (let patch = 0; patch < 90; patch++) {
    const outline = ring(MEADOW_M * (roll() - 0.5), MEADOW_M * (roll() - 0.5), 0, 1 + 4 * roll() ** 2, 5, roll());
    mesh.face(outline, shade(GRASS, 0.93 + 0.13 * roll()), UNLIT);
  }
  return mesh;
}

function addCloud(mesh, roll) {
  const [height, size] = [170 + 330 * roll(), 45 + 45 * roll()];
  for (const [y, puff] of [[-1.1, 0.55], [1.2, 0.5], [-0.35, 0.95], [0.5, 0.75]]) {
    const dome = disc(0, 0, 0, puff * size, 16).slice(0, 9);
    const colours = dome.map(([, , z]) => mix(rgb(0xd9e7f5), rgb(0xffffff), Math.min((2 * z) / size, 1)));
    mesh.face(
      dome.map(([, left, z]) => [1300, y * size + 1.3 * left, height + 0.55 * z]),
      colours,
      SKY,
    );
  }
}
