/** Telling the daemon what is selected, and which buffer has the focus. */

import * as vscode from "vscode";
import { type Daemon, isShared } from "./daemon";
import { SELECTION } from "./protocol";

export function reportSelection(daemon: Daemon): vscode.Disposable {
  const { client } = daemon;
  let last: vscode.TextEditor | undefined;
  let due: NodeJS.Immediate | undefined;

  function report(): void {
    // While a terminal or a hunk's text has the focus, the last file's selection stands.
    const active = vscode.window.activeTextEditor;
    if (active && isShared(active.document.uri)) last = active;
    // The edit that moved a selection has to reach the daemon before the selection does.
    clearImmediate(due);
    due = setImmediate(() => {
      if (!last || last.document.isClosed || !client.isRunning()) return;
      const ranges = last.selections.map((selection) => client.code2ProtocolConverter.asRange(selection));
      void client.sendNotification(SELECTION, { uri: last.document.uri.toString(), ranges });
    });
  }

  return vscode.Disposable.from(
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      // An agent's edit moves selections too, and must not take the focus from another window.
      if (textEditor === vscode.window.activeTextEditor && vscode.window.state.focused) report();
    }),
    vscode.window.onDidChangeActiveTextEditor(report),
    vscode.window.onDidChangeWindowState(({ focused }) => focused && report()),
    daemon.onDidSync((document) => document === vscode.window.activeTextEditor?.document && report()),
    daemon.onDidRenew(report),
    { dispose: () => clearImmediate(due) },
  );
}
