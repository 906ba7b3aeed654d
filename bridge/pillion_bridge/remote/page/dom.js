// Helpers that build the page's elements. Everything on the page goes through them, so that a string always becomes
// a text node and never markup.

// Control characters and direction overrides could disguise what a command or a hunk does.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;

function printable(text) {
  return text.replace(UNSAFE, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function toNodes(children) {
  return children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : printable(String(child))));
}

/**
 * Creates an element, as in `h("p.note", {title: "…"}, "text", child)`. The tag defaults to `div`, and the attributes
 * are optional. Arrays of children are flattened and falsy children are skipped, so `condition && child` works.
 */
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

/** Replaces an element's children, and returns the element. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of toNodes(children)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

/** Like `fill`, but keeps the keyboard focus on the child that has the same `data-key`. */
export function refill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/**
 * Fills an element with the result of `draw()`, but only if `data` differs from the last call's.
 * Needless redrawing would take the target away from a tap or from the keyboard.
 */
export function redraw(element, data, draw) {
  const version = JSON.stringify(data);
  if (element.version === version) return;
  if (element.contains(document.activeElement)) element.closest("[tabindex]").focus({ preventScroll: true });
  fill(element, draw());
  element.version = version;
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
