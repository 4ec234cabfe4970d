// Asks the user to click a place, or a route, on the map.

import { byId } from "/web/dom.js";

const ROUTE_LIMIT = 200;

export class Placing {
  /** Those clicked so far. */
  places = [];
  #task = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId("prompt-done").onclick = () => this.#finish(this.places);
    byId("prompt-cancel").onclick = () => this.cancel();
    byId("map").addEventListener("keydown", ({ key }) => {
      if (key === "Enter" && this.places.length) this.#finish(this.places);
      if (key === "Backspace" && this.#task) this.#set(this.places.slice(0, -1));
    });
  }

  get isActive() {
    return this.#task !== null;
  }

  /** Gives [x, y], or undefined if the user gives up. */
  place(prompt) {
    return this.#begin(prompt, false);
  }

  /** Gives a list of places, or undefined if the user gives up. */
  route(whose) {
    return this.#begin(`Click the places that ${whose} should pass. Backspace undoes.`, true);
  }

  /** False if nothing was being asked. */
  cancel() {
    const wasActive = this.isActive;
    this.#finish(undefined);
    return wasActive;
  }

  click(place) {
    if (this.#task.isRoute) this.#set([...this.places, place].slice(0, ROUTE_LIMIT));
    else this.#finish(place);
  }

  #begin(prompt, isRoute) {
    this.cancel();
    byId("prompt-text").textContent = prompt;
    byId("prompt-done").hidden = !isRoute;
    byId("map").focus();
    return new Promise((resolve) => {
      this.#task = { resolve, isRoute };
      this.#set([]);
    });
  }

  #finish(result) {
    this.#task?.resolve(result);
    this.#task = null;
    this.#set([]);
  }

  #set(places) {
    this.places = places;
    byId("prompt").hidden = !this.isActive;
    byId("prompt-done").disabled = !places.length;
    byId("map").classList.toggle("placing", this.isActive);
    this.#onChange();
  }
}
