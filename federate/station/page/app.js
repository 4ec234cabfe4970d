// The station's page. The vehicle moves in the station's process: this sends the controls, and draws what comes back.

import { attempt, byId, element, isDialogOpen, isPlainKey, toast } from "/web/dom.js";
import { LearnPanel } from "/web/learn.js";
import { Socket } from "/web/socket.js";
import { Traffic } from "/web/traffic.js";
import { Card } from "./card.js";
import * as hud from "./hud.js";
import { Setup } from "./input/calibration.js";
import { Controls } from "./input/controls.js";
import { Minimap } from "./minimap.js";
import { Line } from "./view/line.js";
import { View } from "./view/view.js";

const SEND_EVERY_MS = 16; // on a timer, so that slow drawing does not make the controls slow
const REPORT_EVERY_MS = 500;
const MINIMAP_EVERY_MS = 100;
const BLIND_MS = 1000; // with no frame for this long, the person cannot be driving
const INJECT_AHEAD_M = 40;

const socket = new Socket();
const world = { own: new Traffic(), traffic: new Traffic(), signals: [], route: null };
const controls = new Controls(sendControls);
const card = new Card(socket);
const minimap = new Minimap(byId("map").querySelector("canvas"));
const learning = new LearnPanel(socket, { place: placeAhead, mayInterrupt: () => world.own.states.driver !== "you" });
let view = View.on(byId("view"));
let [drawnAt, mappedAt, intervals] = [performance.now(), 0, []];
let isPausing = false;
let drawn = null; // the pose in the last frame

/** What is on the screen, for tests and benchmarks. */
export function shown() {
  if (!drawn) return null;
  const own = ["x", "y", "heading", "speed", "acceleration", "yawRate"].map((name) => [name, drawn[name][0]]);
  const others = [...world.traffic.states.id].map(String);
  return {
    ...Object.fromEntries(own),
    id: String(drawn.id[0]),
    driver: drawn.driver,
    others,
    ...socket.newest.get("drive"),
  };
}

const seat = () => socket.newest.get("seat");

function placeAhead() {
  const { x, y, heading } = world.own;
  return [x[0] + INJECT_AHEAD_M * Math.cos(heading[0]), y[0] + INJECT_AHEAD_M * Math.sin(heading[0])];
}

function sendControls() {
  if (!seat()) return;
  const given = controls.read(seat().vehicle, world.own.states.speed?.[0] ?? 0);
  // A pause lasts until the pedals are up, or the foot that was on one would end it.
  isPausing &&= Boolean(given && (given.throttle || given.brake));
  const cannotSee = document.hidden || performance.now() - drawnAt > BLIND_MS || isDialogOpen();
  if (cannotSee || !given || isPausing) socket.send("away");
  else socket.send("controls", given);
  hud.showControls(given ?? {});
}

function frame(now) {
  requestAnimationFrame(frame);
  const interval = Math.max(now - drawnAt, 0);
  drawnAt = now;
  const { own, traffic } = world;
  if (!own.count || socket.ended) return;
  if (own.states.driver === "you") intervals.push(interval / 1000);
  own.advance(now);
  traffic.advance(now);
  view?.draw(world, now, interval);
  if (now - mappedAt > MINIMAP_EVERY_MS) {
    mappedAt = now;
    minimap.draw(world);
  }
  drawn = own.states;
  hud.showSpeed(drawn.speed[0]);
}

function updateCard() {
  card.show(socket.connected && seat(), world.own.states.driver);
}

socket.on("map", (map) => {
  minimap.map = map;
  if (view) view.map = map;
});
socket.on("pose", (pose) => {
  world.own.hear(pose);
  updateCard();
});
socket.on("seat", (seat) => {
  hud.showSeat(seat);
  Object.assign(learning, { driver: seat.entity, vehicle: seat.vehicleName });
  updateCard();
});
socket.on("entities", (states) => world.traffic.hear(states));
socket.on("signals", ({ state }) => (world.signals = state));
socket.on("route", ({ points, turnAt }) => (world.route = { points, turnAt, line: new Line(points) }));
socket.on("drive", (drive) => hud.showDrive(drive, world.own.states.driver === "you" && seat()?.stage === "present"));
socket.on("coverage", hud.showCoverage);
socket.on("calibrations", ({ all }) => (controls.pads.remembered = all));
socket.on("close", () => {
  hud.showNoLink(socket.ended);
  updateCard();
});

const actions = {
  chase() {
    if (view) byId("chase").ariaPressed = view.chasing = !view.chasing;
  },
  pause() {
    controls.keyboard.release();
    isPausing = true;
    socket.send("away");
  },
  calibrate() {
    const onchange = ({ target }) => (view.quality.sharpest = target.checked);
    const box = element("input", {
      id: "sharpest",
      type: "checkbox",
      checked: view?.quality.sharpest,
      disabled: !view,
      onchange,
    });
    new Setup(
      socket,
      controls.pads,
      element("label.row.muted", box, "Keep the picture sharp, even if that makes it slow"),
    );
  },
  "hand-back": attempt(() => seat()?.borrowed && socket.ask("handBack")),
  recover: attempt(() => socket.ask("returnToRoad")),
};
const SHORTCUTS = { KeyC: "chase", KeyP: "pause", Escape: "pause", KeyH: "hand-back", KeyR: "recover" };

for (const button of document.querySelectorAll("header button")) button.onclick = actions[button.id];
// A clicked button does not keep the focus, so that Space goes on braking.
addEventListener("mousedown", (event) => event.target.closest("button, summary") && event.preventDefault());
addEventListener("keydown", (event) => {
  if (isPlainKey(event) && !event.repeat) actions[SHORTCUTS[event.code]]?.();
});
addEventListener("visibilitychange", sendControls);
addEventListener("gamepadconnected", () => {
  toast(
    controls.pads.read() ? "Press a pedal or a trigger to drive with it." : "Choose Controls to calibrate the wheel.",
  );
});
byId("view").addEventListener("webglcontextlost", (event) => {
  event.preventDefault(); // asks for it back
  view = null;
  actions.pause();
});
byId("view").addEventListener("webglcontextrestored", () => location.reload());

if (!view)
  document.body.append(element("div.banner.lost", "This browser has no WebGL 2, so only the small map is shown."));
byId("side").append(learning.element);
setInterval(sendControls, SEND_EVERY_MS);
setInterval(() => socket.send("frames", { device: controls.device, intervals: intervals.splice(0) }), REPORT_EVERY_MS);
requestAnimationFrame(frame);
