// The card that says what to do whenever the person is not driving.

import { attempt, byId, element } from "/web/dom.js";
import { titleOf } from "./hud.js";

const KEYS = [
  ["↑", "throttle"], ["↓", "brake"], ["← →", "steer"], ["C", "view"], ["R", "back on the road"], ["P", "pause"],
];

export class Card {
  #socket;
  #shown = null;

  constructor(socket) {
    this.#socket = socket;
  }

  /** `driver` is "you", "another page" or null. */
  show(seat, driver) {
    const situation = JSON.stringify([seat, driver]);
    if (situation === this.#shown) return;
    this.#shown = situation;
    const content = seat && this.#content(seat, driver);
    byId("card").hidden = !content;
    if (!content) return;
    const [title, ...rest] = content;
    byId("card").replaceChildren(
      element("h1", title),
      ...rest.filter(Boolean).map((each) => (each.nodeType ? each : element("p", each))),
    );
  }

  #content(seat, driver) {
    const part = seat.parts?.[seat.part];
    if (seat.stage === "changing") return ["One moment", "The next drive is being made ready."];
    if (seat.stage === "waiting")
      return ["Waiting for room", "Your vehicle enters as soon as there is a gap in the traffic."];
    if (seat.stage === "left") return ["You have left the map", this.#choices(seat, true)];
    if (seat.stage === "arrived") {
      const isLast = seat.parts?.every(({ completed }) => completed);
      const words = isLast
        ? "That was the last part. Thank you."
        : part && "Rest if you like, then go on to the next part.";
      return [`${part ? titleOf(part) : "Route"} complete`, words, this.#choices(seat, true)];
    }
    if (driver === "you") return null;
    if (driver) return ["Another page has the controls", "You can take them once it pauses or closes."];
    const keys = element(
      "div.row.keys",
      ...KEYS.map(([key, action]) => element("span", element("kbd", key), ` ${action}`)),
    );
    if (seat.borrowed)
      return [
        `You have taken over entity ${seat.borrowed}`,
        "Press a pedal to drive it. Until then it slows to a stop.",
        keys,
      ];
    if (seat.hasDriven)
      return [
        "Paused",
        "The vehicle stops, and this does not count as your driving. Press a pedal to drive on.",
        keys,
        this.#choices(seat),
      ];
    return [
      part ? titleOf(part) : "Ready to drive",
      part?.instructions,
      "Press ↑ or a pedal to set off.",
      keys,
      part && this.#otherParts(seat),
    ];
  }

  #otherParts(seat) {
    return element("details", element("summary.muted", "Other parts"), this.#choices(seat));
  }

  #choices({ parts, part, isHost }, hasFinished = false) {
    const button = (label, isPrimary, kind, fields) =>
      element(
        isPrimary ? "button.primary" : "button",
        { onclick: attempt(() => this.#socket.ask(kind, fields)) },
        label,
      );
    const next = hasFinished ? parts?.findIndex(({ completed }) => !completed) : null;
    const verb = ({ completed }, at) => (completed || at === part ? "Redo" : at === next ? "Start" : "Skip to");
    const drives = parts
      ? parts.map((each, at) =>
          button(`${verb(each, at)} ${titleOf(each).toLowerCase()}`, at === next, "drivePart", { part: at }),
        )
      : [(isHost || hasFinished) && button("Start again", hasFinished, "driveAgain")];
    return element("div.row", ...drives, button(isHost ? "Finish" : "Leave", next === -1, "leave"));
  }
}
