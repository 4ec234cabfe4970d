// Injects an agent at a clicked place: one of the scenario's, a learned version, or a file from this computer.

import { attempt, byId, element, toast } from "/web/dom.js";
import { versionsOf } from "/web/learn.js";
import { Refusal } from "/web/socket.js";

export function showInjection(exercise, map) {
  const files = new Map(); // their text, by name
  let choices = new Map(); // by their value in the list

  function list() {
    const learners = exercise.socket.newest.get("learners")?.operators ?? {};
    const learned = exercise.operators.flatMap(({ name, id }) =>
      versionsOf(learners[id]).map((version) => ({
        label: `${name}, version ${version}`,
        kind: "injectLearned",
        entity: id,
        version,
      })),
    );
    const groups = {
      "In the scenario": (exercise.scenario?.agents ?? []).map((name) => ({ label: name, kind: "inject", name })),
      Learned: learned,
      Files: [...files].map(([name, text]) => ({ label: name, kind: "inject", name, text })),
    };
    const keyed = Object.entries(groups).flatMap(([group, entries]) =>
      entries.map((entry) => [`${group}/${entry.label}`, entry]),
    );
    const isSame = JSON.stringify(keyed.map(([key]) => key)) === JSON.stringify([...choices.keys()]);
    choices = new Map(keyed);
    if (isSame) return; // rebuilding would close the list under the user's pointer
    const chosen = byId("agent").value;
    const filled = Object.entries(groups).filter(([, entries]) => entries.length);
    const options = (group, entries) => entries.map(({ label }) => new Option(label, `${group}/${label}`));
    byId("agent").replaceChildren(
      ...filled.map(([label, entries]) => element("optgroup", { label }, ...options(label, entries))),
    );
    if (choices.has(chosen)) byId("agent").value = chosen;
  }

  async function inject() {
    const choice = choices.get(byId("agent").value);
    const near = choice && (await map.placing.place(`Click where ${choice.label} should start.`));
    if (!near) return;
    const { label, kind, ...fields } = choice;
    const { entity } = await exercise.command(kind, { ...fields, vehicle: byId("vehicle").value, near });
    toast(`Injected ${label} as entity ${entity}.`);
    map.setFollowing(false);
    exercise.select(entity);
  }

  exercise.on("scenario people learners", list);
  exercise.on("scenario", ({ vehicles }) =>
    byId("vehicle").replaceChildren(...vehicles.map((name) => new Option(name, name))),
  );
  byId("inject").onclick = attempt(inject);
  byId("browse").onclick = () => byId("agent-file").click();
  byId("agent-file").onchange = attempt(async ({ target }) => {
    const picked = [...target.files];
    target.value = ""; // so that the same file can be picked again once it has changed
    for (const file of picked) {
      files.set(file.name, await textOf(file, exercise.scenario.agentLimitBytes));
      list();
      byId("agent").value = `Files/${file.name}`;
    }
    if (picked.length === 1) await inject();
  });
}

async function textOf(file, limitBytes) {
  if (file.size > limitBytes) throw new Refusal(`${file.name}: larger than the limit of ${limitBytes / 2 ** 20} MiB`);
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Refusal(`${file.name}: not UTF-8 text; save it as UTF-8`);
  }
}
