/** Finds the hunk at the cursor, and moves the cursor between hunks. */

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { draftOf } from "./drafts";
import { type Hunk, type Hunks, isOpen, keyOf, linesOf } from "./hunks";
import { reviewOf, showSides } from "./sides";
import { hint } from "./tell";

/** The user's position among the hunks, read from the active editor. */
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

  /** The hunk at the cursor. If several are there, an open one comes first. */
  get hunk(): Hunk | undefined {
    const editor = vscode.window.activeTextEditor;
    if (!editor) return undefined;
    const hunks = this.inView;
    const draft = draftOf(editor.document.uri);
    if (draft) return hunks.find((hunk) => keyOf(hunk) === keyOf(draft));
    // A side's lines are not the buffer's, so its cursor points at no hunk in particular.
    if (reviewOf(editor.document.uri)) return hunks[0]?.count === 1 ? hunks[0] : undefined;
    const { line } = editor.selection.active;
    const here = hunks.filter((hunk) => {
      const [first, last] = linesOf(hunk);
      return first <= line && line <= last;
    });
    return here.find(isOpen) ?? here[0] ?? hunks.find((hunk) => hunk.start === line && hunk.end === line);
  }

  /** Goes to the next or previous open hunk of this file, or else to another file. */
  async step(direction: 1 | -1): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const line = editor?.selection.active.line ?? 0;
    const here = editor ? this.hunks.inFile(editor.document.uri).filter(isOpen) : [];
    const next =
      direction > 0 ? here.find((hunk) => linesOf(hunk)[0] > line) : here.findLast((hunk) => linesOf(hunk)[1] < line);
    if (next) await show(next);
    else await this.stepFile(direction);
  }

  /** Goes to the next or previous file that has an open hunk, wrapping around at the end. */
  async stepFile(direction: 1 | -1): Promise<void> {
    const open = this.hunks.all.filter(isOpen);
    if (direction < 0) open.reverse();
    const current = this.inView[0]?.uri.toString();
    const lastInFile = open.findLastIndex((hunk) => hunk.uri.toString() === current);
    const next = open[(lastInFile + 1) % open.length];
    if (next) await show(next);
    else hint("Nothing waits for review.");
  }

  /** Goes to the next open hunk of the same file, if the cursor is still on the one that was just answered. */
  async advancePast(answered: Hunk): Promise<void> {
    const current = this.hunk;
    if (!current || keyOf(current) !== keyOf(answered)) return;
    const others = this.hunks.inFile(answered.uri).filter((hunk) => isOpen(hunk) && keyOf(hunk) !== keyOf(current));
    const next = others.find((hunk) => hunk.start >= current.start) ?? others[0];
    if (next) await show(next);
  }
}

/** Puts the cursor on a hunk. A file that does not exist yet is shown side by side instead. */
export async function show(hunk: Hunk): Promise<void> {
  if (!existsSync(hunk.uri.fsPath)) return showSides(hunk);
  const [first] = linesOf(hunk);
  const selection = new vscode.Range(first, 0, first, 0);
  const visible = vscode.window.visibleTextEditors.find(
    (editor) => editor.document.uri.toString() === hunk.uri.toString(),
  );
  await vscode.window.showTextDocument(hunk.uri, { selection, viewColumn: visible?.viewColumn });
}
