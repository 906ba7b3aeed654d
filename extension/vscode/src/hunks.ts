/** The hunks that the daemon last sent, kept in place through typing until it sends them again. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { documentAt, spelled } from "./documents";
import { type FileHunks, HUNKS, type WireHunk } from "./protocol";

export interface Hunk extends WireHunk {
  uri: vscode.Uri;
}

export function keyOf({ review, index }: Pick<Hunk, "review" | "index">): string {
  return `${review}/${index}`;
}

export function isOpen(hunk: Hunk): boolean {
  return hunk.state === "open";
}

/** The first and last line that stand for a hunk. One between two lines takes the line above. */
export function linesOf({ start, end }: Hunk): [first: number, last: number] {
  const last = Math.max(end - 1, 0);
  return [Math.min(start, last), last];
}

export class Hunks implements vscode.Disposable {
  private readonly files = new Map<string, Hunk[]>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  private readonly listeners: vscode.Disposable;

  constructor(daemon: Daemon) {
    this.listeners = vscode.Disposable.from(
      daemon.client.onNotification(HUNKS, (file) => this.take(file)),
      daemon.onDidChangeStatus(() => {
        if (!daemon.status.connected) for (const uri of [...this.files.keys()]) this.take({ uri, hunks: [] });
      }),
      vscode.workspace.onDidChangeTextDocument((event) => this.follow(event)),
    );
  }

  dispose(): void {
    this.listeners.dispose();
  }

  /** By file, and from the top. */
  get all(): Hunk[] {
    return [...this.files.keys()].sort().flatMap((uri) => this.files.get(uri) ?? []);
  }

  inFile(uri: vscode.Uri): Hunk[] {
    return this.files.get(uri.toString()) ?? [];
  }

  inReview(review: string): Hunk[] {
    return this.all.filter((hunk) => hunk.review === review);
  }

  private take({ uri, version, hunks }: FileHunks): void {
    const file = vscode.Uri.parse(uri);
    const isStale = version !== documentAt(uri)?.version;
    const followed = new Map(isStale ? this.inFile(file).map((hunk) => [keyOf(hunk), hunk]) : []);
    const placed = hunks.map((hunk) => {
      const { start, end } = followed.get(keyOf(hunk)) ?? hunk;
      return { ...hunk, start, end, uri: file };
    });
    if (placed.length) this.files.set(spelled(uri), placed);
    else this.files.delete(spelled(uri));
    this.changed.fire(file);
  }

  /** A key pressed straight after typing must answer the hunk that is under the cursor now. */
  private follow({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    for (const { range, text } of contentChanges) {
      const growth = text.split("\n").length - 1 - (range.end.line - range.start.line);
      const moved = (line: number) => Math.max(line + growth, range.start.line);
      for (const hunk of this.inFile(document.uri)) {
        const isAbove = range.end.isBeforeOrEqual(new vscode.Position(hunk.start, 0));
        if (isAbove) hunk.start = moved(hunk.start);
        if (isAbove || range.start.line < hunk.end) hunk.end = Math.max(moved(hunk.end), hunk.start);
      }
    }
  }
}
