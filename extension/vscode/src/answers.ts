/** Sends the user's answers to hunks to the daemon. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import type { Drafts } from "./drafts";
import { type Hunk, isOpen } from "./hunks";
import { ANSWER, type Answer, type Choice } from "./protocol";
import { inert } from "./tell";
import { heading } from "./wording";

/** Answers hunks. It saves the review's drafts before each answer, and closes the answered ones afterwards. */
export class Answers {
  constructor(
    private readonly daemon: Daemon,
    private readonly drafts: Drafts,
  ) {}

  answerHunk(hunk: Hunk, choice: Choice, reason?: string): Promise<void> {
    return this.send({ review: hunk.review, hunk: hunk.index, seen: hunk.state, choice, reason });
  }

  async rejectWithReason(hunk: Hunk): Promise<void> {
    const reason = await vscode.window.showInputBox({
      prompt: inert(`Reject: ${heading(hunk)}`),
      placeHolder: "Why?",
      ignoreFocusOut: true,
    });
    if (reason !== undefined) await this.answerHunk(hunk, "reject", reason);
  }

  /** Answers the whole review of each open hunk. It skips conflicts, so that one key cannot drop either side unseen. */
  async answerAll(hunks: Hunk[], choice: Choice): Promise<void> {
    const open = hunks.filter(isOpen);
    const reviews = new Set(open.filter((hunk) => hunk.kind !== "conflict").map((hunk) => hunk.review));
    if (open.length && !reviews.size) throw new Error("a conflict is answered one hunk at a time.");
    for (const review of reviews) await this.send({ review, choice });
  }

  private async send(answer: Answer): Promise<void> {
    await this.drafts.flush(answer.review);
    const client = await this.daemon.ready();
    await client.sendRequest(ANSWER, answer);
    await this.drafts.close(answer.review, answer.hunk);
  }
}
