/** How a hunk reads, wherever it is shown. */

import type { Hunk } from "./hunks";
import type { Line } from "./protocol";
import { count } from "./tell";

const VERBS = { proposed: "proposes", applied: "wrote", conflict: "conflicts with your lines" };
const MEANINGS = {
  proposed: "",
  applied: "accept keeps it, reject undoes it",
  conflict: "accept takes these lines, reject keeps yours",
};
const LINES_INLINE = 30;

export function textOf(line: Line): string {
  return line.map(([text]) => text).join("");
}

export function heading(hunk: Hunk): string {
  const notes = [`${hunk.index} of ${hunk.count}`, hunk.remark, hunk.state === "open" ? "" : hunk.state];
  return [`${hunk.agent} ${VERBS[hunk.kind]}`, ...notes].filter(Boolean).join(" · ");
}

export function size(hunk: Hunk): string {
  return `+${hunk.newCount} −${hunk.oldCount}`;
}

export function meaning(hunk: Hunk): string {
  return MEANINGS[hunk.kind];
}

/** The words that package.json's menus look for. An answer changes none, so no button moves under a double click. */
export function offers(hunk: Hunk): string {
  return ["hunk", hunk.kind === "conflict" && "both", hunk.editable && "edit"].filter(Boolean).join(" ");
}

/** The side that the buffer does not show, as Markdown. No line can close the fence, so text stays text. */
export function otherSide(hunk: Hunk): string {
  const showsOld = hunk.kind === "applied" ? hunk.oldCount > 0 : hunk.newCount === 0;
  const [sign, lines, total] = showsOld ? ["-", hunk.old, hunk.oldCount] : ["+", hunk.new, hunk.newCount];
  const shown = lines.slice(0, LINES_INLINE).map((line) => `${sign} ${textOf(line)}`);
  if (!shown.length) return "No line changes.";
  const text = shown.join("\n");
  const fence = "`".repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  const rest = total > shown.length ? `\n\n… and ${count(total - shown.length, "more line")}: Show Side by Side` : "";
  return `${fence}diff\n${text}\n${fence}${rest}`;
}
