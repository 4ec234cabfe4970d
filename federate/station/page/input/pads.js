// Gamepads, wheels and pedals, through the Gamepad API. calibrations.py describes a calibration.

import { clamp } from "/web/numbers.js";

export const CONTROLS = ["left", "right", "throttle", "brake"];

/** Every axis and button of every device, as it is now. */
export function readings() {
  const pads = (navigator.getGamepads?.() ?? []).filter(Boolean); // a page from another machine may not have the API
  return pads.map(({ id, mapping, axes, buttons }) => ({
    device: id,
    mapping,
    axes,
    buttons: buttons.map(({ value }) => value),
  }));
}

export const valueOf = (pads, { device, source, index }) => pads.find((pad) => pad.device === device)?.[source][index];

/** How far a control is along its travel, from 0 to 1. */
export function shareOf(value, { rest, full, dead }) {
  return clamp(((value - rest) / (full - rest) - dead) / (1 - dead), 0, 1) || 0;
}

/** The left stick and the triggers. */
function standardLayout(device) {
  const travel = (source, index, full, dead) => ({ device, source, index, rest: 0, full, dead });
  return {
    left: travel("axes", 0, -1, 0.1),
    right: travel("axes", 0, 1, 0.1),
    throttle: travel("buttons", 7, 1, 0.03),
    brake: travel("buttons", 6, 1, 0.03),
  };
}

export class Pads {
  remembered = [];
  #trusted = new Set();

  /** Null with no device that can be used, and otherwise its name, whether it is a wheel, and its controls. */
  read() {
    const pads = readings();
    const standard = pads.find((pad) => pad.mapping === "standard");
    const isConnected = (each) => CONTROLS.every((control) => valueOf(pads, each[control]) !== undefined);
    const calibration = this.remembered.find(isConnected) ?? (standard && standardLayout(standard.device));
    if (!calibration) {
      this.#trusted.clear();
      return null;
    }
    const [left, right, throttle, brake] = CONTROLS.map((control) => this.#share(pads, calibration[control]));
    const { device } = calibration.left;
    return { name: device, isWheel: device !== standard?.device, throttle, brake, steering: left - right };
  }

  /** A browser reports 0 for an axis that has not moved yet, which for most pedals would be half way down. */
  #share(pads, travel) {
    const value = valueOf(pads, travel);
    const key = `${travel.device} ${travel.source} ${travel.index}`;
    if (value !== 0) this.#trusted.add(key);
    return this.#trusted.has(key) ? shareOf(value, travel) : 0;
  }
}
