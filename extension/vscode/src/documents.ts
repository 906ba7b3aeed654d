/** Finding documents and tabs by URI. */

import * as vscode from "vscode";

/** The daemon and VS Code escape different characters, so URIs are compared in VS Code's spelling. */
export function spelled(uri: string): string {
  return vscode.Uri.parse(uri).toString();
}

export function documentAt(uri: string): vscode.TextDocument | undefined {
  const wanted = spelled(uri);
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === wanted);
}

export function closeTabs(isDone: (uri: vscode.Uri) => boolean): Thenable<boolean> {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const done = tabs.filter(({ input, isDirty }) => {
    if (input instanceof vscode.TabInputTextDiff) return !isDirty && isDone(input.modified);
    return input instanceof vscode.TabInputText && !isDirty && isDone(input.uri);
  });
  return done.length ? vscode.window.tabGroups.close(done, true) : Promise.resolve(true);
}
