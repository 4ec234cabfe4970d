// Building pages without markup, so that a name can only ever be text.

export const KMH = 3.6; // for each m/s

export const byId = (id) => document.getElementById(id);

/** element("button.primary", { onclick, title }, "text", child): the properties may be left out. */
export function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

/** Leaves unchanged text alone, so that it can be selected while the page updates. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const TOAST_MS = { note: 4000, error: 9000 };
const TOAST_LIMIT = 4;
let toasts = null;

export function toast(text, tone = "note") {
  toasts ??= document.body.appendChild(element("div.toasts", { role: "status" }));
  const note = toasts.appendChild(element(`div.toast.${tone}`, text));
  if (toasts.children.length > TOAST_LIMIT) toasts.firstChild.remove();
  setTimeout(() => note.remove(), TOAST_MS[tone]);
}

/** An event handler that shows why it failed, where it would otherwise only be logged. */
export function attempt(action) {
  return async (...values) => {
    try {
      await action(...values);
    } catch (error) {
      toast(error.message, "error");
      if (error.name !== "Refusal") throw error;
    }
  };
}

/** Seconds as 4:05, or 1:04:05. */
export function clockText(seconds) {
  const whole = Math.max(Math.floor(seconds + 1e-6), 0);
  const pad = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60) % 60;
  return `${whole >= 3600 ? `${Math.floor(whole / 3600)}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}
