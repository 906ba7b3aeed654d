/** Draws the status bar item, and sets the context keys on which package.json's keys and menus depend. */

import * as vscode from "vscode";
import type { Cursor } from "./cursor";
import type { Daemon } from "./daemon";
import { normalizeUri } from "./documents";
import type { Hunks } from "./hunks";
import { count } from "./tell";

function agentsLabel(agents: string[], openHunks: number): string {
  if (agents.length > 2) return count(agents.length, "agent");
  const names = agents.join(", ");
  if (names) return names;
  return openHunks > 0 ? "Pillion" : "no agent";
}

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
    const withheldFile = withheld.find(({ uri }) => normalizeUri(uri) === current);
    setContext("pillion.hasAgents", agents.length > 0);
    setContext("pillion.hasHunks", open > 0);
    setContext("pillion.inReview", cursor.inView.length > 0);
    setContext("pillion.paths", [...new Set(hunks.all.map((hunk) => hunk.uri.path))]);
    item.backgroundColor = withheldFile && new vscode.ThemeColor("statusBarItem.warningBackground");
    if (!connected) {
      item.text = "$(debug-disconnect) Pillion: not connected";
      item.tooltip = daemon.connectionError || "Click to reconnect. `pillion doctor` says what is wrong.";
      item.command = "pillion.restart";
      return;
    }
    const label = agentsLabel(agents, open);
    const parts = [`$(git-compare) ${label}`];
    if (open > 0) parts.push(count(open, "hunk"));
    if (withheldFile) parts.push("$(eye-closed) withheld");
    item.text = parts.join(" · ");
    if (withheldFile) item.tooltip = `Agents do not see this file: ${withheldFile.reason}`;
    else item.tooltip = `Pillion: ${agents.join(", ") || label}`;
    if (open > 0) item.command = "pillion.next";
    else if (agents.length > 0) item.command = "pillion.reviews.focus";
    else item.command = "pillion.openTerminal";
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
