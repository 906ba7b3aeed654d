/** Mentions a selection, a file or a diagnostic to an agent. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { codeOf } from "./diagnostics";
import { SEND } from "./protocol";
import { hint } from "./tell";

/** The commands that send a mention, and the quick fix that offers to send a diagnostic. */
export class Sending implements vscode.CodeActionProvider {
  constructor(private readonly daemon: Daemon) {}

  async selection(): Promise<void> {
    const { document, selection } = activeEditor();
    await this.send(document.uri, selection.isEmpty ? document.lineAt(selection.active).range : selection);
  }

  async file(uri = activeEditor().document.uri): Promise<void> {
    await vscode.workspace.openTextDocument(uri); // The explorer can name a file that the daemon has not been sent.
    await this.send(uri);
  }

  /** Sends the given diagnostic. With none, the user picks from the cursor's line, or else from the whole file. */
  async diagnostic(given?: vscode.Diagnostic): Promise<void> {
    const { document, selection } = activeEditor();
    const all = vscode.languages.getDiagnostics(document.uri);
    const here = all.filter(({ range }) => range.intersection(document.lineAt(selection.active).range));
    let offered = all;
    if (given) offered = [given];
    else if (here.length) offered = here;
    if (!offered.length) throw new Error("this file has no diagnostics.");
    const items = offered.map((diagnostic) => ({
      label: describe(diagnostic),
      description: `line ${diagnostic.range.start.line + 1}`,
      range: diagnostic.range,
    }));
    const chosen = items.length > 1 ? await vscode.window.showQuickPick(items, { title: "Send which?" }) : items[0];
    if (chosen) await this.send(document.uri, chosen.range, chosen.label);
  }

  provideCodeActions(_document: unknown, _range: unknown, context: vscode.CodeActionContext): vscode.CodeAction[] {
    if (!this.daemon.status.agents.length) return [];
    return context.diagnostics.map((diagnostic) => {
      const title = `Send to agent: ${diagnostic.message.split("\n")[0]}`;
      const action = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
      action.command = { title, command: "pillion.sendDiagnostic", arguments: [diagnostic] };
      return action;
    });
  }

  private async send(uri: vscode.Uri, range?: vscode.Range, note?: string): Promise<void> {
    const names = [...new Set(this.daemon.status.agents)];
    let agent: string | undefined;
    if (names.length > 1) {
      agent = await vscode.window.showQuickPick(names, { title: "Send to" });
      if (!agent) return;
    }
    const client = await this.daemon.ready();
    const lspRange = range && client.code2ProtocolConverter.asRange(range);
    const sent = await client.sendRequest(SEND, { uri: uri.toString(), range: lspRange, agent, note });
    hint(`Sent to ${sent.agent}.`);
  }
}

function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("no file is open.");
  return editor;
}

function describe(diagnostic: vscode.Diagnostic): string {
  const origin = [diagnostic.source, codeOf(diagnostic)].filter(Boolean).join(" ");
  return origin ? `${origin}: ${diagnostic.message}` : diagnostic.message;
}
