/** Shows a whole review in VS Code's diff editor. This suits large changes, and files that do not exist yet. */

import { posix } from "node:path";
import * as vscode from "vscode";
import type { Daemon } from "./daemon";
import { closeTabs } from "./documents";
import type { Hunk, Hunks } from "./hunks";
import { TEXT } from "./protocol";

const SCHEME = "pillion-side";

/** Which review a side belongs to. Its path is `/REVIEW/old/NAME` or `/REVIEW/new/NAME`. */
export function reviewOf(uri: vscode.Uri): string | undefined {
  return uri.scheme === SCHEME ? uri.path.split("/")[1] : undefined;
}

export async function showSides(hunk: Hunk): Promise<void> {
  const name = posix.basename(hunk.uri.path);
  const side = (which: string) => vscode.Uri.from({ scheme: SCHEME, path: `/${hunk.review}/${which}/${name}` });
  await vscode.commands.executeCommand("vscode.diff", side("old"), side("new"), `${name} (${hunk.agent})`);
}

/** Serves the text of both sides, refreshes it when the hunks change, and closes the tabs of ended reviews. */
export function provideSides(daemon: Daemon, hunks: Hunks): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri>();
  const hasEnded = (uri: vscode.Uri) => {
    const review = reviewOf(uri);
    return review !== undefined && !hunks.inReview(review).length;
  };
  return vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: changed.event,
      async provideTextDocumentContent(uri) {
        const [, review = "", side] = uri.path.split("/");
        const client = await daemon.ready();
        const sides = await client.sendRequest(TEXT, { review });
        return side === "old" ? sides.old : sides.new;
      },
    }),
    hunks.onDidChange((file) => {
      const reviews = new Set(hunks.inFile(file).map((hunk) => hunk.review));
      for (const { uri } of vscode.workspace.textDocuments) {
        if (reviews.has(reviewOf(uri) ?? "")) changed.fire(uri);
      }
      void closeTabs(hasEnded);
    }),
  );
}
