// The things that move or change. Vehicles stand on z = 0 about their middle, and are scaled to each entity's size.

import { BRAKE_LIGHTS, LEFT_INDICATOR, RIGHT_INDICATOR } from "/web/traffic.js";
import { GLOW, Mesh, PAINTED, UNLIT, disc, panel, rectangle, rgb, ring, shade } from "./mesh.js";
import { ASPHALT } from "./streets.js";

const [FULL, DARKER] = [[1, 1, 1], [0.72, 0.72, 0.72]];
const [GLASS, RUBBER, TRIM, METAL, CREAM] = [0x27384a, 0x1b1d21, 0x2a2e35, 0xaab0b8, 0xf4f1e4].map(rgb);
const [BRAKE, AMBER] = [rgb(0xff2a1f), rgb(0xffb21f)];
const SIGNAL_LAMPS = [0x1fff8f, 0xffc81f, 0xff2a1f].map(rgb); // from the bottom up, as the states are numbered

function built(build) {
  const mesh = new Mesh();
  build(mesh);
  return mesh;
}

function addWheels(mesh, axles, halfWidth, radius) {
  const outline = (x, size) => ring(x, radius, 0, size, 10);
  for (const x of axles) {
    mesh.profile(outline(x, radius), -halfWidth, 0.26 - halfWidth, RUBBER);
    mesh.profile(outline(x, radius), halfWidth - 0.26, halfWidth, RUBBER);
    mesh.face(
      outline(x, 0.58 * radius).map(([along, z]) => [along, -halfWidth - 0.01, z]),
      METAL,
    );
    mesh.face(
      outline(x, 0.58 * radius)
        .map(([along, z]) => [along, halfWidth + 0.01, z])
        .toReversed(),
      METAL,
    );
  }
}

/** Its shadow, and lamps at both ends. */
function addFittings(mesh, halfLength, halfWidth, z) {
  mesh.face(
    rectangle(-halfLength - 0.15, halfLength + 0.15, -halfWidth - 0.12, halfWidth + 0.12, 0.04),
    shade(ASPHALT, 0.62),
    UNLIT,
  );
  for (const [side, indicator] of [[1, LEFT_INDICATOR], [-1, RIGHT_INDICATOR]]) {
    const across = (outer, inner) => [side * (halfWidth - outer), side * (halfWidth - inner)].sort((a, b) => a - b);
    mesh.face(panel(-halfLength - 0.02, ...across(0.08, 0.5), z, z + 0.15), BRAKE, BRAKE_LIGHTS);
    mesh.face(panel(-halfLength - 0.05, ...across(0.02, 0.56), z - 0.05, z + 0.2), BRAKE, GLOW | BRAKE_LIGHTS);
    mesh.face(panel(-halfLength - 0.08, ...across(0, 0.26), z - 0.16, z + 0.02), AMBER, GLOW | indicator);
    mesh.face(panel(halfLength + 0.02, ...across(0.12, 0.5), z - 0.17, z - 0.03).toReversed(), CREAM, UNLIT);
    mesh.face(panel(halfLength + 0.05, ...across(0, 0.24), z - 0.2, z).toReversed(), AMBER, GLOW | indicator);
  }
}

function car(mesh) {
  const body = [
    [-2.1, 0.3], [2.1, 0.3], [2.25, 0.45], [2.25, 0.72], [1.9, 0.84], [1, 0.96], [-2.1, 1], [-2.25, 0.92],
    [-2.25, 0.45],
  ];
  mesh.profile(body, -0.88, 0.88, FULL, PAINTED);
  const [sill, roof] = [rectangle(-1.7, 1.05, -0.84, 0.84, 0.95), rectangle(-1.1, 0.3, -0.66, 0.66, 1.4)];
  mesh.walls(sill, roof, GLASS);
  mesh.solid([rectangle(-1.14, 0.34, -0.68, 0.68, 1.39), rectangle(-1, 0.2, -0.6, 0.6, 1.46)], FULL, PAINTED);
  mesh.box(-2.29, 2.29, -0.89, 0.89, 0.3, 0.44, shade(TRIM, 1.8));
  mesh.face(panel(-2.27, -0.26, 0.26, 0.56, 0.69), CREAM);
  mesh.face(panel(-1.24, -0.25, 0.25, 1.31, 1.38), BRAKE, GLOW | BRAKE_LIGHTS);
  addWheels(mesh, [-1.35, 1.4], 0.93, 0.34);
  addFittings(mesh, 2.25, 0.9, 0.73);
}

function truck(mesh) {
  mesh.box(-4, 3.9, -1, 1, 0.55, 1.1, TRIM);
  mesh.box(-4, 1.9, -1.2, 1.2, 1.1, 3.2, DARKER, PAINTED);
  mesh.profile(
    [[2.1, 0.7], [4, 0.7], [4, 1.8], [2.1, 1.8]],
    -1.15,
    1.15,
    FULL,
    PAINTED,
  );
  mesh.walls(rectangle(2.1, 4, -1.15, 1.15, 1.8), rectangle(2.1, 3.7, -1.08, 1.08, 2.6), GLASS);
  mesh.box(2.08, 3.74, -1.1, 1.1, 2.6, 2.8, FULL, PAINTED);
  addWheels(mesh, [-2.8, -1.6, 2.9], 1.2, 0.5);
  addFittings(mesh, 4, 1.2, 0.9);
}

function tracked(mesh) {
  const track = [[-3.1, 0], [2.9, 0], [3.85, 0.75], [3.6, 1.1], [-3.7, 1.1], [-3.9, 0.7]];
  for (const y of [-1.8, 1.15]) mesh.profile(track, y, y + 0.65, RUBBER);
  mesh.box(-3.8, 3.4, -1.15, 1.15, 0.45, 1, DARKER, PAINTED);
  mesh.profile(
    [[-3.95, 0.8], [3.3, 0.8], [3.95, 1.15], [2, 1.5], [-3.95, 1.62]],
    -1.83,
    1.83,
    FULL,
    PAINTED,
  );
  const turret = (z, inset) =>
    [
      [-2.5, -1.3], [0.7, -1.55], [1.9, -0.5], [1.9, 0.5], [0.7, 1.55], [-2.5, 1.3],
    ].map(([x, y]) => [x * inset, y * inset, z]);
  mesh.solid([turret(1.5, 1), turret(2.3, 0.86)], shade(FULL, 0.92), PAINTED);
  mesh.solid([ring(-0.5, -0.55, 2.3, 0.42, 8), ring(-0.5, -0.55, 2.48, 0.36, 8)], DARKER, PAINTED);
  mesh.box(1.6, 2.5, -0.24, 0.24, 1.72, 2.14, DARKER, PAINTED);
  mesh.box(2.5, 5.8, -0.09, 0.09, 1.85, 2.03, DARKER, PAINTED);
  mesh.face(panel(-3.97, -1, 1, 0.95, 1.5), TRIM);
  addFittings(mesh, 3.95, 1.83, 1.3);
}

function person(mesh) {
  mesh.solid([ring(0, 0, 0, 0.16, 6), ring(0, 0, 1.4, 0.26, 6), ring(0, 0, 1.5, 0.08, 6)], FULL, PAINTED);
  mesh.solid([ring(0, 0, 1.5, 0.11, 6), ring(0, 0, 1.76, 0.11, 6)], rgb(0xc79a78));
}

/**
 * By the names in SHAPES. `eye` is where its driver looks from, as shares of its length and width, and a height.
 * It is off the middle, or it would start level with a lane's corners, whose faces software renderers then drop.
 */
export const VEHICLES = {
  car: { length: 4.5, width: 1.8, eye: [-0.01, 0.17, 1.3], mesh: built(car) },
  truck: { length: 8, width: 2.4, eye: [0.3, 0.2, 2.4], mesh: built(truck) },
  tracked: { length: 7.9, width: 3.66, eye: [-0.2, 0, 3.05], mesh: built(tracked) },
  person: { length: 0.5, width: 0.5, eye: [0, 0, 1.7], mesh: built(person) },
  other: {
    length: 1,
    width: 1,
    eye: [0, 0, 2.4],
    mesh: built((mesh) => mesh.box(-0.5, 0.5, -0.5, 0.5, 0, 2, FULL, PAINTED)),
  },
};

/** The bonnet and the dashboard, about a point on the vehicle's middle line at the height of the eye. */
export const COCKPIT = built((mesh) => {
  const across = Array.from({ length: 13 }, (_, at) => at / 6 - 1);
  const sheet = (near, far, colour, material) => {
    across.slice(1).forEach((y, at) => {
      const tones = [across[at], across[at], y, y].map((share, corner) =>
        shade(colour, (corner % 3 ? 1.1 : 0.8) - 0.25 * share ** 2),
      );
      mesh.face([near(across[at]), far(across[at]), far(y), near(y)], tones, material);
    });
  };
  const scuttle = (y) => [1.12 - 0.12 * y * y, y * 1.25, -0.385 - 0.02 * y * y];
  sheet(
    (y) => [1, y * 0.9, -0.42],
    (y) => [2.2 - 0.3 * y ** 4, y * 0.8, -0.6 - 0.05 * y * y],
    FULL,
    PAINTED,
  );
  sheet((y) => [0.32, y * 1.25, -0.42], scuttle, rgb(0x1c222b), UNLIT);
});

/** Hangs from its lowest point, facing the traffic. Each lamp has the bit of its state. */
export const SIGNAL_HEAD = built((mesh) => {
  mesh.box(-0.2, 0.05, -0.22, 0.22, 0.05, 1.25, RUBBER);
  mesh.face(panel(-0.1, -0.33, 0.33, -0.04, 1.34), RUBBER, UNLIT);
  SIGNAL_LAMPS.forEach((colour, state) => {
    mesh.face(disc(-0.22, 0, 0.26 + 0.39 * state, 0.15, 10), shade(colour, 0.6), 1 << state);
    mesh.face(disc(-0.25, 0, 0.26 + 0.39 * state, 0.22, 12), colour, GLOW | (1 << state));
  });
});

/** Painted on the road where the route turns. */
export const CHEVRON = built((mesh) => {
  const blade = [[0.1, 0, 0.05], [0.8, 0, 0.05], [-0.1, 0.7, 0.05], [-0.8, 0.7, 0.05]];
  for (const corners of [blade, blade.map(([x, y, z]) => [x, -y, z]).toReversed()])
    mesh.face(corners, rgb(0x4cb2ff), UNLIT);
});
