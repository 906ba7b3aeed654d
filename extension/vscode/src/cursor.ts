/** Which hunk the user is at, and moving between hunks. */

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { draftOf } from "./drafts";
import { type Hunk, type Hunks, isOpen, keyOf, linesOf } from "./hunks";
import { reviewOf, showSides } from "./sides";
import { hint } from "./tell";

export class Cursor {
  constructor(private readonly hunks: Hunks) {}

  /** The hunks that the active editor shows, be it a file, a draft or a side-by-side view. */
  get inView(): Hunk[] {
    const uri = vscode.window.activeTextEditor?.document.uri;
    return uri ? this.shownBy(uri) : [];
  }

  shownBy(uri: vscode.Uri): Hunk[] {
    const review = draftOf(uri)?.review ?? reviewOf(uri);
    return review ? this.hunks.inReview(review) : this.hunks.inFile(uri);
  }

  get hunk(): Hunk | undefined {
    const editor = vscode.window.activeTextEditor;
    if (!editor) return undefined;
    const hunks = this.inView;
    const draft = draftOf(editor.document.uri);
    if (draft) return hunks.find((hunk) => keyOf(hunk) === keyOf(draft));
    // A side's lines are not the buffer's, so its cursor points at no hunk in particular.
    if (reviewOf(editor.document.uri)) return hunks[0]?.count === 1 ? hunks[0] : undefined;
    const { line } = editor.selection.active;
    const here = hunks.filter((hunk) => linesOf(hunk)[0] <= line && line <= linesOf(hunk)[1]);
    return here.find(isOpen) ?? here[0] ?? hunks.find((hunk) => hunk.start === line && hunk.end === line);
  }

  /** To the next or previous open hunk: in this file, else in the next that has one, going round. */
  async step(direction: 1 | -1): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const line = editor?.selection.active.line ?? 0;
    const here = editor ? this.hunks.inFile(editor.document.uri).filter(isOpen) : [];
    const next =
      direction > 0 ? here.find((hunk) => linesOf(hunk)[0] > line) : here.findLast((hunk) => linesOf(hunk)[1] < line);
    await (next ? show(next) : this.stepFile(direction));
  }

  async stepFile(direction: 1 | -1): Promise<void> {
    const open = this.hunks.all.filter(isOpen);
    if (direction < 0) open.reverse();
    const current = this.inView[0]?.uri.toString();
    const next = open[(open.findLastIndex((hunk) => hunk.uri.toString() === current) + 1) % open.length];
    if (next) await show(next);
    else hint("Nothing waits for review.");
  }

  /** To the next open hunk of the same file, if the cursor is still on the one that was just answered. */
  async leave(answered: Hunk): Promise<void> {
    const at = this.hunk;
    if (!at || keyOf(at) !== keyOf(answered)) return;
    const others = this.hunks.inFile(answered.uri).filter((hunk) => isOpen(hunk) && keyOf(hunk) !== keyOf(at));
    const next = others.find((hunk) => hunk.start >= at.start) ?? others[0];
    if (next) await show(next);
  }
}

export async function show(hunk: Hunk): Promise<void> {
  if (!existsSync(hunk.uri.fsPath)) return showSides(hunk);
  const [first] = linesOf(hunk);
  const selection = new vscode.Range(first, 0, first, 0);
  const visible = vscode.window.visibleTextEditors.find((one) => one.document.uri.toString() === hunk.uri.toString());
  await vscode.window.showTextDocument(hunk.uri, { selection, viewColumn: visible?.viewColumn });
}
