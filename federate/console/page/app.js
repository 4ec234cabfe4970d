// The instructor's console: joins the map and the panels to the socket.

import { attempt, byId, isPlainKey, toast } from "/web/dom.js";
import { Socket } from "/web/socket.js";
import { Exercise } from "./exercise.js";
import { Colours } from "./map/colours.js";
import { MapView } from "./map/view.js";
import { showControls } from "./panels/controls.js";
import { showConvoys } from "./panels/convoys.js";
import { showFederates } from "./panels/federates.js";
import { showInjection } from "./panels/injection.js";
import { showInspector } from "./panels/inspector.js";
import { showOperators } from "./panels/operators.js";
import { showTimeline } from "./panels/timeline.js";

const exercise = new Exercise(new Socket());
const colours = new Colours(exercise);
const map = new MapView(exercise, colours);

showControls(exercise);
showOperators(exercise, map);
showConvoys(exercise, map);
showInjection(exercise, map);
showFederates(exercise);
showInspector(exercise, map, colours);
showTimeline(exercise, map);

byId("find").onkeydown = attempt((event) => {
  if (event.key !== "Enter") return;
  const id = exercise.idFrom(event.target.value);
  if (id) map.follow(id);
  else toast("Give an entity's number, an operator's name, or a DIS address such as 1:3001:105.", "error");
});

const KEYS = { " ": ["start", "freeze", "play"], i: ["inject"], f: ["follow"], b: ["bookmark"], 0: ["fit"] };

addEventListener("keydown", (event) => {
  if (!isPlainKey(event)) return;
  if (event.key === "Escape") return map.placing.cancel() || exercise.select(null);
  if (event.target.matches(event.key === " " ? "input, select, button" : "input, select") || event.repeat) return;
  if (event.key === "c") return colours.toggle();
  const buttons = (KEYS[event.key] ?? []).map(byId).filter((button) => button.offsetParent && !button.disabled);
  buttons.at(-1)?.click();
  if (buttons.length) event.preventDefault();
});

/** What is on the map, in metres and in the window's pixels: for scripts that drive the page. */
export function shown() {
  return map.shown();
}

/** Where a place, in metres east and north, is in the window. */
export function pixelOf(x, y) {
  return map.camera.toWindow(x, y);
}
