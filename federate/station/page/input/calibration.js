// Finds which axis is which, which way it runs, and how much it trembles at rest, by watching the driver move each.

import { attempt, element, setText } from "/web/dom.js";
import { clamp } from "/web/numbers.js";
import { CONTROLS, readings, shareOf, valueOf } from "./pads.js";

const WATCH_MS = 16;
const STILL_MS = 700; // for which everything is watched at rest
const MOVED = 0.35; // from rest, for a movement to be meant
const RETURNED = 0.15; // of the way out
const LEAST_DEAD = { left: 0.005, right: 0.005, throttle: 0.03, brake: 0.03 };
const STICK_DEAD = 0.08; // a stick comes to rest in a different place each time
const TO_BEGIN = "Press each pedal once, centre the wheel and let go of everything. Then choose Calibrate.";
const ASKS = {
  left: "Turn the wheel, or push the stick, as far left as you want full lock to be. Then bring it back to the middle.",
  right: "Now as far to the right, and back to the middle.",
  throttle: "Press the throttle all the way, and let it go.",
  brake: "Press the brake all the way, and let it go.",
};
const LABELS = { left: "Left", right: "Right", throttle: "Throttle", brake: "Brake" };

class Closed extends Error {}

function everyChannel(pads) {
  return pads.flatMap((pad) =>
    ["axes", "buttons"].flatMap((source) => pad[source].map((_, index) => ({ device: pad.device, source, index }))),
  );
}

const isSame = (a, b) => a.device === b.device && a.source === b.source && a.index === b.index;

export class Setup {
  #socket;
  #found = {};
  #ask = element("p", { id: "setup-ask", role: "status" });
  #devices = element("p.muted");
  #meters = Object.fromEntries(
    CONTROLS.map((control) => [control, element("progress", { value: 0, ariaLabel: LABELS[control] })]),
  );
  #start = element("button.primary", { id: "setup-start", onclick: attempt(() => this.#calibrate()) }, "Calibrate");
  #dialog;

  /** `extras` are further settings to show. */
  constructor(socket, pads, ...extras) {
    this.#socket = socket;
    this.#dialog = element(
      "dialog.setup",
      { onclose: () => this.#dialog.remove() },
      element("h2", "Wheel or gamepad"),
      this.#devices,
      this.#ask,
      element("div.meters", ...CONTROLS.flatMap((control) => [LABELS[control], this.#meters[control]])),
      ...extras,
      element(
        "div.row",
        element("span.grow"),
        element("button", { id: "setup-close", onclick: () => this.#dialog.close() }, "Close"),
        this.#start,
      ),
    );
    const inUse = pads.remembered.find(({ left }) => valueOf(readings(), left) !== undefined);
    this.#found = { ...inUse };
    setText(this.#ask, inUse ? `This one is calibrated already. ${TO_BEGIN}` : TO_BEGIN);
    document.body.appendChild(this.#dialog).showModal();
    const timer = setInterval(() => (this.#dialog.open ? this.#show() : clearInterval(timer)), 3 * WATCH_MS);
  }

  #show() {
    const pads = readings();
    const absence = navigator.getGamepads
      ? "None is found. Plug one in, and press one of its buttons."
      : "This browser offers them only to a page from its own machine. Run the station here, with --join.";
    setText(this.#devices, pads.map(({ device }) => device).join("; ") || absence);
    this.#start.disabled = !pads.length;
    for (const control of CONTROLS) {
      const travel = this.#found[control];
      this.#meters[control].value = travel ? shareOf(valueOf(pads, travel), travel) : 0;
    }
  }

  async #nextReadings() {
    await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
    if (!this.#dialog.open) throw new Closed();
    return readings();
  }

  async #calibrate() {
    [this.#found, this.#start.hidden] = [{}, true];
    try {
      setText(this.#ask, "Keep still…");
      const channels = await this.#watchAtRest();
      for (const control of CONTROLS) {
        setText(this.#ask, ASKS[control]);
        this.#found[control] = await this.#watchMovement(control, channels);
      }
      await this.#socket.ask("calibrate", { calibration: this.#found });
      setText(this.#ask, "Calibrated, and remembered on this machine. Try each control, then close this and drive.");
    } catch (error) {
      if (!(error instanceof Closed)) throw error;
    } finally {
      this.#start.hidden = false;
    }
  }

  async #watchAtRest() {
    const samples = [];
    for (const until = performance.now() + STILL_MS; performance.now() < until;)
      samples.push(await this.#nextReadings());
    return everyChannel(samples[0]).map((channel) => {
      const values = samples.map((pads) => valueOf(pads, channel) ?? 0);
      const [least, most] = [Math.min(...values), Math.max(...values)];
      return { ...channel, rest: (least + most) / 2, tremble: most - least };
    });
  }

  /** The channel that goes furthest and comes back, in a direction that no other control has taken. */
  async #watchMovement(control, channels) {
    let furthest = null;
    for (;;) {
      const pads = await this.#nextReadings();
      for (const channel of channels) {
        const full = valueOf(pads, channel);
        const reach = Math.abs(full - channel.rest);
        const isTaken = (travel) => isSame(travel, channel) && (travel.full - travel.rest) * (full - channel.rest) > 0;
        if (reach > (furthest?.reach ?? MOVED) && !Object.values(this.#found).some(isTaken))
          furthest = { ...channel, full, reach };
      }
      if (!furthest) continue;
      const { tremble, reach, ...travel } = furthest;
      const isStick =
        travel.source === "axes" && pads.some((pad) => pad.device === travel.device && pad.mapping === "standard");
      const dead = clamp((1.5 * tremble) / reach, isStick ? STICK_DEAD : LEAST_DEAD[control], 0.5);
      if ((valueOf(pads, travel) - travel.rest) / (travel.full - travel.rest) < RETURNED) return { ...travel, dead };
    }
  }
}
