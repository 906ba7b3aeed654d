/** Reports the diagnostics of every other extension to the daemon. */

import * as vscode from "vscode";
import type * as lsp from "vscode-languageclient/node";
import { type Daemon, isShared } from "./daemon";
import { DIAGNOSTICS } from "./protocol";

export function reportDiagnostics(daemon: Daemon): vscode.Disposable {
  const { client } = daemon;
  // An empty list means "clean", so a file that nothing has checked gets no list at all.
  const checked = new Set(vscode.languages.getDiagnostics().map(([uri]) => uri.toString()));

  function toWire(diagnostic: vscode.Diagnostic): lsp.Diagnostic {
    return {
      range: client.code2ProtocolConverter.asRange(diagnostic.range),
      message: diagnostic.message,
      severity: (diagnostic.severity + 1) as lsp.DiagnosticSeverity,
      source: diagnostic.source,
      code: codeOf(diagnostic),
      relatedInformation: diagnostic.relatedInformation?.map(({ location, message }) => ({
        location: client.code2ProtocolConverter.asLocation(location),
        message,
      })),
    };
  }

  function report(uri: vscode.Uri): void {
    if (!isShared(uri)) return;
    checked.add(uri.toString());
    if (!client.isRunning()) return;
    const diagnostics = vscode.languages.getDiagnostics(uri).map(toWire);
    void client.sendNotification(DIAGNOSTICS, { uri: uri.toString(), diagnostics });
  }

  return vscode.Disposable.from(
    vscode.languages.onDidChangeDiagnostics(({ uris }) => uris.forEach(report)),
    daemon.onDidSync(({ uri }) => {
      if (vscode.languages.getDiagnostics(uri).length > 0) report(uri);
    }),
    daemon.onDidRequestResend(() => {
      for (const uri of checked) report(vscode.Uri.parse(uri));
    }),
  );
}

export function codeOf({ code }: vscode.Diagnostic): string | number | undefined {
  return typeof code === "object" ? code?.value : code;
}
