/**
 * Lets the user save over an agent's write without a warning, once that write has been merged into the buffer.
 *
 * VS Code refuses a save if the file is newer than the one that it read, and has no API to say that the buffer has
 * caught up. So the file that was merged, and no other, is dated back just before the save replaces it.
 */

import { type Stats, statSync, utimesSync } from "node:fs";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { documentAt } from "./documents";
import { MERGED, SAVE } from "./protocol";
import { waitForEvent } from "./waiting";

const LONG_AGO = new Date("1980-01-01");
const SAVE_TIMEOUT_MS = 10_000;
const MERGE_TIMEOUT_MS = 1000; // VS Code gives a listener 1.5 seconds.

/** The version of a file on disk that its buffer is known to include. */
interface KnownFile {
  stats: Stats | undefined;
  /** VS Code has not read this version of the file. Only the daemon's merge brought it into the buffer. */
  isMerged: boolean;
}

/** Tracks which version of its file each buffer includes, and saves a buffer when the daemon asks. */
export class Saving implements vscode.Disposable {
  private readonly known = new WeakMap<vscode.TextDocument, KnownFile>();
  /** For each file that is dated back, the function that restores its date. */
  private readonly backdated = new Map<vscode.TextDocument, () => void>();
  private readonly merged = new vscode.EventEmitter<vscode.TextDocument>();
  private readonly listeners: vscode.Disposable;

  constructor(private readonly daemon: Daemon) {
    for (const document of vscode.workspace.textDocuments) this.recordFile(document, false);
    this.listeners = vscode.Disposable.from(
      daemon.client.onRequest(SAVE, async ({ uri }) => (await documentAt(uri)?.save()) ?? false),
      daemon.client.onNotification(MERGED, ({ uri }) => {
        const document = documentAt(uri);
        if (!document) return;
        this.recordFile(document, true);
        this.merged.fire(document);
      }),
      vscode.workspace.onDidOpenTextDocument((document) => this.recordFile(document, false)),
      vscode.workspace.onWillSaveTextDocument((event) => event.waitUntil(this.beforeSave(event.document))),
      vscode.workspace.onDidSaveTextDocument((document) => {
        this.backdated.get(document)?.();
        this.recordFile(document, false);
      }),
    );
  }

  dispose(): void {
    this.listeners.dispose();
    for (const restore of this.backdated.values()) restore();
  }

  private recordFile(document: vscode.TextDocument, isMerged: boolean): void {
    if (document.uri.scheme === "file") this.known.set(document, { stats: statsOf(document), isMerged });
  }

  private isFileUnchanged(document: vscode.TextDocument): boolean {
    return isSameFile(this.known.get(document)?.stats, statsOf(document));
  }

  private async beforeSave(document: vscode.TextDocument): Promise<void> {
    this.backdated.get(document)?.();
    if (!this.known.get(document)?.stats) return;
    if (!this.isFileUnchanged(document) && this.daemon.status.connected) {
      // Auto-save can fall between an agent's write and its merge.
      await waitForEvent(this.merged.event, (merged) => merged === document, MERGE_TIMEOUT_MS);
    }
    const known = this.known.get(document);
    if (known?.isMerged && known.stats && this.isFileUnchanged(document)) this.backdate(document, known.stats);
  }

  private backdate(document: vscode.TextDocument, before: Stats): void {
    if (!setDate(document, before.atime, LONG_AGO)) return;
    const after = statsOf(document);
    const restore = () => {
      clearTimeout(timer);
      this.backdated.delete(document);
      if (!isSameFile(after, statsOf(document))) return;
      setDate(document, before.atime, before.mtime); // The save never came, and build tools go by this date.
      this.recordFile(document, true);
    };
    const timer = setTimeout(restore, SAVE_TIMEOUT_MS);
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

/** Sets a file's dates, and returns whether it could. Only the owner may, so others get VS Code's usual warning. */
function setDate(document: vscode.TextDocument, accessed: Date, modified: Date): boolean {
  try {
    utimesSync(document.uri.fsPath, accessed, modified);
    return true;
  } catch {
    return false;
  }
}

function isSameFile(a: Stats | undefined, b: Stats | undefined): boolean {
  if (!a || !b) return false;
  return a.ino === b.ino && a.size === b.size && a.mtimeMs === b.mtimeMs;
}
