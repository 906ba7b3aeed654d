/** The status bar item, and the context keys on which package.json's keys and menus depend. */

import * as vscode from "vscode";
import type { Cursor } from "./cursor";
import type { Daemon } from "./daemon";
import { spelled } from "./documents";
import type { Hunks } from "./hunks";
import { count } from "./tell";

export function showStatus(daemon: Daemon, hunks: Hunks, cursor: Cursor): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right, 1000);
  item.name = "Pillion";
  const context = new Map<string, string>();

  function setContext(name: string, value: boolean | string[]): void {
    if (context.get(name) !== JSON.stringify(value)) void vscode.commands.executeCommand("setContext", name, value);
    context.set(name, JSON.stringify(value));
  }

  function draw(): void {
    const { connected, agents, hunks: open, withheld } = daemon.status;
    const current = vscode.window.activeTextEditor?.document.uri.toString();
    const hidden = withheld.find(({ uri }) => spelled(uri) === current);
    setContext("pillion.hasAgents", agents.length > 0);
    setContext("pillion.hasHunks", open > 0);
    setContext("pillion.inReview", cursor.inView.length > 0);
    setContext("pillion.paths", [...new Set(hunks.all.map((hunk) => hunk.uri.path))]);
    item.backgroundColor = hidden && new vscode.ThemeColor("statusBarItem.warningBackground");
    if (!connected) {
      item.text = "$(debug-disconnect) Pillion: not connected";
      item.tooltip = daemon.fault || "Click to reconnect. `pillion doctor` says what is wrong.";
      item.command = "pillion.restart";
      return;
    }
    const who =
      agents.length > 2 ? count(agents.length, "agent") : agents.join(", ") || (open ? "Pillion" : "no agent");
    const parts = [`$(git-compare) ${who}`, open && count(open, "hunk"), hidden && "$(eye-closed) withheld"];
    item.text = parts.filter(Boolean).join(" · ");
    item.tooltip = hidden ? `Agents do not see this file: ${hidden.reason}` : `Pillion: ${agents.join(", ") || who}`;
    item.command = open ? "pillion.next" : agents.length ? "pillion.reviews.focus" : "pillion.openTerminal";
  }

  draw();
  item.show();
  return vscode.Disposable.from(
    item,
    daemon.onDidChangeStatus(draw),
    hunks.onDidChange(draw),
    vscode.window.onDidChangeActiveTextEditor(draw),
  );
}
