/** How a hunk reads, wherever it is shown. */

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
