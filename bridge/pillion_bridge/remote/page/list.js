// The navigation list, which shows the reviews and sessions of each workspace.

import { baseName, count, h } from "./dom.js";

const STATES = { waiting: "Needs an answer", running: "Working" };
const KINDS = { proposed: "proposed by", applied: "written by", conflict: "in conflict with" };

function formatTime(seconds) {
  const then = new Date(seconds * 1000);
  const isToday = then.toDateString() === new Date().toDateString();
  return then.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

/** The list's nodes. `refused` holds the drafts that were not sent, and `currentHref` names the open view. */
export function overviewList({ workspaces, sessions, reviews }, refused, currentHref) {
  const entry = (href, kind, name, about) =>
    h(
      `a.entry.${kind}`,
      { href, "data-key": href, "aria-current": href === currentHref && "page" },
      h("span.name", name),
      h("span.about", about),
    );
  const reviewEntry = ({ id, kind, name, open, agent }) => {
    const about = `${count(open, "hunk")} ${KINDS[kind]} ${agent}`;
    return entry(`#review=${id}`, kind === "applied" ? "applied" : "waiting", name, about);
  };
  const sessionEntry = ({ id, state, title, updated, is_asking }) => {
    const about = state === "waiting" && !is_asking ? "Paused: open it to go on, or to see why" : STATES[state];
    return entry(`#session=${id}`, state, title, about ?? formatTime(updated));
  };
  const section = (root) => {
    const href = `#${new URLSearchParams({ new: root })}`;
    const add = h("a.add.acts", { href, "data-key": href, "aria-label": `New session in ${baseName(root)}` }, "+ New");
    const entries = [
      ...reviews.filter((review) => review.root === root).map(reviewEntry),
      ...sessions.filter((session) => session.root === root).map(sessionEntry),
    ];
    return h(
      "section",
      h(".group", h("h2", { title: root }, baseName(root)), workspaces.includes(root) && add),
      entries.length ? entries : h("p.about", "Nothing here yet."),
    );
  };
  // Workspaces in which something waits for the user come first.
  const waiting = [...reviews, ...sessions.filter((session) => session.state === "waiting")];
  const rootOf = (item) => item.root;
  const roots = new Set([...waiting.map(rootOf), ...workspaces, ...sessions.map(rootOf)]);
  const drafts = refused.map(({ href, text }) => entry(href, "waiting", text.slice(0, 100), "Not sent"));
  if (roots.size) return [drafts, [...roots].map(section)];
  return [drafts, h("p.empty", "No workspace is open. ", h("code", "pillion up"), " opens one.")];
}
