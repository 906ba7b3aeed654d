/**
 * Detects an edit from the daemon that VS Code is about to make by itself. VS Code reloads a clean buffer when its file
 * changes, and making the same edit first would leave the buffer marked as unsaved.
 */

import * as vscode from "vscode";
import { TextDocumentEdit, type WorkspaceEdit } from "vscode-languageclient/node";
import { documentAt } from "./documents";
import { waitForEvent } from "./waiting";

const RELOAD_TIMEOUT_MS = 3000; // The daemon waits five seconds for our reply, and VS Code does not watch every file.

/** Whether the edit's buffer is clean, and changes while we wait. The edit is then out of date. */
export async function reloadsItself(edit: WorkspaceEdit): Promise<boolean> {
  const target = edit.documentChanges?.find(TextDocumentEdit.is)?.textDocument;
  const document = target && documentAt(target.uri);
  if (!document || document.isDirty || document.version !== target.version) return false;
  return waitForEvent(
    vscode.workspace.onDidChangeTextDocument,
    (event) => event.document === document && document.version !== target.version,
    RELOAD_TIMEOUT_MS,
  );
}
