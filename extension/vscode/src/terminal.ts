/** A terminal that runs a connected agent. */

import * as vscode from "vscode";

export async function openTerminal(program: string): Promise<void> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const active = vscode.window.activeTextEditor?.document.uri;
  const folder =
    (active && vscode.workspace.getWorkspaceFolder(active)) ??
    (folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0]);
  if (!folders.length) throw new Error("open a folder first. An agent works in one.");
  if (!folder) return;
  const words = vscode.workspace.getConfiguration("pillion").get<string[]>("terminalArguments", []);
  // Through the user's shell, whose PATH has the agent, and which stays to show why the agent would not start.
  const terminal = vscode.window.createTerminal({ name: "Pillion", cwd: folder.uri });
  terminal.sendText([program, ...words].map(quoted).join(" "));
  terminal.show();
}

function quoted(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
