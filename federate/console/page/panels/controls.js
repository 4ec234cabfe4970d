// The header: the exercise's state and clock, and start, freeze, reset and stop.

import { attempt, byId, setText } from "/web/dom.js";
import { clockText } from "/web/numbers.js";

const ALLOWED = {
  start: ["frozen"],
  freeze: ["running"],
  reset: ["running", "frozen"],
  stop: ["starting", "running", "frozen"],
};
const WARNINGS = {
  reset: [
    "Reset to the start?",
    "Every vehicle goes back to where it began. A recording is kept, and a new one is begun.",
  ],
  stop: ["Stop the exercise?", "It ends for everyone, and cannot be started again. A recording is kept."],
};

export function showControls(exercise) {
  for (const kind of Object.keys(ALLOWED)) {
    byId(kind).onclick = attempt(async () => {
      if (!(kind in WARNINGS) || (await confirmed(byId(kind).textContent, ...WARNINGS[kind])))
        await exercise.socket.ask(kind);
    });
  }
  exercise.on("scenario", ({ name }) => {
    setText(byId("scenario"), name);
    document.title = `${name} · safsim console`;
  });
  exercise.on("health replay open close", () => {
    const { health, replay, socket } = exercise;
    const [state, tone] = stateOf(exercise);
    setText(byId("state"), state);
    byId("state").className = `badge ${tone}`;
    for (const [kind, states] of Object.entries(ALLOWED))
      byId(kind).disabled = !(socket.connected && states.includes(health?.state));
    if (!health) return;
    const end = replay?.ends ?? health.duration;
    setText(byId("clock"), clockText(replay?.time ?? health.time));
    const facts = [end != null && `of ${clockText(end)}`, health.run > 1 && `run ${health.run}`];
    setText(byId("run"), facts.filter(Boolean).join(" · "));
  });
}

function stateOf({ health, replay, socket }) {
  if (socket.ended) return ["Ended", ""];
  if (!socket.connected) return ["No link", "bad"];
  if (!health || health.state === "starting") return ["Starting", "warn"];
  if (health.state === "frozen") return ["Frozen", "warn"];
  if (replay) return replay.speed ? ["Replaying", "good"] : ["Paused", "warn"];
  return ["Running", "good"];
}

function confirmed(verb, title, text) {
  const dialog = byId("confirm");
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = verb;
  byId("confirm-yes").onclick = () => dialog.close("yes");
  byId("confirm-no").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
