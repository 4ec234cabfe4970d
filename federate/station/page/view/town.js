// The map in tiles, each of which is built when the driver comes near and dropped when they have left.

import { clamp } from "/web/numbers.js";
import { Line } from "./line.js";
import { Mesh } from "./mesh.js";
import { RANGE_M } from "./painter.js";
import { addScenery } from "./scenery.js";
import { addLane, addStop, addWay, signalHeads } from "./streets.js";

const SPAN_M = 36; // roads are shared out among tiles in pieces of this length
const TILE_M = 100;
const TILE_RADIUS_M = 110; // with what overhangs it
const BUILDING_MS = 4; // of each frame, beyond the tiles around the driver

export class Town {
  #tiles = new Map();
  #built = new Set();

  constructor(map) {
    this.map = map;
    this.kerbSide = map.drivesOnRight ? -1 : 1;
    const wayCounts = new Uint16Array(map.laneWidth.length);
    for (const lane of map.wayLane) wayCounts[lane]++;
    map.laneWidth.forEach((_, lane) => this.#share(Line.from(map.lanePoints, map.laneEdges, lane), { lane }));
    map.wayLane.forEach((lane, way) => {
      this.#share(Line.from(map.wayPoints, map.wayEdges, way), { lane, isWay: true, forks: wayCounts[lane] > 1 });
    });
    map.stopLane.forEach((_, stop) =>
      this.#tileAt(...map.stopPoints.subarray(3 * stop, 3 * stop + 2)).stops.push(stop),
    );
  }

  #tileAt(x, y) {
    const [column, row] = [Math.round(x / TILE_M), Math.round(y / TILE_M)];
    const key = `${column} ${row}`;
    if (!this.#tiles.has(key)) this.#tiles.set(key, { x: column * TILE_M, y: row * TILE_M, spans: [], stops: [] });
    return this.#tiles.get(key);
  }

  #share(line, facts) {
    const width = this.map.laneWidth[facts.lane];
    for (let start = 0; start < line.length; start += SPAN_M) {
      const end = Math.min(start + SPAN_M, line.length);
      this.#tileAt(...line.at((start + end) / 2)).spans.push({ ...facts, line, start, end, width });
    }
  }

  #around(x, y, reach) {
    const [column, row, tiles] = [Math.round(x / TILE_M), Math.round(y / TILE_M), []];
    for (let east = -reach; east <= reach; east++) {
      for (let north = -reach; north <= reach; north++) tiles.push(this.#tiles.get(`${column + east} ${row + north}`));
    }
    return tiles.filter(Boolean);
  }

  /** Draws what is in sight, nearest first, and gives the heads of its signals. */
  draw(painter, detailM) {
    const [x, y] = painter.eye;
    const away = (tile) => Math.hypot(tile.x - x, tile.y - y);
    const deadline = performance.now() + BUILDING_MS;
    const heads = [];
    for (const tile of this.#around(x, y, RANGE_M / TILE_M + 1).sort((a, b) => away(a) - away(b))) {
      if (!painter.sees(tile.x, tile.y, TILE_RADIUS_M)) continue;
      if (!tile.model && (away(tile) < 2 * TILE_M || performance.now() < deadline)) this.#build(tile, painter);
      tile.model?.add([tile.x, tile.y, 0]).draw(away(tile) < detailM);
      heads.push(...(tile.heads ?? []));
    }
    for (const tile of this.#built) if (away(tile) > 2 * RANGE_M) this.#drop(tile);
    return heads;
  }

  dispose() {
    for (const tile of this.#built) this.#drop(tile);
  }

  #drop(tile) {
    tile.model.dispose();
    tile.model = tile.heads = null;
    this.#built.delete(tile);
  }

  #build(tile, painter) {
    const mesh = new Mesh(tile.x, tile.y);
    const roads = new NearbyRoads(this.#around(tile.x, tile.y, 1).flatMap((each) => each.spans));
    for (const span of tile.spans) {
      if (span.isWay) addWay(mesh, span);
      else for (const side of addLane(mesh, this.map, span, roads)) addScenery(mesh, span, side, roads);
    }
    for (const stop of tile.stops) addStop(mesh, this, stop);
    tile.heads = tile.stops.flatMap((stop) => signalHeads(this, stop));
    tile.model = painter.model(mesh);
    this.#built.add(tile);
  }
}

/** Says where there is road, so that nothing is put on it. */
class NearbyRoads {
  #pieces;

  constructor(spans) {
    this.#pieces = spans.flatMap((span) => {
      span.pieces ??= span.line.stations(span.start, span.end).map((distance) => span.line.at(distance));
      return span.pieces.slice(1).map((to, at) => ({ from: span.pieces[at], to, halfWidth: span.width / 2 }));
    });
  }

  /** Metres from a place to the nearest road's edge; negative on a road. */
  clearance([x, y]) {
    let least = Infinity;
    for (const { from, to, halfWidth } of this.#pieces) {
      const east = to[0] - from[0];
      const north = to[1] - from[1];
      const onward = ((x - from[0]) * east + (y - from[1]) * north) / (east * east + north * north || 1);
      const share = clamp(onward, 0, 1);
      const apart = Math.sqrt((x - from[0] - share * east) ** 2 + (y - from[1] - share * north) ** 2);
      least = Math.min(least, apart - halfWidth);
    }
    return least;
  }
}
