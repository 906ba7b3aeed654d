/** Pointing an agent at a selection, a file or a diagnostic. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { codeOf } from "./diagnostics";
import { SEND } from "./protocol";
import { hint } from "./tell";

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

  /** The given one, else the one on the cursor's line, else one chosen from the file's. */
  async diagnostic(given?: vscode.Diagnostic): Promise<void> {
    const { document, selection } = activeEditor();
    const all = vscode.languages.getDiagnostics(document.uri);
    const here = all.filter(({ range }) => range.intersection(document.lineAt(selection.active).range));
    const offered = given ? [given] : here.length ? here : all;
    if (!offered.length) throw new Error("this file has no diagnostics.");
    const items = offered.map((found) => ({
      label: describe(found),
      description: `line ${found.range.start.line + 1}`,
      range: found.range,
    }));
    const chosen = items.length > 1 ? await vscode.window.showQuickPick(items, { title: "Send which?" }) : items[0];
    if (chosen) await this.send(document.uri, chosen.range, chosen.label);
  }

  provideCodeActions(_document: unknown, _range: unknown, context: vscode.CodeActionContext): vscode.CodeAction[] {
    return (this.daemon.status.agents.length ? context.diagnostics : []).map((found) => {
      const title = `Send to agent: ${found.message.split("\n")[0]}`;
      const command = { title, command: "pillion.sendDiagnostic", arguments: [found] };
      return Object.assign(new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix), { command });
    });
  }

  private async send(uri: vscode.Uri, range?: vscode.Range, note?: string): Promise<void> {
    const names = [...new Set(this.daemon.status.agents)];
    const agent = names.length > 1 ? await vscode.window.showQuickPick(names, { title: "Send to" }) : undefined;
    if (names.length > 1 && !agent) return;
    const client = await this.daemon.ready();
    const where = range && client.code2ProtocolConverter.asRange(range);
    const sent = await client.sendRequest(SEND, { uri: uri.toString(), range: where, agent, note });
    hint(`Sent to ${sent.agent}.`);
  }
}

function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("no file is open.");
  return editor;
}

function describe(found: vscode.Diagnostic): string {
  const origin = [found.source, codeOf(found)].filter(Boolean).join(" ");
  return origin ? `${origin}: ${found.message}` : found.message;
}
