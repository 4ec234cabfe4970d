// Builds flat-shaded shapes. x is east or forward, y is north or left, z is up, and faces run anticlockwise.

// What a face is made of. A positive number is a lamp, which shines when its instance has that bit in `lights`.
export const [PLAIN, PAINTED, UNLIT, SKY] = [0, -1, -2, -3];
export const GLOW = 8; // with a lamp's bit: not drawn at all while the lamp is off
export const VERTEX_FLOATS = 10; // position, normal, colour, material

export const rgb = (hex) => [(hex >> 16) / 255, ((hex >> 8) & 255) / 255, (hex & 255) / 255];
export const mix = (from, to, share) => from.map((value, at) => value + (to[at] - value) * share);
export const shade = (colour, factor) => colour.map((value) => value * factor);

/** The corners of a level rectangle. */
export function rectangle(back, front, right, left, z) {
  return [[back, right, z], [front, right, z], [front, left, z], [back, left, z]];
}

/** The corners of a level regular polygon. */
export function ring(x, y, z, radius, sides, turned = 0) {
  return Array.from({ length: sides }, (_, side) => {
    const angle = turned + (2 * Math.PI * side) / sides;
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle), z];
  });
}

/** An upright regular polygon, seen from behind. */
export function disc(x, y, z, radius, sides, turned = 0) {
  return ring(0, 0, 0, radius, sides, turned).map(([right, up]) => [x, y - right, z + up]);
}

/** An upright rectangle, seen from behind. */
export function panel(x, right, left, bottom, top) {
  return [[x, left, bottom], [x, right, bottom], [x, right, top], [x, left, top]];
}

export class Mesh {
  vertices = [];
  indices = [];
  detailIndices = []; // of faces that can be left out from afar
  #filling = this.indices;
  #frame;

  /** Corners are kept relative to an origin, which spares them the rounding of large numbers. */
  constructor(originX = 0, originY = 0) {
    this.#frame = [-originX, -originY, 0, 1, 0];
  }

  /** Whatever `build` adds is moved to a place and turned to a heading. */
  placed([x, y, z], heading, build) {
    const outer = this.#frame;
    this.#frame = [outer[0] + x, outer[1] + y, z, Math.cos(heading), Math.sin(heading)];
    build();
    this.#frame = outer;
  }

  /** Whatever `build` adds is detail. */
  detail(build) {
    this.#filling = this.detailIndices;
    build();
    this.#filling = this.indices;
  }

  /** A convex polygon, with one colour or one for each corner. */
  face(corners, colour, material = PLAIN) {
    const [east, north, up, cos, sin] = this.#frame;
    const points = corners.map(([x, y, z]) => [east + x * cos - y * sin, north + x * sin + y * cos, up + z]);
    const normal = normalOf(points);
    const first = this.vertices.length / VERTEX_FLOATS;
    points.forEach((point, at) => {
      this.vertices.push(...point, ...normal, ...(Array.isArray(colour[0]) ? colour[at] : colour), material);
      if (at > 1) this.#filling.push(first, first + at - 1, first + at);
    });
  }

  /** The walls between two rings of corners. */
  walls(lower, upper, colour, material) {
    lower.forEach((corner, at) => {
      const next = (at + 1) % lower.length;
      this.face([corner, lower[next], upper[next], upper[at]], colour, material);
    });
  }

  /** Walls through each ring in turn, and a lid. */
  solid(rings, colour, material) {
    rings.slice(1).forEach((upper, at) => this.walls(rings[at], upper, colour, material));
    this.face(rings.at(-1), colour, material);
  }

  box(back, front, right, left, bottom, top, colour, material) {
    const floor = rectangle(back, front, right, left, bottom);
    this.solid([floor, rectangle(back, front, right, left, top)], colour, material);
    if (bottom > 1) this.face(floor.toReversed(), colour, material);
  }

  /** An outline of [x, z] corners, anticlockwise as seen from the right, drawn out sideways. */
  profile(outline, right, left, colour, material) {
    const [near, far] = [right, left].map((y) => outline.map(([x, z]) => [x, y, z]));
    this.solid([far, near], colour, material);
    this.face(far.toReversed(), colour, material);
  }
}

/** By Newell's method, which does not mind repeated corners. */
function normalOf(points) {
  const normal = [0, 0, 0];
  points.forEach(([x, y, z], at) => {
    const [nextX, nextY, nextZ] = points[(at + 1) % points.length];
    normal[0] += (y - nextY) * (z + nextZ);
    normal[1] += (z - nextZ) * (x + nextX);
    normal[2] += (x - nextX) * (y + nextY);
  });
  return shade(normal, 1 / (Math.hypot(...normal) || 1));
}
