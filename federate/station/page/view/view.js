// The picture: from the driver's seat, or from behind the vehicle.

import { clamp } from "/web/numbers.js";
import { BRAKE_LIGHTS, SHAPES } from "/web/traffic.js";
import { rgb } from "./mesh.js";
import { CHEVRON, COCKPIT, SIGNAL_HEAD, VEHICLES } from "./models.js";
import { Painter } from "./painter.js";
import { Quality } from "./quality.js";
import { MEADOW_M, backdrop, meadow } from "./scenery.js";
import { Town } from "./town.js";

const PAINTS = [0xd9dde2, 0x2f3640, 0xb6352f, 0x2c5fa8, 0x8d959e, 0xf0f0ec, 0x2f7561, 0xd9a332].map(rgb);
const FORCE_PAINTS = { 1: rgb(0x77805a), 2: rgb(0xa8865c) }; // friendly, opposing
const OWN_PAINT = rgb(0x2f7fd6);
const TRUE_SIZE_WITHIN_M = 32; // a screen shows far less than an eye sees, so signals beyond this shrink more slowly
const LARGEST_SIGNAL = 3.4;
const BLINK_MS = 400;
const DIVE_RAD_PER_M_S2 = 0.003;
const CHEVRONS_M = [-42, -34, -26, -19, -13, -8, -4, 0, 4, 8, 12]; // from the middle of the turn

export class View {
  chasing = false;
  #painter;
  #models;
  #town = null;
  #dive = 0;
  #swing = 0; // rad by which the chase camera trails a turn

  /** Null where the browser has no WebGL 2. */
  static on(canvas) {
    const gl = canvas.getContext("webgl2", { antialias: false, powerPreference: "high-performance" });
    return gl && new View(gl);
  }

  constructor(gl) {
    this.quality = new Quality(gl);
    this.#painter = new Painter(gl);
    const meshes = { backdrop: backdrop(), meadow: meadow(), cockpit: COCKPIT, signal: SIGNAL_HEAD, chevron: CHEVRON };
    for (const shape of SHAPES) meshes[shape] = VEHICLES[shape].mesh;
    this.#models = Object.fromEntries(Object.entries(meshes).map(([name, mesh]) => [name, this.#painter.model(mesh)]));
  }

  set map(map) {
    this.#town?.dispose();
    this.#town = new Town(map);
  }

  /** `own` and `traffic` are Traffic, advanced to this frame. */
  draw({ own, traffic, signals, route }, now, intervalMs) {
    const [painter, models] = [this.#painter, this.#models];
    if (!this.#town) return;
    this.quality.noteFrame(intervalMs);
    const camera = this.#camera(own, 1 - Math.exp(-intervalMs / 250));
    painter.begin(camera, ...this.quality.picture);
    this.#drawBackdrop(camera.eye[0], camera.eye[1], own.z[0] - 0.1);

    const lamps = Math.floor(now / BLINK_MS) % 2 ? BRAKE_LIGHTS : 0xff;
    const paint = FORCE_PAINTS[own.states.force[0]] ?? OWN_PAINT;
    if (this.chasing || SHAPES[own.states.shape[0]] === "tracked") this.#addVehicle(own, 0, paint, lamps);
    else models.cockpit.add(camera.seat, { heading: camera.heading, pitch: camera.pitch, paint }).draw();
    for (let row = 0; row < traffic.count; row++) {
      if (!painter.sees(traffic.x[row], traffic.y[row], traffic.states.length[row])) continue;
      const { force, id } = traffic.states;
      this.#addVehicle(traffic, row, FORCE_PAINTS[force[row]] ?? PAINTS[Number(id[row] % 8n)], lamps);
    }
    for (const head of this.#town.draw(painter, this.quality.detailM)) this.#addSignal(head, signals[head.signal]);
    if (route?.turnAt != null) this.#addChevrons(route);
    for (const model of Object.values(models)) model.draw();
    painter.end();
  }

  #camera(own, settling) {
    const { acceleration, yawRate, pitch, length, width, shape } = own.states;
    this.#dive += (DIVE_RAD_PER_M_S2 * acceleration[0] - this.#dive) * settling;
    this.#swing += (0.3 * yawRate[0] - this.#swing) * settling;
    const heading = own.heading[0] - (this.chasing ? this.#swing : 0);
    const [cos, sin] = [Math.cos(heading), Math.sin(heading)];
    const from = (ahead, left, up) => [
      own.x[0] + ahead * cos - left * sin,
      own.y[0] + ahead * sin + left * cos,
      own.z[0] + up + ahead * pitch[0],
    ];
    const spread = clamp(0.43 * (innerWidth / innerHeight), 0.65, 1.2);
    if (this.chasing)
      return { eye: from(-5.5 - 1.3 * length[0], 0, 1.3 + 0.4 * length[0]), heading, pitch: pitch[0] - 0.14, spread };
    const [ahead, aside, up] = VEHICLES[SHAPES[shape[0]]].eye;
    const eye = from(ahead * length[0], -this.#town.kerbSide * aside * width[0], up);
    return { eye, seat: from(ahead * length[0], 0, up), heading, pitch: pitch[0] + this.#dive, spread };
  }

  /** The ground is level with the driver's road, and hides nothing, so it serves for hills and bridges too. */
  #drawBackdrop(x, y, z) {
    const { backdrop, meadow } = this.#models;
    backdrop.add([x, y, z]).draw();
    const squares = (middle) => [-1, 0, 1].map((offset) => (Math.round(middle / MEADOW_M) + offset) * MEADOW_M);
    for (const east of squares(x)) for (const north of squares(y)) meadow.add([east, north, z]);
    meadow.draw();
    this.#painter.endBackdrop();
  }

  #addVehicle({ x, y, z, heading, states }, row, paint, lamps) {
    const shape = SHAPES[states.shape[row]];
    const { length, width } = VEHICLES[shape];
    const scale = [(states.length[row] || length) / length, (states.width[row] || width) / width, 1];
    const lights = states.lights[row] & lamps;
    this.#models[shape].add([x[row], y[row], z[row]], {
      heading: heading[row],
      pitch: states.pitch[row],
      scale,
      paint,
      lights,
    });
  }

  #addSignal({ place, heading, overhead }, state) {
    const [east, north] = [place[0] - this.#painter.eye[0], place[1] - this.#painter.eye[1]];
    const ahead = east * Math.cos(heading) + north * Math.sin(heading);
    const facesDriver = ahead > 0.7 * Math.hypot(east, north);
    const enlarged = facesDriver ? clamp(ahead / TRUE_SIZE_WITHIN_M, 1, LARGEST_SIGNAL) : 1;
    const size = overhead ? enlarged : 0.7;
    this.#models.signal.add(place, {
      heading,
      scale: [size, size, size],
      lights: state === undefined ? 0 : 1 << state,
    });
  }

  #addChevrons({ line, turnAt }) {
    for (const distance of CHEVRONS_M.map((offset) => turnAt + offset)) {
      if (distance > 0 && distance < line.length)
        this.#models.chevron.add(line.at(distance), { heading: line.heading(distance) });
    }
  }
}
