/** The extension's entry point, which wires its parts together. They only report and draw: the daemon decides. */

import * as vscode from "vscode";
import { registerAsking } from "./asking";
import { registerCommands } from "./commands";
import { Cursor } from "./cursor";
import { Daemon } from "./daemon";
import { reportDiagnostics } from "./diagnostics";
import { Drafts } from "./drafts";
import { reportEncodings } from "./encodings";
import { Hunks } from "./hunks";
import { drawMarks } from "./marks";
import { Saving } from "./saving";
import { reportSelection } from "./selection";
import { provideSides } from "./sides";
import { showStatus } from "./status";
import { Threads } from "./threads";
import { showTree } from "./tree";

let activeDaemon: Daemon | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const daemon = new Daemon(context.extensionPath);
  const hunks = new Hunks(daemon);
  const cursor = new Cursor(hunks);
  const threads = new Threads(hunks);
  const drafts = new Drafts(daemon);
  daemon.beforeAnswer = (review) => drafts.flush(review);
  context.subscriptions.push(
    hunks,
    threads,
    drafts,
    new Saving(daemon),
    reportSelection(daemon),
    reportDiagnostics(daemon),
    reportEncodings(daemon),
    drawMarks(hunks),
    provideSides(daemon, hunks),
    showTree(hunks),
    showStatus(daemon, hunks, cursor),
    registerAsking(daemon),
    registerCommands(daemon, cursor, threads, drafts),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("pillion.path")) void daemon.connect();
    }),
  );
  activeDaemon = daemon;
  void daemon.connect();
}

export async function deactivate(): Promise<void> {
  await activeDaemon?.dispose();
}
