// Prompts and answers, sent in order. Each has a key and stays until it is acknowledged, so it counts once.

import { toast } from "./dom.js";
import { Dropped } from "./link.js";

const KEPT = "pillion.outbox"; // A phone may reload a tab that was in the background.

/** It announces each `change`, and each letter that was `refused`. */
export class Outbox extends EventTarget {
  letters = JSON.parse(sessionStorage.getItem(KEPT) ?? "[]");
  #link;
  #waiting = new Map();
  #isSending = false;

  constructor(link) {
    super();
    this.#link = link;
    this.#flush();
  }

  /** Whether it was taken. With `cwd`, its session is made first, if it does not exist yet. */
  send(method, params, cwd = null) {
    const letter = { method, params: { ...params, key: crypto.randomUUID() }, cwd };
    const taken = new Promise((resolve) => this.#waiting.set(letter, resolve));
    this.letters.push(letter);
    this.#changed();
    this.#flush();
    return taken;
  }

  pending(method, id) {
    return this.letters.filter((one) => one.method === method && one.params.id === id).map((one) => one.params);
  }

  async #flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.letters.length) {
      const [letter] = this.letters;
      let isTaken = true;
      try {
        await this.#link.online();
        if (letter.cwd) await this.#link.once("sessions/open", { id: letter.params.id, cwd: letter.cwd, lazily: true });
        await this.#link.once(letter.method, letter.params);
      } catch (error) {
        if (error instanceof Dropped) continue;
        isTaken = false;
        toast(error.message);
        this.dispatchEvent(new CustomEvent("refused", { detail: letter }));
      }
      this.letters.shift();
      this.#waiting.get(letter)?.(isTaken);
      this.#waiting.delete(letter);
      this.#changed();
    }
    this.#isSending = false;
  }

  #changed() {
    try {
      sessionStorage.setItem(KEPT, JSON.stringify(this.letters));
    } catch {
      sessionStorage.removeItem(KEPT); // It is full. They are still sent from memory.
    }
    this.dispatchEvent(new Event("change"));
  }
}
