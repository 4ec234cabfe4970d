// The live map: roads on one canvas, which changes only with the camera, and all that moves on another.

import { byId, setText } from "/web/dom.js";
import { Roads } from "/web/roads.js";
import { Traffic } from "/web/traffic.js";
import { Camera } from "./camera.js";
import { Placing } from "./placing.js";
import {
  FLASH_MS,
  drawEntities,
  drawFlash,
  drawGrid,
  drawLabel,
  drawRing,
  drawRoute,
  drawStopLines,
  radiusOf,
} from "./symbols.js";

const VIEW_MARGIN = 0.3; // entities are asked for this share of the view beyond each edge
const VIEW_EVERY_MS = 100;
const CLOSE_SCALE = 4; // pixels a metre, to which following zooms in
const QUICK_M_S = 30; // a frame is drawn when a vehicle this quick would have moved a visible amount
const VISIBLE_PX = 0.4;
const SETTLE_MS = 2000; // after a message, by when dead reckoning and blending have come to rest
const FLASH_LIMIT = 100;

export class MapView {
  isFollowing = false;
  placing = new Placing(() => {
    if (this.placing.isActive) this.setFollowing(false); // or the map would slide under the pointer
    this.#isStale = true;
  });
  camera = new Camera(byId("map"), {
    onPan: () => this.setFollowing(false),
    onClick: (place) => this.#click(place),
    onHover: (place) => this.#hover(place),
  });
  #exercise;
  #colours;
  #traffic = new Traffic();
  #map = null;
  #roads = null;
  #groups = [];
  #flashes = [];
  #routes = new Map(); // those sent from this page, by entity id or convoy
  #hovered = null;
  #asked = null;
  #isStale = true;
  #drawnAt = 0;
  #heardAt = 0;
  #zoomsIn = false;

  constructor(exercise, colours) {
    [this.#exercise, this.#colours] = [exercise, colours];
    colours.onChange = () => this.#regroup();
    exercise.on("map", (map) => this.#setMap(map));
    exercise.on("entities", (states) => {
      this.#traffic.hear(states, (this.#heardAt = performance.now()));
      this.#regroup();
    });
    exercise.on("happened", ({ marks }) => this.flash(marks));
    exercise.on("open select", () => {
      [this.#asked, this.#isStale] = [null, true];
      if (!exercise.selected) this.setFollowing(false);
      this.#askForView();
    });
    let run = 1;
    exercise.on("health", (health) => {
      if (health.run !== run) this.#routes.clear();
      run = health.run;
    });
    byId("zoom-in").onclick = () => this.camera.zoom(1.5);
    byId("zoom-out").onclick = () => this.camera.zoom(1 / 1.5);
    byId("fit").onclick = () => this.#fit();
    setInterval(() => this.#askForView(), VIEW_EVERY_MS);
    const frame = (now) => {
      requestAnimationFrame(frame);
      if (this.#map) this.#draw(now);
    };
    requestAnimationFrame(frame);
  }

  /** Select an entity, and keep it in the middle. */
  follow(id) {
    this.#exercise.select(id);
    this.setFollowing(true);
  }

  setFollowing(isFollowing) {
    this.isFollowing = this.#zoomsIn = isFollowing;
    this.#isStale = true;
    byId("follow").ariaPressed = isFollowing;
  }

  lookAt(x, y) {
    this.setFollowing(false);
    this.camera.moveTo(x, y, Math.max(this.camera.scale, CLOSE_SCALE));
  }

  flash(marks) {
    const at = performance.now();
    const placed = marks.filter(({ x, y }) => x !== null && y !== null).map((mark) => ({ ...mark, at }));
    this.#flashes = [...this.#flashes, ...placed].slice(-FLASH_LIMIT);
  }

  /** It is drawn while that entity, or one of that convoy, is selected. */
  rememberRoute(owner, places) {
    this.#routes.set(owner, places);
    this.#isStale = true;
  }

  shown() {
    const { x, y, states } = this.#traffic;
    return Array.from(states.id, (id, row) => ({
      id: String(id),
      x: x[row],
      y: y[row],
      speed: states.speed[row],
      pixel: this.camera.toWindow(x[row], y[row]),
    }));
  }

  #setMap(map) {
    const isFirst = !this.#map;
    [this.#map, this.#roads, this.camera.moved] = [map, new Roads(map), true];
    if (isFirst) this.camera.fit(map.bounds);
    this.#askForView();
  }

  /** The roads, and any outside entities that are far from them. */
  #fit() {
    this.setFollowing(false);
    if (!this.#map) return;
    const entities = this.#exercise.socket.newest.get("census")?.bounds ?? this.#map.bounds;
    this.camera.fit(this.#map.bounds.map((edge, side) => (side < 2 ? Math.min : Math.max)(edge, entities[side])));
  }

  #regroup() {
    this.#groups = this.#colours.group(this.#traffic.states);
    this.#isStale = true;
  }

  /** Only when the view nears the edge of what was last asked for, or has become a small part of it. */
  #askForView() {
    const { socket, selected } = this.#exercise;
    if (!this.#map || !socket.connected) return;
    const [needed, box, asked] = [this.camera.box(VIEW_MARGIN / 3), this.camera.box(VIEW_MARGIN), this.#asked];
    const isInside =
      asked && needed[0] > asked[0] && needed[1] > asked[1] && needed[2] < asked[2] && needed[3] < asked[3];
    if (isInside && asked[2] - asked[0] < 1.5 * (box[2] - box[0])) return;
    this.#asked = box;
    socket.send("view", { box, selected });
  }

  #entityAt([east, north]) {
    const { x, y, count, states } = this.#traffic;
    let [nearest, least] = [-1, Infinity];
    for (let row = 0; row < count; row++) {
      const squared = (x[row] - east) ** 2 + (y[row] - north) ** 2;
      if (squared < least) [nearest, least] = [row, squared];
    }
    const isHit =
      nearest >= 0 && Math.sqrt(least) * this.camera.scale <= radiusOf(this.camera, this.#traffic, nearest) + 2;
    return isHit ? String(states.id[nearest]) : null;
  }

  #click(place) {
    if (this.placing.isActive) return this.placing.click(place.map((metres) => Math.round(metres * 10) / 10));
    this.setFollowing(false);
    this.#exercise.select(this.#entityAt(place));
  }

  #hover(place) {
    setText(byId("pointer"), place ? `${Math.round(place[0])} m east, ${Math.round(place[1])} m north` : "");
    const hovered = place && !this.placing.isActive ? this.#entityAt(place) : null;
    this.#isStale ||= hovered !== this.#hovered;
    this.#hovered = hovered;
    byId("map").classList.toggle("pointing", hovered !== null);
  }

  #draw(now) {
    const [camera, traffic] = [this.camera, this.#traffic];
    const mayMove = now - this.#heardAt < SETTLE_MS; // while the exercise runs, news comes sooner
    const hasMoved = mayMove && ((now - this.#drawnAt) / 1000) * QUICK_M_S * camera.scale > VISIBLE_PX;
    if (!(this.#isStale || camera.moved || hasMoved || this.#flashes.length)) return;
    traffic.advance(now);
    const selected = traffic.rowOf(this.#exercise.selected);
    if (this.isFollowing && selected >= 0) {
      camera.moveTo(traffic.x[selected], traffic.y[selected], Math.max(camera.scale, this.#zoomsIn ? CLOSE_SCALE : 0));
      this.#zoomsIn = false;
    }
    if (camera.moved) this.#drawRoads();
    [this.#isStale, this.#drawnAt, camera.moved] = [false, now, false];

    const context = camera.clear(byId("map"));
    drawStopLines(context, camera, this.#map, this.#exercise.socket.newest.get("signals")?.state ?? []);
    drawEntities(context, camera, traffic, this.#groups);
    this.#annotate(context, selected);
    this.#flashes = this.#flashes.filter(({ at }) => now - at < FLASH_MS);
    for (const flash of this.#flashes) drawFlash(context, camera, flash, now);
  }

  #annotate(context, selected) {
    const [camera, traffic, exercise] = [this.camera, this.#traffic, this.#exercise];
    const { id, driver, labels = [] } = traffic.states;
    const hovered = traffic.rowOf(this.#hovered);
    const texts = new Map(labels.map(([row, marking]) => [row, exercise.operatorOf(String(id[row]))?.name ?? marking]));
    if (hovered >= 0) {
      const name = texts.get(hovered) ?? exercise.drivers[driver[hovered]]?.name ?? "";
      texts.set(hovered, `${name} · ${exercise.idText(id[hovered])}`);
      drawRing(context, camera, traffic, hovered, "#94a2b4");
    }
    if (selected >= 0) drawRing(context, camera, traffic, selected);
    for (const [row, text] of texts) if (text) drawLabel(context, camera, traffic, row, text);
    const sent = this.#routes.get(exercise.convoyOf(exercise.selected) ?? exercise.selected);
    drawRoute(context, camera, this.placing.isActive ? this.placing.places : (sent ?? []));
  }

  #drawRoads() {
    const { camera } = this;
    const context = camera.clear(byId("roads"));
    const metres = roundLength(120 / camera.scale);
    drawGrid(context, camera, metres);
    context.transform(camera.scale, 0, 0, -camera.scale, ...camera.toCanvas(0, 0));
    this.#roads.draw(context, camera.box(), camera.scale);
    setText(byId("scale"), metres < 1000 ? `${metres} m` : `${metres / 1000} km`);
    byId("scale").style.width = `${metres * camera.scale}px`;
  }
}

/** The greatest of 1, 2 or 5 times a power of ten that is at most this. */
function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([5, 2].find((factor) => factor * power <= most) ?? 1);
}
