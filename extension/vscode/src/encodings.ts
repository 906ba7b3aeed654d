/** Reports the encoding of each open file to the daemon. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { ENCODING } from "./protocol";

/** VS Code's names for encodings, where they differ from everyone else's. */
const NAMES: Record<string, string> = {
  utf8bom: "utf-8",
  utf16le: "utf-16le",
  utf16be: "utf-16be",
  shiftjis: "cp932",
  euckr: "cp949",
  gb2312: "gbk",
  koi8r: "koi8-r",
  koi8u: "koi8-u",
  koi8t: "koi8-t",
};

/** VS Code tells extensions the encoding from version 1.100 on. */
function encodingOf(document: vscode.TextDocument & { encoding?: string }): string | undefined {
  const name = document.encoding;
  return name && (NAMES[name] ?? name.replace(/^windows/, "cp").replace(/^iso8859/, "iso-8859-"));
}

export function reportEncodings(daemon: Daemon): vscode.Disposable {
  const reported = new WeakMap<vscode.TextDocument, string>();

  function report(document: vscode.TextDocument): void {
    const encoding = encodingOf(document);
    if (!encoding || document.uri.scheme !== "file" || !daemon.client.isRunning()) return;
    reported.set(document, encoding);
    void daemon.client.sendNotification(ENCODING, { uri: document.uri.toString(), encoding });
  }

  function reportIfChanged({ document }: { document: vscode.TextDocument }): void {
    if (reported.get(document) !== encodingOf(document)) report(document);
  }

  return vscode.Disposable.from(
    daemon.onDidSync(report),
    daemon.onDidRequestResend(() => vscode.workspace.textDocuments.forEach(report)),
    vscode.workspace.onDidChangeTextDocument(reportIfChanged),
    vscode.workspace.onWillSaveTextDocument(reportIfChanged),
  );
}
