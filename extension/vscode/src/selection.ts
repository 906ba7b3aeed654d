/** Reports the selection, and which buffer has the focus, to the daemon. */

import * as vscode from "vscode";
import { type Daemon, isShared } from "./daemon";
import { SELECTION } from "./protocol";

export function reportSelection(daemon: Daemon): vscode.Disposable {
  const { client } = daemon;
  let lastEditor: vscode.TextEditor | undefined;
  let scheduled: NodeJS.Immediate | undefined;

  function report(): void {
    // While a terminal or a hunk's text has the focus, the last file's selection still counts.
    const active = vscode.window.activeTextEditor;
    if (active && isShared(active.document.uri)) lastEditor = active;
    // The edit that moved a selection has to reach the daemon before the selection does.
    clearImmediate(scheduled);
    scheduled = setImmediate(() => {
      if (!lastEditor || lastEditor.document.isClosed || !client.isRunning()) return;
      const ranges = lastEditor.selections.map((selection) => client.code2ProtocolConverter.asRange(selection));
      void client.sendNotification(SELECTION, { uri: lastEditor.document.uri.toString(), ranges });
    });
  }

  return vscode.Disposable.from(
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      // An agent's edit moves selections too, and must not take the focus from another window.
      if (textEditor === vscode.window.activeTextEditor && vscode.window.state.focused) report();
    }),
    vscode.window.onDidChangeActiveTextEditor(report),
    vscode.window.onDidChangeWindowState(({ focused }) => {
      if (focused) report();
    }),
    daemon.onDidSync((document) => {
      if (document === vscode.window.activeTextEditor?.document) report();
    }),
    daemon.onDidRequestResend(report),
    { dispose: () => clearImmediate(scheduled) },
  );
}
