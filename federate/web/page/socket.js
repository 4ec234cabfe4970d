// The page's link with its federate. frames.py describes the messages.

import { element } from "./dom.js";

const ARRAYS = {
  b1: Uint8Array,
  u1: Uint8Array,
  i1: Int8Array,
  u2: Uint16Array,
  i2: Int16Array,
  u4: Uint32Array,
  i4: Int32Array,
  u8: BigUint64Array,
  i8: BigInt64Array,
  f4: Float32Array,
  f8: Float64Array,
};
const ALIGNMENT = 8;
const LENGTH_BYTES = 4;
const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = 2000;

/** The exercise said no, or could not be asked. */
export class Refusal extends Error {
  name = "Refusal";
}

/** An address on the page's server, with the token that the page was opened with. */
export function withToken(path) {
  const address = new URL(path, location.href);
  address.searchParams.set("token", new URLSearchParams(location.search).get("token"));
  return address.href;
}

function decode(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const [message, layout] = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, LENGTH_BYTES, length)));
  let offset = LENGTH_BYTES + length;
  for (const [name, type, count] of layout) {
    message[name] = new ARRAYS[type](buffer, offset, count);
    offset += Math.ceil(message[name].byteLength / ALIGNMENT) * ALIGNMENT;
  }
  return message;
}

/** Reconnects until the exercise ends. Besides the server's kinds, `on` takes "open" and "close". */
export class Socket {
  ended = false;
  /** The last message of each kind, for a listener that comes late. */
  newest = new Map();
  #socket = null;
  #listeners = new Map();
  #asked = new Map();
  #requests = 0;
  #retryMs = FIRST_RETRY_MS;
  #banner = document.body.appendChild(element("div.banner", { id: "link", role: "alert", hidden: true }));

  constructor() {
    this.on("reply", (reply) => this.#settle(reply));
    this.on("ended", () => (this.ended = true));
    this.#connect();
  }

  get connected() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  on(kind, listener) {
    this.#listeners.set(kind, [...(this.#listeners.get(kind) ?? []), listener]);
  }

  /** Dropped while there is no link. */
  send(kind, fields = {}) {
    if (this.connected) this.#socket.send(JSON.stringify({ ...fields, kind }));
  }

  /** Gives the fields of the reply, or throws a Refusal. */
  async ask(kind, fields = {}) {
    if (!this.connected)
      throw new Refusal(this.ended ? "The exercise has ended." : "There is no link to the exercise.");
    const request = ++this.#requests;
    this.send(kind, { ...fields, request });
    return new Promise((resolve, reject) => this.#asked.set(request, { resolve, reject }));
  }

  #settle(reply) {
    const asked = this.#asked.get(reply.request);
    this.#asked.delete(reply.request);
    if ("refusal" in reply) asked?.reject(new Refusal(reply.refusal));
    else asked?.resolve(reply);
  }

  #tell(message) {
    this.newest.set(message.kind, message);
    for (const listener of this.#listeners.get(message.kind) ?? []) listener(message);
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(withToken("/socket").replace(/^http/, "ws")));
    socket.binaryType = "arraybuffer";
    socket.onmessage = (event) => this.#tell(decode(event.data));
    socket.onopen = () => {
      this.#retryMs = FIRST_RETRY_MS;
      this.#banner.hidden = true;
      this.#tell({ kind: "open" });
    };
    socket.onclose = () => this.#lose();
  }

  #lose() {
    this.#banner.textContent = this.ended
      ? "The exercise has ended."
      : "The link to the exercise is lost. Trying again…";
    this.#banner.classList.toggle("lost", !this.ended);
    this.#banner.hidden = false;
    const refusal = this.ended ? "The exercise has ended." : "The link was lost before the exercise answered.";
    for (const request of [...this.#asked.keys()]) this.#settle({ request, refusal });
    this.#tell({ kind: "close" });
    if (this.ended) return;
    setTimeout(() => this.#connect(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, LAST_RETRY_MS);
  }
}
