// The people and stand-ins who drive, each with the panel that learns from them.

import { byId, element } from "/web/dom.js";
import { LearnPanel } from "/web/learn.js";

export function showOperators(exercise, map) {
  const cards = new Map(); // kept, since a panel remembers that it is waiting for a report

  /** Gives a function that brings the card up to date, and gives its element. */
  function card(operator) {
    const panel = new LearnPanel(exercise.socket, {
      place: () => map.placing.place(`Click where the agent learned from ${operator.name} should start.`),
      mayInterrupt: () => !map.placing.isActive && !document.querySelector("dialog[open]"),
      onInjected: (id) => exercise.select(id),
    });
    panel.driver = operator.id;
    panel.vehicle = operator.vehicle;
    const name = element("button.link.grow", { title: "Follow" }, operator.name);
    const badge = element("span.badge");
    const node = element("div.card", element("div.row", name, badge), panel.element);
    return ({ drives, station, scripted }) => {
      name.onclick = () => map.follow(drives);
      badge.textContent = !station ? "has left" : scripted ? "scripted stand-in" : "person";
      badge.classList.toggle("good", Boolean(station) && !scripted);
      return node;
    };
  }

  exercise.on("people", ({ operators }) => {
    const shown = operators.map((operator) => {
      const key = JSON.stringify([operator.id, operator.name, operator.scripted]);
      if (!cards.has(key)) cards.set(key, card(operator));
      return cards.get(key)(operator);
    });
    byId("operators").replaceChildren(...shown);
    byId("operators-section").hidden = !shown.length;
  });
}
