// One review, hunk by hunk.

import { button, count, fill, h, redraw, sentence } from "./dom.js";

const LINES_AT_FIRST = 400;
const KINDS = {
  proposed: { about: (agent) => `Proposed by ${agent}. Nothing is written until every hunk is answered.` },
  applied: { about: (agent) => `Already written by ${agent}.`, accept: "Keep", reject: "Undo" },
  conflict: { about: (agent) => `− is yours, + is from ${agent}.`, accept: "Take theirs", reject: "Keep mine" },
};
const CLOSED = {
  answered: "Answered.",
  withdrawn: "Withdrawn. If the agent still waits, answer in its terminal.",
  superseded: "The file changed again, so a newer review has taken over.",
};

/** A line's pieces, with those marked that the daemon found changed. */
function marked(pieces) {
  return pieces.map((piece) => (piece.changed ? h("mark", piece.text) : piece.text));
}

function diff(review, hunk) {
  const isApplied = review.kind === "applied";
  const lines = (texts, kind, first, words) =>
    texts.map((text, at) => () => {
      const shown = words ? marked(words[at]) : text;
      return h(`.line.${kind}`, h("span.number", first && first + at), h("span.code", shown));
    });
  const rows = [
    ...lines(hunk.above, "same", hunk.line - hunk.above.length),
    ...lines(hunk.old, "old", !isApplied && hunk.line, hunk.words?.old),
    ...lines(hunk.new, "new", isApplied && hunk.line, hunk.words?.new),
    ...lines(hunk.below, "same", hunk.line + (isApplied ? hunk.new : hunk.old).length),
  ];
  const element = h(".diff");
  const draw = (most) => {
    const more = rows.length > most && button(`Show ${count(rows.length - most, "more line")}`, () => draw(most * 10), "quiet");
    return fill(element, rows.slice(0, most).map((row) => row()), more);
  };
  return draw(LINES_AT_FIRST);
}

export class ReviewCard {
  #head = h("header", "Loading the review…");
  #body = h(".hunks");
  #foot = h("footer.actions.acts");
  element = h("section.card.review", { "aria-label": "Review", tabindex: -1 }, this.#head, this.#body, this.#foot);
  #app;
  #signal;
  #id;
  #review;
  #version = null;
  #parts = new Map(); // By hunk. They outlast a redraw, and so does a reason that is half typed.

  constructor(app, signal, id) {
    [this.#app, this.#signal, this.#id] = [app, signal, id];
    app.news.addEventListener("overview", () => this.#refreshIfChanged(), { signal });
    app.outbox.addEventListener("change", () => this.#review && this.#draw(), { signal });
    this.#refreshIfChanged();
  }

  #refreshIfChanged() {
    const version = this.#app.overview?.reviews.find((one) => one.id === this.#id)?.version;
    if (version !== this.#version) this.#refresh();
    this.#version = version;
  }

  async #refresh() {
    try {
      this.#review = await this.#app.link.call("reviews/show", { id: this.#id, words: true }, this.#signal);
      this.#draw();
    } catch (error) {
      if (!this.#signal.aborted) fill(this.#head, h("p.error", sentence(error.message)));
    }
  }

  async #answer(choice, hunk) {
    const reasons = (hunk ? [hunk] : this.#review.hunks.filter((one) => one.state === "open")).map((one) =>
      this.#parts.get(one.index).reason.value.trim(),
    );
    const reason = [...new Set(reasons.filter(Boolean))].join("\n");
    const which = hunk && { hunk: hunk.index, seen: hunk.state };
    const { id, digest } = this.#review;
    const isTaken = await this.#app.outbox.send("reviews/answer", { id, digest, choice, reason, ...which });
    if (isTaken && hunk) hunk.state = choice === "reject" ? "rejected" : "accepted";
    this.#refresh();
  }

  #draw() {
    const review = this.#review;
    const kind = KINDS[review.kind];
    const about = review.withheld
      ? "Withheld: this file's text is sent to no device. Answer it where the files are."
      : (CLOSED[review.status] ?? kind.about(review.agent));
    fill(this.#head, h("h2", review.name), h("p.about", about));
    const pending = this.#app.outbox.pending("reviews/answer", this.#id);
    const hunks = review.hunks.map((hunk) =>
      this.#hunk(hunk, pending.some((one) => (one.hunk ?? hunk.index) === hunk.index)),
    );
    if (hunks.length !== this.#body.childElementCount) fill(this.#body, hunks);
    const open = review.hunks.filter((hunk) => hunk.state === "open").length;
    const all = (choice, label) => button(`${kind[choice] ?? label} all ${open}`, () => this.#answer(choice));
    const isMany = open > 1 && review.status === "open" && review.kind !== "conflict" && !pending.length;
    redraw(this.#foot, isMany && open, () => isMany && [all("accept", "Accept"), all("reject", "Reject")]);
  }

  #hunk(hunk, isPending) {
    const review = this.#review;
    const kind = KINDS[review.kind];
    if (!this.#parts.has(hunk.index)) {
      const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", autocomplete: "off" });
      const [head, lines, actions] = [h(".hunk-head"), h("div"), h(".actions.acts")];
      const attributes = { role: "group", "aria-label": `Hunk ${hunk.index}`, tabindex: -1 };
      this.#parts.set(hunk.index, { reason, head, lines, actions, element: h(".hunk", attributes, head, lines, actions) });
    }
    const part = this.#parts.get(hunk.index);
    const state = isPending ? "sending" : hunk.state;
    const source = review.kind === "applied" && hunk.prompt && `${hunk.agent}: ${hunk.prompt}`;
    const current = () => this.#review.hunks[hunk.index - 1];
    const choose = (choice, label, style) => button(kind[choice] ?? label, () => this.#answer(choice, current()), style);
    fill(
      part.head,
      h("span", `Hunk ${hunk.index} of ${review.hunks.length}, line ${hunk.line}`),
      h(`span.tag.${state}`, state, !isPending && hunk.by && ` on ${hunk.by}`),
      hunk.remark && h("p.warning", sentence(hunk.remark)),
      [source, hunk.reason && `“${hunk.reason}”`].map((note) => note && h("p", note)),
    );
    redraw(part.lines, [hunk.old, hunk.new, hunk.line], () => diff(review, hunk));
    redraw(part.actions, [state, review.status], () => {
      if (review.status !== "open" || isPending) return null;
      if (state !== "open") {
        const other = state === "accepted" ? "reject" : "accept";
        return review.kind === "proposed" && choose(other, `${sentence(other)} instead`, "quiet");
      }
      const mayReject = review.kind !== "applied" || review.undoable;
      return [
        part.reason,
        choose("accept", "Accept", "primary"),
        mayReject && choose("reject", "Reject"),
        review.kind === "conflict" && choose("both", "Keep both"),
      ];
    });
    return part.element;
  }
}
