/** The texts that describe a hunk, shared by its comment thread and its row in the Reviews view. */

import type { Hunk } from "./hunks";
import type { Line } from "./protocol";

const VERBS = { proposed: "proposes", applied: "wrote", conflict: "conflicts with your lines" };
const MEANINGS = {
  proposed: "",
  applied: "accept keeps it, reject undoes it",
  conflict: "accept takes these lines, reject keeps yours",
};

export function textOf(line: Line): string {
  return line.map(([text]) => text).join("");
}

export function heading(hunk: Hunk): string {
  const parts = [`${hunk.agent} ${VERBS[hunk.kind]}`, `${hunk.index} of ${hunk.count}`];
  if (hunk.remark) parts.push(hunk.remark);
  if (hunk.state !== "open") parts.push(hunk.state);
  return parts.join(" · ");
}

export function size(hunk: Hunk): string {
  return `+${hunk.newCount} −${hunk.oldCount}`;
}

export function meaning(hunk: Hunk): string {
  return MEANINGS[hunk.kind];
}

/**
 * A hunk's `contextValue`, by which package.json's menus choose its buttons. Answering the hunk does not change the
 * value, so no button moves under a double click.
 */
export function menuContext(hunk: Hunk): string {
  const words = ["hunk"];
  if (hunk.kind === "conflict") words.push("both");
  if (hunk.editable) words.push("edit");
  return words.join(" ");
}
