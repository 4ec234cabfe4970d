// What colour each entity has, by its driver or by its context, and the legend that says so.

import { byId, element, setText } from "/web/dom.js";
import { byName } from "/web/numbers.js";
import { OPERATORS, OUTSIDE, count } from "../exercise.js";

export const MARK_COLOURS = {
  bookmark: "#4cb2ff",
  collision: "#ff6b6b",
  fire: "#ffc24b",
  detonation: "#ff8f3d",
  gap: "#94a2b4",
};

const PALETTE = ["#5ab0ff", "#ffb454", "#c792ff", "#4fd6be", "#ff8fb1", "#c3e05a", "#8c9bff", "#e0a080", "#62d4f5"];
const FIXED = { [OUTSIDE]: "#ff5fd2", [OPERATORS]: "#ffffff" };
const FIRST_AGENT = 3;
const UNKNOWN = "#94a2b4";
const CONTEXT_COLOURS = {
  "Urban-Driving": "#5ab0ff",
  "Intersection-Turning": "#c792ff",
  "Traffic-Light-Driving": "#f2e06b",
  "Green-Light-Driving": "#45d18a",
  "Red-Light-Driving": "#ff6b6b",
  "Car-Following": "#ffb454",
};

/** Past the palette, each hue is a golden angle from the one before. */
const nthColour = (index) => PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360} 75% 68%)`;

export class Colours {
  byContext = false;
  onChange = () => {};
  #exercise;
  #contexts = new Map(Object.entries(CONTEXT_COLOURS));

  constructor(exercise) {
    this.#exercise = exercise;
    exercise.on("census", () => this.#showLegend());
    exercise.on("drivers", () => this.#set(this.byContext));
    byId("by-driver").onclick = () => this.#set(false);
    byId("by-context").onclick = () => this.#set(true);
  }

  toggle() {
    this.#set(!this.byContext);
  }

  ofContext(name) {
    if (!this.#contexts.has(name)) this.#contexts.set(name, nthColour(this.#contexts.size));
    return this.#contexts.get(name);
  }

  /** The legend's entry for a driver's number and a context's. */
  entryFor(driver, context) {
    const { name = "", contexts = [] } = this.#exercise.drivers[driver] ?? {};
    if (driver < FIRST_AGENT) return { name, colour: FIXED[driver] ?? UNKNOWN };
    if (!this.byContext) return { name, colour: nthColour(driver - FIRST_AGENT) };
    const active = contexts[context]?.name;
    return active ? { name: active, colour: this.ofContext(active) } : { name: "Not known", colour: UNKNOWN };
  }

  /** The rows of a message of entities, by colour, since changing colour costs a canvas more than drawing does. */
  group({ driver = [], context }) {
    const [byPair, byColour] = [new Map(), new Map()];
    for (let row = 0; row < driver.length; row++) {
      const pair = 256 * driver[row] + context[row];
      if (!byPair.has(pair)) {
        const { colour } = this.entryFor(driver[row], context[row]);
        if (!byColour.has(colour)) byColour.set(colour, []);
        byPair.set(pair, byColour.get(colour));
      }
      byPair.get(pair).push(row);
    }
    return [...byColour].sort((one, other) => other[1].length - one[1].length); // the rare on top
  }

  #set(byContext) {
    this.byContext = byContext;
    byId("by-driver").ariaPressed = !byContext;
    byId("by-context").ariaPressed = byContext;
    this.#showLegend();
    this.onChange();
  }

  #showLegend() {
    const entries = new Map();
    let total = 0;
    for (const [driver, context, number] of this.#exercise.socket.newest.get("census")?.counts ?? []) {
      const entry = this.entryFor(driver, context);
      const key = entry.name + entry.colour;
      entries.set(key, { ...entry, number: number + (entries.get(key)?.number ?? 0) });
      total += number;
    }
    setText(byId("total"), count(total, "entity", "entities"));
    const rows = [...entries.values()]
      .sort(byName)
      .map(({ name, colour, number }) =>
        element(
          "div.row",
          dot(colour),
          element("span.grow", { title: name }, name),
          element("span.muted", number.toLocaleString("en")),
        ),
      );
    byId("legend-entries").replaceChildren(...rows);
  }
}

export function dot(colour) {
  const node = element("span.dot");
  node.style.color = colour;
  return node;
}
