/** The command that prompts the built-in agent. The status bar shows its turn, and an output channel its answer. */

import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { ASK, TURN, type Turn } from "./protocol";
import { causeOf, warn } from "./tell";

export function registerAsking(daemon: Daemon): vscode.Disposable {
  const output = vscode.window.createOutputChannel("Pillion Answers", "markdown");
  const item = vscode.window.createStatusBarItem("pillion.turn", vscode.StatusBarAlignment.Left);
  item.name = "Pillion's turn";

  async function ask(): Promise<void> {
    const document = vscode.window.activeTextEditor?.document;
    if (!document) throw new Error("no file is open.");
    const text = await vscode.window.showInputBox({ title: "Ask Pillion", prompt: "Your selection goes with it." });
    if (!text?.trim()) return;
    const client = await daemon.ready();
    await client.sendRequest(ASK, { uri: document.uri.toString(), text });
    output.appendLine(`> ${text}\n`);
  }

  function show(turn: Turn): void {
    const isOver = turn.state === "done" || turn.state === "failed";
    if (turn.state === "waiting") {
      item.text = "$(question) Pillion: asks you";
    } else {
      const escaped = turn.text.replaceAll("$(", "\\$("); // The status bar draws `$(name)` as an icon.
      item.text = `$(loading~spin) Pillion: ${escaped}`;
    }
    if (isOver) item.hide();
    else item.show();
    if (turn.state === "running") return;
    // An output channel shows plain text, where a notification would make links of what the model wrote.
    output.appendLine(`${turn.text}\n`);
    output.show(true);
  }

  return vscode.Disposable.from(
    output,
    item,
    daemon.client.onNotification(TURN, show),
    daemon.onDidChangeStatus(() => {
      if (!daemon.status.connected) item.hide();
    }),
    vscode.commands.registerCommand("pillion.ask", () => ask().catch((error) => warn(causeOf(error)))),
  );
}
