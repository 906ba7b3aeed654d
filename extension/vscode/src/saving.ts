/**
 * Saving over an agent's write without a warning, once the buffer has taken that write in.
 *
 * VS Code refuses a save if the file is newer than the one that it read, and has no API to say that the buffer has
 * caught up. So the file that was merged, and no other, is dated back just before the save replaces it.
 */

import { type Stats, statSync, utimesSync } from "node:fs";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { documentAt } from "./documents";
import { MERGED, SAVE } from "./protocol";
import { happens } from "./waiting";

const LONG_AGO = new Date("1980-01-01");
const SAVE_TIMEOUT = 10_000;
const MERGE_TIMEOUT = 1000; // VS Code gives a listener 1.5 seconds.

interface Known {
  stats: Stats | undefined;
  /** VS Code has not read this version of the file. Only the daemon's merge brought it into the buffer. */
  isMerged: boolean;
}

export class Saving implements vscode.Disposable {
  private readonly known = new WeakMap<vscode.TextDocument, Known>();
  private readonly backdated = new Map<vscode.TextDocument, () => void>();
  private readonly merged = new vscode.EventEmitter<vscode.TextDocument>();
  private readonly listeners: vscode.Disposable;

  constructor(private readonly daemon: Daemon) {
    for (const document of vscode.workspace.textDocuments) this.note(document, false);
    this.listeners = vscode.Disposable.from(
      daemon.client.onRequest(SAVE, async ({ uri }) => (await documentAt(uri)?.save()) ?? false),
      daemon.client.onNotification(MERGED, ({ uri }) => {
        const document = documentAt(uri);
        if (!document) return;
        this.note(document, true);
        this.merged.fire(document);
      }),
      vscode.workspace.onDidOpenTextDocument((document) => this.note(document, false)),
      vscode.workspace.onWillSaveTextDocument((event) => event.waitUntil(this.prepare(event.document))),
      vscode.workspace.onDidSaveTextDocument((document) => {
        this.backdated.get(document)?.();
        this.note(document, false);
      }),
    );
  }

  dispose(): void {
    this.listeners.dispose();
    for (const restore of this.backdated.values()) restore();
  }

  private note(document: vscode.TextDocument, isMerged: boolean): void {
    if (document.uri.scheme === "file") this.known.set(document, { stats: statsOf(document), isMerged });
  }

  private isAsKnown(document: vscode.TextDocument): boolean {
    return isSame(this.known.get(document)?.stats, statsOf(document));
  }

  private async prepare(document: vscode.TextDocument): Promise<void> {
    this.backdated.get(document)?.();
    if (!this.known.get(document)?.stats) return;
    if (!this.isAsKnown(document) && this.daemon.status.connected) {
      // Auto-save can fall between an agent's write and its merge.
      await happens(this.merged.event, (one) => one === document, MERGE_TIMEOUT);
    }
    const known = this.known.get(document);
    if (known?.isMerged && known.stats && this.isAsKnown(document)) this.backdate(document, known.stats);
  }

  private backdate(document: vscode.TextDocument, before: Stats): void {
    if (!setDate(document, before.atime, LONG_AGO)) return;
    const after = statsOf(document);
    const restore = () => {
      clearTimeout(timer);
      this.backdated.delete(document);
      if (!isSame(after, statsOf(document))) return;
      setDate(document, before.atime, before.mtime); // The save never came, and build tools go by this date.
      this.note(document, true);
    };
    const timer = setTimeout(restore, SAVE_TIMEOUT);
    this.backdated.set(document, restore);
  }
}

function statsOf(document: vscode.TextDocument): Stats | undefined {
  try {
    return statSync(document.uri.fsPath);
  } catch {
    return undefined;
  }
}

/** Only a file's owner may. For anyone else, VS Code warns as it always does. */
function setDate(document: vscode.TextDocument, accessed: Date, modified: Date): boolean {
  try {
    utimesSync(document.uri.fsPath, accessed, modified);
    return true;
  } catch {
    return false;
  }
}

function isSame(a: Stats | undefined, b: Stats | undefined): boolean {
  return !!a && !!b && a.ino === b.ino && a.size === b.size && a.mtimeMs === b.mtimeMs;
}
