/** Opens a terminal that runs an agent connected to Pillion. */

import * as vscode from "vscode";

export async function openTerminal(program: string): Promise<void> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  const active = vscode.window.activeTextEditor?.document.uri;
  const folder =
    (active && vscode.workspace.getWorkspaceFolder(active)) ??
    (folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0]);
  if (!folders.length) throw new Error("open a folder first. An agent works in one.");
  if (!folder) return;
  const args = vscode.workspace.getConfiguration("pillion").get<string[]>("terminalArguments", []);
  // The command is typed into the user's shell, whose PATH has the agent. The shell stays open to show any failure.
  const terminal = vscode.window.createTerminal({ name: "Pillion", cwd: folder.uri });
  terminal.sendText([program, ...args].map(shellQuote).join(" "));
  terminal.show();
}

function shellQuote(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
