// As much Markdown as replies use. It loads nothing, and a link shows where it leads.

import { h } from "./dom.js";

const INLINE = /`([^`\n]+)`|\*\*([^*\n]+)\*\*|(?<![\w*])\*([^*\s][^*\n]*)\*|(https?:\/\/[^\s<>()"]*[\w/])/g;
const FENCE = /^(\s*)(`{3,}|~{3,})[^`]*$/;
const ITEM = /^(\s*)(?:[-*+]|(\d{1,9})[.)])\s+(.*)/;
const HEADING = /^#{1,6}\s+(.*)/;
const RULE_UNDER_HEAD = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const MAX_DEPTH = 6;

function inline(text) {
  const parts = [];
  let at = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, code, strong, slanted, address] = found;
    parts.push(text.slice(at, found.index));
    if (code) parts.push(h("code", code));
    else if (strong) parts.push(h("strong", inline(strong)));
    else if (slanted) parts.push(h("em", slanted));
    else parts.push(h("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, address));
    at = found.index + whole.length;
  }
  return [...parts, text.slice(at)];
}

function row(line, tag) {
  const cells = line.trim().replace(/^\||\|$/g, "").split("|");
  return h("tr", cells.map((cell) => h(tag, inline(cell.trim()))));
}

export function markdown(text, depth = 0) {
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const within = (inner) => (depth < MAX_DEPTH ? markdown(inner.join("\n"), depth + 1) : inner.join("\n"));
  const isPlain = (line) => line.trim() && ![FENCE, ITEM, HEADING].some((start) => start.test(line));

  while (at < lines.length) {
    const line = lines[at++];
    let found;
    if ((found = FENCE.exec(line))) {
      const [, indent, fence] = found;
      const code = take((next) => !next.trim().startsWith(fence));
      blocks.push(h("pre", { tabindex: 0 }, code.map((one) => one.replace(indent, "")).join("\n")));
      at++;
    } else if ((found = HEADING.exec(line))) {
      blocks.push(h("h3", inline(found[1])));
    } else if ((found = ITEM.exec(line))) {
      const [, indent, number, first] = found;
      const more = take((next) => next.startsWith(`${indent}  `)).map((next) => next.slice(indent.length + 2));
      const tag = number ? "OL" : "UL";
      if (blocks.at(-1)?.tagName !== tag) blocks.push(h(tag, { start: number }));
      blocks.at(-1).append(h("li", within([first, ...more])));
    } else if (line.startsWith(">")) {
      const quoted = [line, ...take((next) => next.startsWith(">"))];
      blocks.push(h("blockquote", within(quoted.map((one) => one.replace(/^> ?/, "")))));
    } else if (line.includes("|") && RULE_UNDER_HEAD.test(lines[at] ?? "")) {
      at++;
      const rows = take((next) => next.includes("|")).map((next) => row(next, "td"));
      blocks.push(h(".wide", h("table", row(line, "th"), rows)));
    } else if (line.trim()) {
      blocks.push(h("p", inline([line, ...take(isPlain)].join("\n"))));
    }
  }
  return blocks;
}
