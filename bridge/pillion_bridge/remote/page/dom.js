// The one way that anything gets onto the page. Strings become text nodes, never markup.

// Control characters and direction overrides could disguise what a command or a hunk does.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;

function printable(text) {
  return text.replace(UNSAFE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : printable(String(child))));
}

/** `h("p.note", {title: "…"}, "text", child)`. The attributes may be left out, and so may any child that is falsy. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes(children)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

/** Draw anew, and leave the keyboard on whatever has the same `data-key`. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Draw only if what it is `about` has changed, so that neither a tap nor the keyboard loses its target. */
export function redraw(element, about, draw) {
  const version = JSON.stringify(about);
  if (element.version === version) return;
  if (element.contains(document.activeElement)) element.closest("[tabindex]").focus({ preventScroll: true });
  fill(element, draw()).version = version;
}

export function button(label, onclick, kind = "", attributes = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...attributes }, label);
}

export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function baseName(path) {
  return path.split("/").pop() || path;
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const toasts = h(".toasts", { role: "alert" });
document.body.append(toasts);

export function toast(message) {
  const element = button(sentence(message), () => element.remove(), "toast");
  toasts.append(element);
  setTimeout(() => element.remove(), 10_000);
}
