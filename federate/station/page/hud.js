// The instruments and signs over the view.

import { byId, element, setText } from "/web/dom.js";
import { KMH, clockText } from "/web/numbers.js";

const DIAL_DEGREES = 260;
const TURN_SHOWN_WITHIN_M = 600;
const SIGNAL_REPEATED_WITHIN_M = 15; // nearer than this, its heads are leaving the picture
const DELAYS = 1.3; // lights and turns make a route take about this many times as long as its limits allow
const END_WARNED_S = 60;
const SIGNALS = [["Green", "good"], ["Yellow", "warn"], ["Red", "bad"]];

export const titleOf = ({ name }) => name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");

let dialTop = 1; // m/s
let hasOpenedCoverage = false; // once, in a study; after that it is the driver's to close

export function showSpeed(speed) {
  setText(byId("speed"), String(Math.round(speed * KMH)));
  byId("needle").style.strokeDasharray = `${Math.min(speed / dialTop, 1).toFixed(3)} 2`;
}

export function showControls({ throttle = 0, brake = 0, steering = 0 }) {
  byId("throttle").style.transform = `scaleY(${throttle.toFixed(2)})`;
  byId("brake").style.transform = `scaleY(${brake.toFixed(2)})`;
  byId("steering").style.transform = `scaleX(${(Math.sign(steering) * Math.abs(steering) ** 0.5).toFixed(2)})`;
}

export function showSeat({ driver, title, parts, part, borrowed, vehicle }) {
  document.title = `${driver} · Station · safsim`;
  setText(byId("driver"), driver);
  setText(byId("title"), borrowed ? `${title}, in entity ${borrowed}` : parts ? "" : title);
  const step = (each, at) =>
    element(each.completed ? "li.completed" : "li", { ariaCurrent: at === part ? "step" : null }, titleOf(each));
  byId("parts").replaceChildren(...(parts ?? []).map(step));
  if (parts && !hasOpenedCoverage) byId("covered").open = hasOpenedCoverage = true;
  byId("hand-back").hidden = !borrowed;
  dialTop = Math.min(vehicle.top_speed, 120 / KMH);
}

export function showCoverage({ goals }) {
  const isMet = ({ count, wanted }) => count >= wanted;
  const row = (goal) => [
    element("span", goal.label),
    element(isMet(goal) ? "progress.good" : "progress", { max: goal.wanted, value: goal.count, ariaLabel: goal.label }),
    isMet(goal) ? element("span.good", "✓") : element("span.muted", `${goal.count}/${goal.wanted} ${goal.unit}`),
  ];
  byId("goals").replaceChildren(...goals.flatMap(row));
  setText(byId("covered-count"), `${goals.filter(isMet).length} of ${goals.length}`);
  byId("covered-count").classList.toggle("good", goals.every(isMet));
}

export function showDrive(drive, isDriving) {
  const { speed, speed_limit: limit, light_distance: toLight, light_state: light } = drive.seen;
  setText(byId("limit"), String(Math.round(limit * KMH)));
  byId("limit-mark").style.rotate = `${(Math.min(limit / dialTop, 1) - 0.5) * DIAL_DEGREES}deg`;
  byId("dial").classList.toggle("speeding", speed > 1.1 * limit);
  showTurn(drive.turn);
  const [word, tone] = SIGNALS[light] ?? [];
  showSign(byId("signal"), toLight < SIGNAL_REPEATED_WITHIN_M && word && `${word} light`, `glass ${tone}`);
  showSign(byId("notice"), noticeOf(drive), "glass");
  showSign(byId("recording"), ...recordingSign(drive, isDriving));
  const minutes = Math.max(Math.round((drive.secondsToGo * DELAYS) / 60), 1);
  setText(byId("to-go"), drive.secondsToGo === null ? "" : `About ${minutes} min to go`);
}

export function showNoLink(hasEnded) {
  showSign(byId("recording"), hasEnded ? "Ended" : "No link", hasEnded ? "badge" : "badge bad");
}

function showSign(node, text, className) {
  node.hidden = !text;
  setText(node, text || "");
  if (node.className !== className) node.className = className;
}

function noticeOf({ frozen, offRoad, secondsToEnd }) {
  if (frozen) return "The exercise is frozen.";
  if (offRoad) return "Off the road. Press R to be put back on it.";
  return secondsToEnd < END_WARNED_S && `The exercise ends in ${clockText(secondsToEnd)}.`;
}

function recordingSign({ recording, storedSeconds }, isDriving) {
  if (recording === "off") return ["Not recording", "badge bad"];
  if (recording === "held") return ["Not on disk yet: kept at the station", "badge warn"];
  return [
    `${isDriving ? "Recording" : "Not driving"} · ${clockText(storedSeconds)} safe on disk`,
    isDriving ? "badge good" : "badge",
  ];
}

function showTurn({ distance, angle }) {
  if ((byId("turn").hidden = distance === null || distance > TURN_SHOWN_WITHIN_M)) return;
  const degrees = (Math.abs(angle) * 180) / Math.PI;
  setText(byId("turn-distance"), distance < 15 ? "Now" : `${Math.round(distance / 10) * 10} m`);
  setText(
    byId("turn-words"),
    `${degrees < 55 ? "Bear" : degrees < 115 ? "Turn" : "Sharp"} ${angle > 0 ? "left" : "right"}`,
  );
  const point = (from, length, turned) => [from[0] - length * Math.sin(turned), from[1] - length * Math.cos(turned)];
  const bend = [8 * Math.sin(angle), -1];
  const tip = point(bend, 17, angle);
  byId("turn-arrow").setAttribute(
    "d",
    `M${bend[0]} 15L${bend}L${tip}M${point(tip, -9, angle + 0.7)}L${tip}L${point(tip, -9, angle - 0.7)}`,
  );
}
