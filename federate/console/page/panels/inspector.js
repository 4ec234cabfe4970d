// The selected entity: who drives it, its speed, its context and the rule that is firing, and what can be done to it.

import { attempt, byId, element, setText, toast } from "/web/dom.js";
import { KMH } from "/web/numbers.js";
import { OPERATORS, OUTSIDE } from "../exercise.js";
import { dot } from "../map/colours.js";
import { routeConvoy } from "./convoys.js";
import { Trace } from "./trace.js";

const DECIDERS = {
  evolved: ["learned rule", "good"],
  fallback: ["doctrine", ""],
  safety: ["safety layer overrides", "bad"],
  orders: ["orders override", "warn"],
  operator: ["operator", ""],
};
const RULE_LABELS = { while: "while", from: "from when", until: "until", acceleration: "acceleration [m/s²] =" };

export function showInspector(exercise, map, colours) {
  const trace = new Trace();
  let shownContext = null;

  exercise.on("select", () => {
    byId("inspector").hidden = !exercise.selected;
    trace.samples = [];
    if (exercise.selected) show({ id: exercise.selected, time: 0 });
  });
  exercise.on("trace", ({ id, samples }) => id === exercise.selected && (trace.samples = samples));
  exercise.on("selected", (message) => message.id === exercise.selected && show(message));
  exercise.on("people", ({ stations }) => {
    const labelled = stations.map((station) => [
      exercise.operators.find((each) => each.station === station)?.name,
      station,
    ]);
    const chosen = byId("station").value;
    byId("station").replaceChildren(
      ...labelled.map(([name, station]) => new Option(name ? `${name}'s station` : station, station)),
    );
    if (stations.includes(chosen)) byId("station").value = chosen;
    if (!stations.length) byId("station").append(new Option("No station has joined", ""));
    byId("station").disabled = byId("take-over").disabled = !stations.length;
  });
  connectActions(exercise, map);

  /** The state is undefined until the exercise has answered, and null if it has no such entity. */
  function show({ id, time, state }) {
    const driver = exercise.drivers[state?.driver];
    const contexts = driver?.contexts ?? [];
    const isAgent = state?.driver > OPERATORS;
    const name = isAgent ? driver?.name : (exercise.operatorOf(id)?.name ?? state?.marking);
    setText(byId("selected-name"), name || `Entity ${exercise.idText(id)}`);
    setText(
      byId("selected-facts"),
      state ? factsOf(exercise, id, state) : state === null ? "Not on the map now." : "…",
    );

    if (state?.speed != null) {
      trace.add(time, state.speed, state.context);
      setText(byId("selected-speed"), `${Math.round(KMH * state.speed)} km/h`);
      setText(byId("selected-acceleration"), `${state.speed.toFixed(1)} m/s · ${signed(state.acceleration ?? 0)} m/s²`);
    } else {
      const speed = state && trace.samples.findLast(([at]) => at <= time)?.[1]; // a paused replay gives none
      setText(byId("selected-speed"), speed == null ? "–" : `${Math.round(KMH * speed)} km/h`);
      setText(byId("selected-acceleration"), "");
    }
    trace.draw(byId("trace"), time, (number) =>
      contexts[number] ? colours.ofContext(contexts[number].name) : "#e7edf4",
    );

    byId("decision").hidden = !contexts[state?.context];
    if (!byId("decision").hidden) showDecision(contexts, state);
    const isLive = exercise.idText(id) === id; // nobody obeys for what is replayed, or outside
    const isTakenOver = state?.driver === OPERATORS && Number(id) >= exercise.scenario.firstSafId;
    byId("actions").hidden = !(isLive && (isAgent || isTakenOver));
    byId("saf-actions").hidden = byId("takeover").hidden = !isAgent;
    byId("hand-back").hidden = !isTakenOver;
  }

  function showDecision(contexts, state) {
    const [text, tone] = DECIDERS[state.decided_by];
    setText(byId("decider"), text);
    byId("decider").className = `badge ${tone}`;
    const active = contexts[state.context];
    if (active === shownContext) return;
    shownContext = active;
    const row = (context) =>
      element(
        context === active ? "div.row.active" : "div.row",
        dot(colours.ofContext(context.name)),
        element("span.grow", context.name),
        context.learned && element("span.figures.muted", "learned"),
      );
    byId("contexts").replaceChildren(...contexts.map(row));
    const parts = Object.entries(RULE_LABELS).filter(([key]) => active[key] !== null);
    byId("rule").replaceChildren(
      ...parts.flatMap(([key, label]) => [element("dt", label), element("dd", active[key])]),
    );
  }
}

const signed = (number) => (number < -0.05 ? "−" : "+") + Math.abs(number).toFixed(1);

function factsOf(exercise, id, state) {
  const isOutside = state.driver === OUTSIDE;
  const convoy = exercise.convoyOf(id);
  const operator = exercise.operatorOf(id);
  const facts = [
    `${isOutside ? "Outside entity" : "Entity"} ${exercise.idText(id)}`,
    isOutside && state.force,
    convoy && `in ${convoy.name}`,
    operator && `${operator.scripted ? "scripted stand-in" : "driven"} at ${operator.station}`,
    state.parked && (isOutside ? "wreck" : "parked"),
    state.off_road && "off the road",
  ];
  return facts.filter(Boolean).join(" · ");
}

function connectActions(exercise, map) {
  const act = (button, action) => (byId(button).onclick = attempt(() => action(exercise.selected)));
  act("deselect", () => exercise.select(null));
  act("follow", () => map.setFollowing(!map.isFollowing));
  act("remove", async (entity) => {
    await exercise.command("remove", { entity });
    toast(`Removed entity ${entity}.`);
    if (exercise.selected === entity) exercise.select(null);
  });
  act("route", async (entity) => {
    const convoy = exercise.convoyOf(entity);
    if (convoy) return routeConvoy(exercise, map, convoy);
    const route = await map.placing.route(`entity ${entity}`);
    if (!route) return;
    await exercise.command("route", { entity, route });
    map.rememberRoute(entity, route);
    toast(`Entity ${entity} has its new route.`);
  });
  act("take-over", async (entity) => {
    const { value: to, text } = byId("station").selectedOptions[0];
    await exercise.command("transfer", { entity, to });
    toast(`Entity ${entity} is now driven at ${text}.`);
  });
  act("hand-back", async (entity) => {
    await exercise.command("transfer", { entity, to: null });
    toast(`Entity ${entity} is back with its agent.`);
  });
}
