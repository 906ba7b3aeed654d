/**
 * Shows each hunk's other side and its buttons in a comment thread. That is the only stable API that makes room
 * between lines.
 */

import * as vscode from "vscode";
import { documentAt } from "./documents";
import { type Hunk, type Hunks, keyOf, linesOf } from "./hunks";
import { otherSide } from "./lines";
import { heading, meaning, menuContext, size } from "./wording";

const MAX_THREADS = 200; // In one file. Each is a widget that VS Code lays out, on screen or not.

interface DrawnThread {
  thread: vscode.CommentThread;
  hunk: Hunk;
  content: string;
}

/** The comment threads of all open files, one for each hunk. */
export class Threads implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController("pillion", "Pillion");
  private readonly files = new Map<string, Map<string, DrawnThread>>();
  private readonly listener: vscode.Disposable;

  constructor(private readonly hunks: Hunks) {
    this.listener = hunks.onDidChange((uri) => this.draw(uri));
  }

  dispose(): void {
    this.listener.dispose();
    this.controller.dispose();
  }

  /** The hunk whose button was clicked, as it was drawn. */
  hunkOf(thread: unknown): Hunk | undefined {
    for (const file of this.files.values()) {
      for (const drawn of file.values()) {
        if (drawn.thread === thread) return drawn.hunk;
      }
    }
    return undefined;
  }

  private draw(uri: vscode.Uri): void {
    const before = this.files.get(uri.toString()) ?? new Map<string, DrawnThread>();
    const now = new Map<string, DrawnThread>();
    const hunks = documentAt(uri.toString()) ? this.hunks.inFile(uri) : [];
    const firstOpen = hunks.findIndex((hunk) => hunk.state === "open");
    // If there are too many hunks, draw a run of them that starts a little above the first open one.
    const from = Math.max(Math.min(firstOpen - MAX_THREADS / 10, hunks.length - MAX_THREADS), 0);
    for (const hunk of hunks.slice(from, from + MAX_THREADS)) {
      now.set(keyOf(hunk), this.update(hunk, before.get(keyOf(hunk))));
    }
    for (const [key, { thread }] of before) {
      if (!now.has(key)) thread.dispose();
    }
    if (now.size) this.files.set(uri.toString(), now);
    else this.files.delete(uri.toString());
  }

  /** Creates a hunk's thread, or updates it in place, since a new thread would flicker and move the text. */
  private update(hunk: Hunk, drawn: DrawnThread | undefined): DrawnThread {
    const [, last] = linesOf(hunk);
    const range = new vscode.Range(last, 0, last, 0);
    const body = otherSide(hunk);
    const content = heading(hunk) + size(hunk) + body;
    const comment = {
      author: { name: size(hunk) },
      label: meaning(hunk) || undefined,
      body: Object.assign(new vscode.MarkdownString(body), { supportHtml: true }),
      mode: vscode.CommentMode.Preview,
    };
    const thread = drawn?.thread ?? this.controller.createCommentThread(hunk.uri, range, [comment]);
    if (!drawn) {
      thread.canReply = false;
      thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    }
    if (!thread.range?.isEqual(range)) thread.range = range;
    if (content !== drawn?.content) {
      thread.label = heading(hunk);
      thread.contextValue = menuContext(hunk);
      thread.comments = [comment];
    }
    return { thread, hunk, content };
  }
}
