/** Passing the user's answers on. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { Drafts } from "./drafts";
import { type Hunk, isOpen } from "./hunks";
import { ANSWER, type Answer, type Choice } from "./protocol";
import { inert } from "./tell";
import { heading } from "./wording";

export class Answers {
  constructor(
    private readonly daemon: Daemon,
    private readonly drafts: Drafts,
  ) {}

  one(hunk: Hunk, choice: Choice, reason?: string): Promise<void> {
    return this.give({ review: hunk.review, hunk: hunk.index, seen: hunk.state, choice, reason });
  }

  async rejectWithReason(hunk: Hunk): Promise<void> {
    const reason = await vscode.window.showInputBox({
      prompt: inert(`Reject: ${heading(hunk)}`),
      placeHolder: "Why?",
      ignoreFocusOut: true,
    });
    if (reason !== undefined) await this.one(hunk, "reject", reason);
  }

  /** Conflicts are left out, since one key should not drop either side unseen. */
  async all(hunks: Hunk[], choice: Choice): Promise<void> {
    const open = hunks.filter(isOpen);
    const reviews = new Set(open.filter((hunk) => hunk.kind !== "conflict").map((hunk) => hunk.review));
    if (open.length && !reviews.size) throw new Error("a conflict is answered one hunk at a time.");
    for (const review of reviews) await this.give({ review, choice });
  }

  private async give(answer: Answer): Promise<void> {
    await this.drafts.flush(answer.review);
    await (await this.daemon.ready()).sendRequest(ANSWER, answer);
    await this.drafts.close(answer.review, answer.hunk);
  }
}
