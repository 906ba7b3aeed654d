/**
 * Renders the side of a hunk that the buffer does not show, for the body of its comment thread. It uses HTML, because
 * a fenced diff in Markdown could not mark the changed words.
 */

import type { Hunk } from "./hunks";
import type { Line } from "./protocol";
import { count } from "./tell";
import { textOf } from "./wording";

const MAX_LINES = 30;
const MAX_PADDING = 100;

export function otherSide(hunk: Hunk): string {
  const showsOld = hunk.kind === "applied" ? hunk.oldCount > 0 : hunk.newCount === 0;
  const sign = showsOld ? "-" : "+";
  const side = showsOld ? hunk.old : hunk.new;
  const total = showsOld ? hunk.oldCount : hunk.newCount;
  const lines = side.slice(0, MAX_LINES);
  if (!lines.length) return "No line changes.";
  const colour = showsOld ? "removed" : "inserted";
  const width = Math.min(Math.max(...lines.map((line) => textOf(line).length)), MAX_PADDING);

  function draw(line: Line): string {
    if (hunk.state === "rejected") return `${sign} <del>${escaped(textOf(line))}</del>`;
    const words = line.map(([text, changed]) => (changed ? tinted(`${colour}Text`, escaped(text)) : escaped(text)));
    const padding = " ".repeat(Math.max(width - textOf(line).length, 0) + 1);
    return tinted(`${colour}Line`, `${sign} ${words.join("")}${padding}`);
  }

  const rest = total > lines.length ? `\n\n… and ${count(total - lines.length, "more line")}: Show Side by Side` : "";
  return `<pre>${lines.map(draw).join("\n")}</pre>${rest}`;
}

/** Gives HTML a background colour, in the only form of style that VS Code's sanitiser allows. */
function tinted(colour: string, html: string): string {
  return `<span style="background-color:var(--vscode-diffEditor-${colour}Background);">${html}</span>`;
}

/** Escapes all ASCII except letters, digits and spaces, so that nothing in a file can be read as HTML or Markdown. */
function escaped(text: string): string {
  return text.replace(/[^a-zA-Z0-9 \u00a0-\uffff]/g, (character) => `&#${character.charCodeAt(0)};`);
}
