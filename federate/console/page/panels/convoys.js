// Orders for each convoy: halt, resume, a new speed, and a route clicked on the map.

import { attempt, byId, element, toast } from "/web/dom.js";
import { KMH } from "/web/numbers.js";
import { count } from "../exercise.js";

export function showConvoys(exercise, map) {
  exercise.on("scenario", ({ convoys }) => {
    byId("convoys").replaceChildren(...convoys.map((convoy) => card(exercise, map, convoy)));
    byId("convoys-section").hidden = !convoys.length;
  });
}

export async function routeConvoy(exercise, map, convoy) {
  const route = await map.placing.route(convoy.name);
  if (!route) return;
  await exercise.command("order", { convoy: convoy.name, order: "reroute", route });
  map.rememberRoute(convoy, route);
  toast(`${convoy.name} has its new route.`);
}

function card(exercise, map, convoy) {
  const give = async (order, told, fields = {}) => {
    await exercise.command("order", { convoy: convoy.name, order, ...fields });
    toast(`${convoy.name} is ordered to ${told}.`);
  };
  const setSpeed = attempt(async () => {
    if (speed.reportValidity()) await give("speed", `keep ${speed.value} km/h`, { speed: speed.valueAsNumber / KMH });
  });
  const speed = element("input", {
    type: "number",
    min: 2,
    max: 250,
    step: "any",
    required: true,
    ariaLabel: "Speed in km/h",
  });
  speed.onkeydown = ({ key }) => void (key === "Enter" && setSpeed());
  const button = (text, action) => element("button.grow", { onclick: attempt(action) }, text);
  return element(
    "div.card",
    element(
      "div.row",
      element(
        "button.link.grow",
        { onclick: () => map.follow(String(convoy.first)), title: "Follow its leader" },
        convoy.name,
      ),
      element("span.muted", count(convoy.count, "vehicle")),
    ),
    element(
      "div.row",
      button("Halt", () => give("halt", "halt")),
      button("Resume", () => give("resume", "resume")),
      button("Route…", () => routeConvoy(exercise, map, convoy)),
    ),
    element("div.row", speed, element("span.muted", "km/h"), button("Set speed", setSpeed)),
  );
}
