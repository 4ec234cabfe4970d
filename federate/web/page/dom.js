// Building pages without markup, so that a name can only ever be text.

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

export const isDialogOpen = () => Boolean(document.querySelector("dialog[open]"));

/** Whether a key press is the page's own, and not the browser's or a dialog's. */
export const isPlainKey = (event) => !(event.ctrlKey || event.metaKey || event.altKey || isDialogOpen());
