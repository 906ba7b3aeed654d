/**
 * Lets the user edit a proposed hunk. A draft is a small virtual file that holds the hunk's new lines. Saving it
 * changes the proposal, but does not accept it.
 */

import { posix } from "node:path";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { closeTabs } from "./documents";
import { type Hunk, keyOf } from "./hunks";
import { EDIT, TEXT } from "./protocol";
import { causeOf } from "./tell";

const SCHEME = "pillion-hunk";

/** Which hunk a draft belongs to. Its path is `/REVIEW/INDEX/NAME`, and the name gives it the file's language. */
export function draftOf(uri: vscode.Uri): { review: string; index: number } | undefined {
  const [, review, index] = uri.path.split("/");
  return uri.scheme === SCHEME && review && index ? { review, index: Number(index) } : undefined;
}

/** The file system of drafts, which reads and writes each one through the daemon. */
export class Drafts implements vscode.FileSystemProvider, vscode.Disposable {
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;
  private readonly registration: vscode.Disposable;

  constructor(private readonly daemon: Daemon) {
    this.registration = vscode.workspace.registerFileSystemProvider(SCHEME, this, { isCaseSensitive: true });
  }

  dispose(): void {
    this.registration.dispose();
  }

  async open(hunk: Hunk): Promise<void> {
    if (!hunk.editable) throw new Error("only proposed text can be edited. Answer this hunk, and edit the file.");
    const path = `/${keyOf(hunk)}/hunk ${hunk.index} of ${posix.basename(hunk.uri.path)}`;
    const uri = vscode.Uri.from({ scheme: SCHEME, path });
    await vscode.window.showTextDocument(uri, { viewColumn: vscode.ViewColumn.Beside, preview: false });
  }

  /** Saves a review's unsaved drafts. This precedes every answer, because any answer may end the review. */
  async flush(review: string): Promise<void> {
    for (const document of vscode.workspace.textDocuments) {
      const draft = draftOf(document.uri);
      if (draft?.review !== review || !document.isDirty) continue;
      const saved = await document.save();
      if (!saved && document.isDirty) {
        throw new Error(`your edit of hunk ${draft.index} could not be saved, so nothing was answered.`);
      }
    }
  }

  /**
   * Closes the draft of an answered hunk, or all of a review's drafts. A draft with unsaved text stays open, and so
   * does one whose review ended in some other way.
   */
  async close(review: string, index: number | undefined): Promise<void> {
    await closeTabs((uri) => {
      const draft = draftOf(uri);
      return draft?.review === review && (index === undefined || draft.index === index);
    });
  }

  stat(): vscode.FileStat {
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const place = placeOf(uri);
    const client = await this.daemon.ready();
    const sides = await client.sendRequest(TEXT, place);
    return Buffer.from(sides.new);
  }

  async writeFile(uri: vscode.Uri, content: Uint8Array): Promise<void> {
    const edit = { ...placeOf(uri), text: new TextDecoder("utf-8", { fatal: true }).decode(content) };
    try {
      const client = await this.daemon.ready();
      await client.sendRequest(EDIT, edit);
    } catch (error) {
      throw vscode.FileSystemError.Unavailable(`${causeOf(error)} Your text is still in this tab.`);
    }
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readonly readDirectory = refuse;
  readonly createDirectory = refuse;
  readonly delete = refuse;
  readonly rename = refuse;
}

function placeOf(uri: vscode.Uri): { review: string; hunk: number } {
  const draft = draftOf(uri);
  if (!draft) throw vscode.FileSystemError.FileNotFound(uri);
  return { review: draft.review, hunk: draft.index };
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
