/** Finds open documents and closes tabs by their URIs. */

import * as vscode from "vscode";

/** A URI as VS Code writes it. The daemon escapes different characters, so URIs are compared in this form. */
export function normalizeUri(uri: string): string {
  return vscode.Uri.parse(uri).toString();
}

export function documentAt(uri: string): vscode.TextDocument | undefined {
  const wanted = normalizeUri(uri);
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === wanted);
}

/** Closes each tab whose URI matches, unless it has unsaved text. */
export function closeTabs(matches: (uri: vscode.Uri) => boolean): Thenable<boolean> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const closing = tabs.filter(({ input, isDirty }) => {
    if (input instanceof vscode.TabInputTextDiff) return !isDirty && matches(input.modified);
    return input instanceof vscode.TabInputText && !isDirty && matches(input.uri);
  });
  return closing.length ? vscode.window.tabGroups.close(closing, true) : Promise.resolve(true);
}
