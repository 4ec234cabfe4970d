// One set of controls, from whichever device was used last.

import { Keyboard } from "./keyboard.js";
import { Pads } from "./pads.js";

const PRESSED = 0.1;
const CORNERING_SHARE = 0.75; // of the vehicle's grip, at a key's or a stick's full travel
const STICK_CURVE = 1.6; // small movements of a stick do less

/** The share of full steering that is of any use at a speed. */
function usefulSteering({ model, grip, wheelbase, steering_lock, pivot_rate }, speed) {
  const yawRate = (CORNERING_SHARE * grip) / speed;
  return Math.min(
    model === "tracked" ? yawRate / pivot_rate : Math.atan((yawRate * wheelbase) / speed) / steering_lock,
    1,
  );
}

export class Controls {
  pads = new Pads();
  #padName = null; // while one is in use

  constructor(onKeyPress) {
    this.keyboard = new Keyboard(onKeyPress);
  }

  get device() {
    return this.#padName ?? this.keyboard.name;
  }

  /** Null when the device in use is unplugged, or is a keyboard that another window has. */
  read(vehicle, speed) {
    const [keys, pad] = [this.keyboard.read(), this.pads.read()];
    if (this.#padName && !pad) return (this.#padName = null);
    if (this.keyboard.isPressed) this.#padName = null;
    else if (pad && Math.max(pad.throttle, pad.brake) > PRESSED) this.#padName = pad.name;
    if (!this.#padName && this.keyboard.isElsewhere) return null;
    const { throttle, brake, steering, isWheel } = this.#padName ? pad : keys;
    if (isWheel) return { throttle, brake, steering };
    const wanted = this.#padName ? Math.sign(steering) * Math.abs(steering) ** STICK_CURVE : steering;
    return { throttle, brake, steering: wanted * usefulSteering(vehicle, speed) };
  }
}
