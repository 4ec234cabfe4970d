// "Learn from this driver": progress, then the report, and an offer to inject. learning.py is the other end.

import { attempt, element, setText, toast } from "./dom.js";
import { clockText } from "./numbers.js";
import { withToken } from "./socket.js";

/** The numbers of the versions that can be fetched, newest first. */
export function versionsOf(progress) {
  const [first, last] = progress?.versions ?? [1, 0];
  return Array.from({ length: last - first + 1 }, (_, index) => last - index);
}

export class LearnPanel {
  /** The type of vehicle that an injected agent gets. */
  vehicle = "car";
  #socket;
  #options;
  #driver = null;
  #awaited = null; // the newest version when this page asked for another
  #learn = element("button.learn-start", { onclick: attempt(() => this.#start()) }, "Learn from this driver");
  #bar = element("progress", { max: 1, ariaLabel: "Learning" });
  #status = element("p.learn-status.muted", { role: "status" });
  #versions = element("select.grow", { ariaLabel: "Version" });
  #results = element(
    "div.row",
    this.#versions,
    element("button.learn-report", { onclick: attempt(() => this.#showReport()) }, "Report"),
    element("button.learn-inject.primary", { onclick: attempt(() => this.#inject()) }, "Inject"),
  );
  element = element("div.learn", this.#learn, this.#bar, this.#status, this.#results);

  /**
   * `place` gives where to inject: [x, y], null for anywhere, or undefined to give up.
   * `mayInterrupt` says whether a finished report may open by itself. `onInjected` is given the new entity's id.
   */
  constructor(socket, { place = () => null, mayInterrupt = () => true, onInjected = () => {} } = {}) {
    this.#socket = socket;
    this.#options = { place, mayInterrupt, onInjected };
    for (const kind of ["learners", "open", "close"]) socket.on(kind, () => this.#update());
    this.#update();
  }

  /** The id of the operator's entity. */
  set driver(id) {
    if (id === this.#driver) return;
    [this.#driver, this.#awaited] = [id, null];
    this.#update();
  }

  get #progress() {
    return this.#socket.newest.get("learners")?.operators[this.#driver];
  }

  #update() {
    const progress = this.#progress;
    const isBusy = progress?.state === "queued" || progress?.state === "learning";
    const versions = versionsOf(progress);
    this.#learn.disabled = !progress || isBusy || !this.#socket.connected;
    this.#bar.hidden = !isBusy;
    this.#bar.value = progress?.share ?? 0;
    this.#status.classList.toggle("bad", progress?.state === "failed");
    setText(this.#status, statusOf(progress, isBusy));
    this.#results.hidden = !versions.length;
    if (String(versions) !== String([...this.#versions.options].map((option) => option.value))) {
      this.#versions.replaceChildren(...versions.map((number) => new Option(`Version ${number}`, number)));
    }
    if (this.#awaited !== null && versions[0] > this.#awaited) {
      this.#awaited = null;
      if (this.#options.mayInterrupt()) attempt(() => this.#showReport())();
      else toast(`Version ${versions[0]} is learned, and its report is ready.`);
    }
  }

  async #start() {
    const newest = versionsOf(this.#progress)[0] ?? 0;
    await this.#socket.ask("learn", { entity: this.#driver });
    this.#awaited = newest;
  }

  async #showReport() {
    const version = Number(this.#versions.value);
    const reply = await this.#socket.ask("report", { entity: this.#driver, version });
    const inject = attempt(() => {
      dialog.close();
      return this.#inject(version);
    });
    const dialog = element(
      "dialog.report",
      { onclose: () => dialog.remove() },
      element(
        "div.row",
        element("h2.grow", `Version ${version}`),
        element("button.primary", { onclick: inject }, "Inject this agent"),
        element("button", { onclick: () => dialog.close(), autofocus: true }, "Close"),
      ),
      element("iframe", { title: "The learner's report", src: withToken(reply.document) }),
    );
    document.body.appendChild(dialog).showModal();
  }

  async #inject(version = Number(this.#versions.value)) {
    const near = await this.#options.place();
    if (near === undefined) return;
    const wish = { entity: this.#driver, version, vehicle: this.vehicle, near };
    const { entity } = await this.#socket.ask("injectLearned", wish);
    toast(`Injected version ${version} as entity ${entity}.`);
    this.#options.onInjected(entity);
  }
}

function statusOf(progress, isBusy) {
  if (!progress) return "No learner is following this driver.";
  if (isBusy) return `${Math.round(100 * progress.share)}%: ${progress.text || "waiting for its turn"}`;
  const driven = `${clockText(progress.drivenSeconds)} of driving so far`;
  return progress.text ? `${progress.text.replace(/\.$/, "")}. ${driven}` : driven;
}
