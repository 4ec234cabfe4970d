// What the page knows of the exercise, and which entity is selected. Panels share it.

import { toast } from "/web/dom.js";

export const [OUTSIDE, OPERATORS] = [0, 1]; // the drivers that come before the agents, as in drivers.py

const DIS_BASE = 1n << 48n; // as in protocol/dis/ids.py
const DIS_SHIFTS = [32n, 16n, 0n];

export const count = (number, noun, nouns = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : nouns}`;

export class Exercise {
  selected = null; // an entity's id, as a string
  #onSelect = [];

  constructor(socket) {
    this.socket = socket;
  }

  /** Calls the listener with each message of these kinds, and for "select" whenever the selection changes. */
  on(kinds, listener) {
    for (const kind of kinds.split(" ")) {
      if (kind === "select") this.#onSelect.push(listener);
      else this.socket.on(kind, listener);
    }
  }

  get scenario() {
    return this.socket.newest.get("scenario");
  }

  get health() {
    return this.socket.newest.get("health");
  }

  get replay() {
    return this.socket.newest.get("replay")?.replay;
  }

  get drivers() {
    return this.socket.newest.get("drivers")?.drivers ?? [];
  }

  get operators() {
    return this.socket.newest.get("people")?.operators ?? [];
  }

  get stations() {
    return this.socket.newest.get("people")?.stations ?? [];
  }

  select(id) {
    if (id === this.selected) return;
    this.selected = id;
    for (const listener of this.#onSelect) listener();
  }

  /** A command that waits for a step, which a frozen exercise does not take. */
  command(kind, fields) {
    if (this.health?.state === "frozen") toast("The exercise is frozen. This takes effect when it starts again.");
    return this.socket.ask(kind, fields);
  }

  convoyOf(id) {
    return this.scenario?.convoys.find(({ first, count }) => Number(id) >= first && Number(id) < first + count);
  }

  /** Whoever is at the controls of an entity, which may be one that they have taken over. */
  operatorOf(id) {
    return this.operators.find(({ drives, station }) => drives === id && station);
  }

  /** A replayed entity goes by its recorded id, and an outside one by its DIS address. */
  idText(id) {
    const [number, offset] = [BigInt(id), BigInt(this.replay?.idOffset ?? 0)];
    if (number >> 48n === 1n) return DIS_SHIFTS.map((shift) => (number >> shift) & 0xffffn).join(":");
    return String(number >= offset ? number - offset : number);
  }

  /** The id of what someone typed, or null. */
  idFrom(typed) {
    const text = typed.trim();
    const operator = this.operators.find(({ name }) => name === text);
    if (operator) return operator.drives;
    if (!/^(\d{1,18}|\d{1,5}:\d{1,5}:\d{1,5})$/.test(text)) return null;
    const parts = text.split(":").map(BigInt);
    const number =
      parts.length === 1 ? parts[0] : parts.reduce((sum, part, at) => sum + (part << DIS_SHIFTS[at]), DIS_BASE);
    const offset = BigInt(this.replay?.idOffset ?? 0);
    return String(number < offset ? number + offset : number);
  }
}
