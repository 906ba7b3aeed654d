// Reviews and sessions, by workspace.

import { baseName, count, h } from "./dom.js";

const STATES = { waiting: "Needs an answer", running: "Working" };
const KINDS = { proposed: "proposed by", applied: "written by", conflict: "in conflict with" };

function when(seconds) {
  const then = new Date(seconds * 1000);
  const isToday = then.toDateString() === new Date().toDateString();
  return then.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

export function overviewList({ workspaces, sessions, reviews }, refused, current) {
  const entry = (href, kind, name, about) =>
    h(
      `a.entry.${kind}`,
      { href, "data-key": href, "aria-current": href === current && "page" },
      h("span.name", name),
      h("span.about", about),
    );
  const review = ({ id, kind, name, open, agent }) =>
    entry(`#review=${id}`, kind === "applied" ? "applied" : "waiting", name, `${count(open, "hunk")} ${KINDS[kind]} ${agent}`);
  const session = ({ id, state, title, updated, is_asking }) => {
    const about = state === "waiting" && !is_asking ? "Paused: open it to go on, or to see why" : STATES[state];
    return entry(`#session=${id}`, state, title, about ?? when(updated));
  };
  const section = (root) => {
    const href = `#${new URLSearchParams({ new: root })}`;
    const add = h("a.add.acts", { href, "data-key": href, "aria-label": `New session in ${baseName(root)}` }, "+ New");
    const entries = [
      ...reviews.filter((one) => one.root === root).map(review),
      ...sessions.filter((one) => one.root === root).map(session),
    ];
    return h(
      "section",
      h(".group", h("h2", { title: root }, baseName(root)), workspaces.includes(root) && add),
      entries.length ? entries : h("p.about", "Nothing here yet."),
    );
  };
  const needy = [...reviews, ...sessions.filter((one) => one.state === "waiting")];
  const roots = new Set([...needy.map((one) => one.root), ...workspaces, ...sessions.map((one) => one.root)]);
  const drafts = refused.map(({ href, text }) => entry(href, "waiting", text.slice(0, 100), "Not sent"));
  if (roots.size) return [drafts, [...roots].map(section)];
  return [drafts, h("p.empty", "No workspace is open. ", h("code", "pillion up"), " opens one.")];
}
