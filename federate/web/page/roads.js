// The roads from above, on a 2D canvas. Paths are kept in tiles, so that only those in view are drawn.

const TILE_M = 500;
const ASPHALT = "#2f3a48";
const KERB = "#465365";
const MARKING = "#8794a5";
const LEAST_LANE_PX = 1.2;
const JUNCTIONS_FROM = 0.3; // pixels a metre
const MARKINGS_FROM = 1.5;

/** A path for each width, and the box around them all. */
class Tile {
  box = [Infinity, Infinity, -Infinity, -Infinity];
  lanes = new Map();
  ways = new Map();
  dividers = new Path2D();
  edges = new Path2D();

  pathIn(layer, width) {
    const rounded = Math.round(width * 4) / 4;
    if (!layer.has(rounded)) layer.set(rounded, new Path2D());
    return layer.get(rounded);
  }

  /** Adds a polyline, moved `left` metres to its left. */
  trace(path, points, first, end, left = 0) {
    for (let point = first; point < end; point++) {
      let [x, y] = [points[3 * point], points[3 * point + 1]];
      if (left) {
        const [before, after] = [3 * Math.max(point - 1, first), 3 * Math.min(point + 1, end - 1)];
        const heading = Math.atan2(points[after + 1] - points[before + 1], points[after] - points[before]);
        [x, y] = [x - left * Math.sin(heading), y + left * Math.cos(heading)];
      }
      if (point === first) path.moveTo(x, y);
      else path.lineTo(x, y);
      const box = this.box;
      this.box = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)];
    }
  }
}

export class Roads {
  #tiles = new Map();
  #widest = 0;

  constructor(map) {
    const { lanePoints, laneEdges, laneWidth, laneLeft, laneRight, wayPoints, wayEdges, wayLane } = map;
    laneWidth.forEach((width, lane) => {
      const line = [lanePoints, laneEdges[lane], laneEdges[lane + 1]];
      const tile = this.#tileAt(...line);
      tile.trace(tile.pathIn(tile.lanes, width), ...line);
      tile.trace(laneLeft[lane] >= 0 ? tile.dividers : tile.edges, ...line, width / 2);
      if (laneRight[lane] < 0) tile.trace(tile.edges, ...line, -width / 2);
      this.#widest = Math.max(this.#widest, width);
    });
    wayLane.forEach((lane, way) => {
      const line = [wayPoints, wayEdges[way], wayEdges[way + 1]];
      const tile = this.#tileAt(...line);
      tile.trace(tile.pathIn(tile.ways, laneWidth[lane]), ...line);
    });
  }

  #tileAt(points, first) {
    const key = `${Math.floor(points[3 * first] / TILE_M)} ${Math.floor(points[3 * first + 1] / TILE_M)}`;
    if (!this.#tiles.has(key)) this.#tiles.set(key, new Tile());
    return this.#tiles.get(key);
  }

  /** The context is in metres already. */
  draw(context, [west, south, east, north], pixelsPerMetre) {
    const margin = this.#widest;
    const tiles = [...this.#tiles.values()].filter(
      ({ box }) =>
        box[0] < east + margin && box[2] > west - margin && box[1] < north + margin && box[3] > south - margin,
    );
    const pixel = 1 / pixelsPerMetre;
    const stroke = (path, width) => {
      context.lineWidth = width;
      context.stroke(path);
    };
    context.save();
    context.lineJoin = "round";
    context.strokeStyle = pixelsPerMetre < JUNCTIONS_FROM ? KERB : ASPHALT;
    // From afar, long ends close the gap at each junction at a fraction of the cost of its curves.
    context.lineCap = pixelsPerMetre < JUNCTIONS_FROM ? "square" : "round";
    for (const tile of tiles) {
      for (const [width, path] of pixelsPerMetre < JUNCTIONS_FROM ? tile.lanes : [...tile.lanes, ...tile.ways]) {
        stroke(path, Math.max(width + pixel / 2, LEAST_LANE_PX * pixel));
      }
    }
    if (pixelsPerMetre >= MARKINGS_FROM) {
      context.lineCap = "butt";
      context.strokeStyle = KERB;
      for (const tile of tiles) stroke(tile.edges, Math.max(0.15, pixel));
      context.strokeStyle = MARKING;
      context.setLineDash([3, 6]);
      for (const tile of tiles) stroke(tile.dividers, Math.max(0.12, 0.6 * pixel));
    }
    context.restore();
  }
}
