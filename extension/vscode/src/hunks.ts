/** Holds the hunks that the daemon last sent, and moves them as the user types until the daemon sends them again. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { documentAt, normalizeUri } from "./documents";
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

/** The first and last line on which a hunk is shown. An empty hunk lies between two lines, and takes the upper one. */
export function linesOf({ start, end }: Hunk): [first: number, last: number] {
  const last = Math.max(end - 1, 0);
  return [Math.min(start, last), last];
}

/** Every file's hunks. `onDidChange` fires with a file's URI when its hunks are replaced. */
export class Hunks implements vscode.Disposable {
  private readonly files = new Map<string, Hunk[]>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  private readonly listeners: vscode.Disposable;

  constructor(daemon: Daemon) {
    this.listeners = vscode.Disposable.from(
      daemon.client.onNotification(HUNKS, (file) => this.replaceFile(file)),
      daemon.onDidChangeStatus(() => {
        if (daemon.status.connected) return;
        for (const uri of [...this.files.keys()]) this.replaceFile({ uri, hunks: [] });
      }),
      vscode.workspace.onDidChangeTextDocument((event) => this.followEdits(event)),
    );
  }

  dispose(): void {
    this.listeners.dispose();
  }

  /** All hunks, sorted by file and then from top to bottom. */
  get all(): Hunk[] {
    return [...this.files.keys()].sort().flatMap((uri) => this.files.get(uri) ?? []);
  }

  inFile(uri: vscode.Uri): Hunk[] {
    return this.files.get(uri.toString()) ?? [];
  }

  inReview(review: string): Hunk[] {
    return this.all.filter((hunk) => hunk.review === review);
  }

  private replaceFile({ uri, version, hunks }: FileHunks): void {
    const file = vscode.Uri.parse(uri);
    // If the user has typed since the daemon placed these hunks, the positions that were tracked here are newer.
    const isStale = version !== documentAt(uri)?.version;
    const tracked = new Map(isStale ? this.inFile(file).map((hunk) => [keyOf(hunk), hunk]) : []);
    const placed = hunks.map((hunk) => {
      const { start, end } = tracked.get(keyOf(hunk)) ?? hunk;
      return { ...hunk, start, end, uri: file };
    });
    if (placed.length) this.files.set(normalizeUri(uri), placed);
    else this.files.delete(normalizeUri(uri));
    this.changed.fire(file);
  }

  /** Moves hunks with the text, so that a key pressed straight after typing answers the hunk now under the cursor. */
  private followEdits({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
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
