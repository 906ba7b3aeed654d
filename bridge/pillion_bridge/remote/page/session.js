// One session: it opens at its end, pages backwards, and follows the log from its own cursor.

import { Composer } from "./composer.js";
import { baseName, button, fill, h, redraw, sentence, toast } from "./dom.js";
import { Dropped } from "./link.js";
import { markdown } from "./markdown.js";
import { questionCard } from "./questions.js";
import { call, drawTasks, prompt, Transcript } from "./transcript.js";

const PAGE = 100;
const FULL_BATCH = 500;
const FRAME = 80;
const ARMING = 500;
const NEAR_THE_END = 60;

export class SessionView {
  #app;
  #signal;
  #id;
  #cwd; // Until the session exists.
  #session = {};
  #first = 1;
  #cursor = null;
  #questions = new Map();
  #cards = new Map();
  #running = new Map();
  #unseen = new Map(); // By key: prompts that were sent, until the log shows them.
  #transcript = new Transcript();
  #earlier = button("Show earlier", () => this.#pageBack(), "quiet", { hidden: true });
  #reply = h(".prose");
  #doing = h(".doing");
  #sending = h(".transcript");
  #asked = h(".asked", { "aria-live": "polite", tabindex: -1 });
  #tasks = h("details.tasks", { open: true, hidden: true });
  #scroll = h(".scroll", { tabindex: 0 });
  #isAtEnd = true;
  #composer;

  constructor(app, signal, id, cwd) {
    [this.#app, this.#signal, this.#id, this.#cwd] = [app, signal, id, cwd];
    this.#cwd ??= app.outbox.letters.find((letter) => letter.params.id === id)?.cwd;
    // These two mean "now", so they are not kept for when the link is back.
    const now = (method, params) => app.link.once(method, { id, ...params }).catch((error) => toast(error.message));
    this.#composer = new Composer(this.#cwd ?? id, {
      send: (text) => this.#send(text),
      interrupt: () => now("sessions/interrupt"),
      setMode: (mode) => now("sessions/set", { mode }).then(() => this.#composer.showMode(this.#session.mode)),
    });
    const parts = [this.#earlier, this.#transcript.element, this.#reply, this.#sending, this.#tasks, this.#doing];
    const column = h(".column", parts, this.#asked);
    this.element = h(".session", fill(this.#scroll, column), this.#composer.element);
    this.#stayAtEnd(column);
    app.outbox.addEventListener("change", () => this.#drawSending(), { signal });
    app.outbox.addEventListener("refused", ({ detail }) => this.#refused(detail), { signal });
    this.#drawSending();
    if (this.#cwd) {
      app.heading("New session", baseName(this.#cwd));
      queueMicrotask(() => this.#composer.focus());
    } else {
      this.#follow();
    }
  }

  #stayAtEnd(column) {
    const scroll = this.#scroll;
    let top = 0;
    const isNear = () => scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < NEAR_THE_END;
    scroll.addEventListener("scroll", () => {
      this.#isAtEnd = isNear() || (this.#isAtEnd && scroll.scrollTop >= top);
      top = scroll.scrollTop;
    });
    // What the user has just unfolded must not be scrolled away.
    column.addEventListener("click", ({ target }) => (this.#isAtEnd &&= !target.closest("summary, .diff")), true);
    const observer = new ResizeObserver(() => {
      if (!(this.#isAtEnd ||= isNear())) return;
      scroll.scrollTop = scroll.scrollHeight;
      // A card that does not fit is read from its top: its end alone could mislead.
      const card = this.#asked.firstElementChild;
      if (card && !card.wasShown && card.getBoundingClientRect().top < scroll.getBoundingClientRect().top) {
        card.scrollIntoView();
        [card.wasShown, this.#isAtEnd, top] = [true, false, Infinity];
      }
    });
    [column, scroll].forEach((element) => observer.observe(element));
    this.#signal.addEventListener("abort", () => observer.disconnect());
  }

  #send(text) {
    if (this.#cwd) history.replaceState(null, "", `#session=${this.#id}`);
    this.#isAtEnd = true;
    this.#app.outbox.send("sessions/prompt", { id: this.#id, text }, this.#cwd);
  }

  #refused({ method, params }) {
    if (method !== "sessions/prompt") return;
    this.#unseen.delete(params.key);
    this.#composer.reload();
    if (this.#cwd) history.replaceState(null, "", `#${new URLSearchParams({ new: this.#cwd })}`);
  }

  #drawSending() {
    const pending = this.#app.outbox.pending("sessions/prompt", this.#id);
    for (const letter of pending) if (!this.#unseen.has(letter.key)) this.#unseen.set(letter.key, letter);
    const unseen = [...this.#unseen.values()].filter(Boolean);
    fill(this.#sending, unseen.map((letter) => prompt(letter, "Sending…")));
    if (this.#cwd && unseen.length > pending.length) {
      this.#cwd = null;
      this.#composer.moveTo(this.#id);
      this.#follow();
    }
  }

  async #follow() {
    const { link } = this.#app;
    const ask = (method, params) => link.once(`sessions/${method}`, params, this.#signal);
    const id = this.#id;
    redraw(this.#doing, null, () => null);
    while (!this.#signal.aborted) {
      try {
        await link.online(this.#signal);
        this.#opened(await ask("open", { resume: id, lazily: this.#cursor !== null }));
        for (let seen = null; ; ) {
          const { events, live } = await ask("events", { id, after: this.#cursor, seen });
          this.#take(events);
          seen = live.revision;
          if (events.length === FULL_BATCH) continue; // What is live lies beyond events that are yet to come.
          this.#showLive(live);
          await new Promise((resolve) => setTimeout(resolve, FRAME));
        }
      } catch (error) {
        if (error instanceof Dropped) continue;
        const again = button("Try again", () => this.#follow(), "quiet");
        return redraw(this.#doing, error.message, () => [h("p.note.error", sentence(error.message)), again]);
      }
    }
  }

  #opened(session) {
    this.#session = { ...this.#session, ...session };
    this.#cursor ??= (this.#first = Math.max(session.seq - PAGE, 0) + 1) - 1;
    this.#earlier.hidden = this.#first === 1;
    this.#composer.commands = this.#session.commands ?? [];
    for (const question of session.questions) this.#questions.set(question.id, question);
    this.#describe();
  }

  #describe() {
    const { title, root, parent, model = "", mode } = this.#session;
    const lead = parent && [" · ", h("a", { href: `#session=${parent}` }, "its lead")];
    this.#app.heading(title, [baseName(root), model && ` · ${model.replace(/^claude-/, "")}`, lead]);
    if (mode) this.#composer.showMode(mode);
  }

  async #pageBack() {
    this.#earlier.disabled = true;
    try {
      const params = { id: this.#id, before: this.#first, count: PAGE };
      const { events } = await this.#app.link.call("sessions/read", params, this.#signal);
      const fromEnd = this.#scroll.scrollHeight - this.#scroll.scrollTop;
      this.#transcript.prepend(events);
      this.#first = events[0].seq;
      this.#earlier.hidden = this.#first === 1;
      this.#isAtEnd = false;
      this.#scroll.scrollTop = this.#scroll.scrollHeight - fromEnd;
    } catch (error) {
      if (!this.#signal.aborted) toast(error.message);
    }
    this.#earlier.disabled = false;
  }

  #take(events) {
    for (const event of events) {
      this.#cursor = event.seq;
      if (event.type === "question") this.#questions.set(event.id, event);
      if (event.type === "answer") this.#questions.delete(event.question);
      if (event.type === "tool_start") this.#running.set(event.id, event);
      if (event.type === "tool_result") this.#running.delete(event.id);
      if (event.type === "turn_end") this.#running.clear();
      if (event.type === "prompt" && this.#unseen.has(event.key)) this.#unseen.set(event.key, null);
      if (event.type === "settings") {
        Object.assign(this.#session, { mode: event.mode, model: event.model });
        this.#describe();
      }
    }
    this.#transcript.append(events);
    if (events.length) this.#drawSending();
  }

  #showLive({ state, text, questions, tasks, agents = [] }) {
    redraw(this.#reply, text, () => markdown(text));
    if (tasks) drawTasks(this.#tasks, tasks);
    this.#composer.showBusy(state !== "idle" || agents.length > 0);
    const calls = state === "running" ? [...this.#running.values()] : [];
    const isThinking = state === "running" && !text && !calls.length;
    // An agent's `doing` is not shown, and changes too often to redraw for.
    const subagents = agents.map(({ id, name, description }) => ({ id, name, description }));
    redraw(this.#doing, [subagents, calls, isThinking], () => [
      subagents.map(({ id, name, description }) =>
        call("running", { name: h("a", { href: `#session=${id}` }, name), subject: description }),
      ),
      calls.map((event) => call("running", event)),
      isThinking && call("running", { name: "Thinking" }),
    ]);
    for (const [id, card] of this.#cards) {
      if (questions.includes(id)) continue;
      if (card.element.contains(document.activeElement)) this.#asked.focus({ preventScroll: true });
      card.closing.abort();
      card.element.remove();
      this.#cards.delete(id);
    }
    for (const id of questions.filter((one) => !this.#cards.has(one) && this.#questions.has(one))) {
      const closing = new AbortController();
      this.#signal.addEventListener("abort", () => closing.abort(), { signal: closing.signal });
      const element = questionCard(this.#app, closing.signal, this.#session, this.#questions.get(id));
      element.classList.add("fresh"); // It may lie under a finger that was aimed at the last one.
      setTimeout(() => element.classList.remove("fresh"), ARMING);
      this.#cards.set(id, { element: this.#asked.appendChild(element), closing });
    }
  }
}
