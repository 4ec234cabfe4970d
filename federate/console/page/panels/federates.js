// Each federate's health: its lag, its losses and its own words.

import { byId, element, toast } from "/web/dom.js";
import { byName } from "/web/numbers.js";
import { count } from "../exercise.js";

const LATE_S = 0.5;

export function showFederates(exercise) {
  let shown = "";
  let known = null; // those whose loss has been told, or came before this page
  exercise.on("health", ({ federates, evicted }) => {
    const lost = new Set(evicted.filter((name) => !federates.some((each) => each.name === name)));
    for (const name of lost) if (known && !known.has(name)) toast(`${name} fell silent, and was evicted.`, "error");
    known = lost;
    const sorted = [...federates].sort(byName);
    const rows = [
      ...[...lost].map((name) => ({ name, tone: "bad", figures: "lost", details: [] })),
      ...sorted.map(rowOf),
    ];
    if (shown === JSON.stringify(rows)) return;
    shown = JSON.stringify(rows);
    byId("federates").replaceChildren(...rows.map(federate));
  });
}

function rowOf({ name, ready, lag_s: lag, entities, faults, notes }) {
  const losses = Object.entries(faults).map(([kind, number]) => ["warn", `${kind}: ${number.toLocaleString("en")}`]);
  const figures = [entities && count(entities, "entity", "entities"), ready ? `lag ${lag.toFixed(1)} s` : "starting"];
  return {
    name,
    tone: !ready ? "muted" : lag > LATE_S || losses.length ? "warn" : "good",
    figures: figures.filter(Boolean).join(" · "),
    details: [...losses, ...notes.map((note) => ["muted", note])],
  };
}

function federate({ name, tone, figures, details }) {
  return element(
    "div.federate",
    element(
      "div.row",
      element(`span.dot.${tone}`),
      element("span.grow", name),
      element(`span.figures.${tone === "bad" ? tone : "muted"}`, figures),
    ),
    ...details.map(([detailTone, text]) => element(`p.detail.${detailTone}`, text)),
  );
}
