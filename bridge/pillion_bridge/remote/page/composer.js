// The prompt box. A draft outlives a reload, and a prompt that is refused comes back to it.

import { button, fill, h, toast } from "./dom.js";

const MODES = { default: "Asks first", acceptEdits: "Accepts edits", plan: "Plans only" };
const OTHER_MODES = { auto: "Auto mode", dontAsk: "Never asks", bypassPermissions: "Bypasses permissions" };
const MAX_PROMPT_BYTES = 900_000; // Within the daemon's limit on a device's message.
const MAX_HINTS = 6;
const REFUSED = "pillion.refused";

const draftKey = (place) => `pillion.draft.${place}`;

/** A refused prompt goes back to the draft of its session, or of the new one, whichever view is open. */
export function keepRefused({ method, params, cwd }) {
  if (method !== "sessions/prompt") return;
  const key = draftKey(cwd ?? params.id);
  sessionStorage.setItem(key, [sessionStorage.getItem(key), params.text].filter(Boolean).join("\n"));
  const href = `#${new URLSearchParams(cwd ? { new: cwd } : { session: params.id })}`;
  const refused = { ...JSON.parse(sessionStorage.getItem(REFUSED) ?? "{}"), [key]: href };
  sessionStorage.setItem(REFUSED, JSON.stringify(refused));
}

/** Those that are still drafts. Their session or workspace may no longer be listed. */
export function refusedDrafts() {
  const refused = Object.entries(JSON.parse(sessionStorage.getItem(REFUSED) ?? "{}"));
  const kept = refused.filter(([key]) => sessionStorage.getItem(key));
  sessionStorage.setItem(REFUSED, JSON.stringify(Object.fromEntries(kept)));
  return kept.map(([key, href]) => ({ href, text: sessionStorage.getItem(key) }));
}

export class Composer {
  commands = [];
  #box = h("textarea", { rows: 1, placeholder: "Message the agent", "aria-label": "Prompt" });
  #hints = h(".hints");
  #mode = h("select", { "aria-label": "Mode", hidden: true });
  #stop;
  #draftKey;
  #send;

  /** `actions` has `send(text)`, `interrupt()` and `setMode(mode)`. */
  constructor(place, actions) {
    [this.#draftKey, this.#send] = [draftKey(place), actions.send];
    this.#stop = button("Interrupt", actions.interrupt, "", { hidden: true });
    this.#mode.addEventListener("change", () => actions.setMode(this.#mode.value));
    this.#box.value = sessionStorage.getItem(this.#draftKey) ?? "";
    this.#box.addEventListener("input", () => this.#changed());
    this.#box.addEventListener("keydown", (event) => {
      // On a touch screen Enter is the only way to a new line.
      const sends = event.ctrlKey || event.metaKey || (!event.shiftKey && matchMedia("(pointer: fine)").matches);
      if (event.isComposing) return;
      if (event.key === "Enter" && sends) this.#submit(event);
      if (event.key === "Escape" && !this.#stop.hidden) actions.interrupt();
    });
    const controls = h(".controls", this.#mode, this.#stop, h("button.primary", "Send"));
    const onsubmit = (event) => this.#submit(event);
    this.element = h("form.composer.acts", { onsubmit }, h(".column", this.#hints, h(".box", this.#box, controls)));
    requestAnimationFrame(() => this.#box.isConnected && this.#changed());
  }

  focus() {
    this.#box.focus();
  }

  /** The draft was changed from outside. */
  reload() {
    this.#box.value = sessionStorage.getItem(this.#draftKey) ?? "";
    this.#changed();
  }

  /** A new session now exists, and its draft goes with it. */
  moveTo(place) {
    sessionStorage.removeItem(this.#draftKey);
    this.#draftKey = draftKey(place);
    this.#changed();
  }

  showBusy(isBusy) {
    this.#stop.hidden = !isBusy;
  }

  showMode(mode) {
    const options = Object.entries({ ...MODES, [mode]: MODES[mode] ?? OTHER_MODES[mode] ?? mode });
    fill(this.#mode, options.map(([value, label]) => h("option", { value, disabled: !MODES[value] }, label)));
    Object.assign(this.#mode, { value: mode, hidden: false });
  }

  #submit(event) {
    event.preventDefault();
    const text = this.#box.value;
    if (new Blob([JSON.stringify(text)]).size > MAX_PROMPT_BYTES) return toast("That is over 900 kB, too long to send from here.");
    if (!text.trim()) return;
    this.#box.value = "";
    this.#changed();
    this.#send(text);
  }

  #changed() {
    const box = this.#box;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
    const hint = ({ name, description }) => {
      const choose = () => {
        box.value = `/${name} `;
        this.#changed();
        box.focus();
      };
      return button([h("code", `/${name}`), " ", h("span.about", description)], choose, "quiet");
    };
    const matching = box.value ? this.commands.filter((one) => `/${one.name}`.startsWith(box.value)) : [];
    fill(this.#hints, matching.slice(0, MAX_HINTS).map(hint));
    sessionStorage.setItem(this.#draftKey, box.value.slice(0, MAX_PROMPT_BYTES));
  }
}
