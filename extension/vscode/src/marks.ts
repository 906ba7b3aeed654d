/** Colours a hunk's lines in the buffer: red for lines that it would remove, and green for lines already written. */

import * as vscode from "vscode";
import { type Hunk, type Hunks, linesOf } from "./hunks";
import { textOf } from "./wording";

export function drawMarks(hunks: Hunks): vscode.Disposable {
  const colour = (id: string) => new vscode.ThemeColor(id);
  const style = (options: vscode.DecorationRenderOptions) =>
    vscode.window.createTextEditorDecorationType({
      rangeBehavior: vscode.DecorationRangeBehavior.ClosedClosed,
      ...options,
    });
  const side = (name: string, ruler: string) => ({
    lines: style({
      isWholeLine: true,
      backgroundColor: colour(`diffEditor.${name}LineBackground`),
      overviewRulerColor: colour(`editorOverviewRuler.${ruler}Foreground`),
      overviewRulerLane: vscode.OverviewRulerLane.Full,
    }),
    words: style({ backgroundColor: colour(`diffEditor.${name}TextBackground`) }),
  });
  const removed = side("removed", "deleted");
  const inserted = side("inserted", "added");
  const struck = style({ textDecoration: "line-through", opacity: "0.6" });
  const styles = [removed.lines, removed.words, inserted.lines, inserted.words, struck];

  function draw(editor: vscode.TextEditor): void {
    const { document } = editor;
    const ranges = new Map(styles.map((decoration) => [decoration, [] as vscode.Range[]]));
    for (const hunk of hunks.inFile(document.uri)) {
      if (hunk.start === hunk.end || hunk.state === "rejected") continue;
      const [first, last] = linesOf(hunk);
      const whole = document.validateRange(new vscode.Range(first, 0, last, Number.MAX_SAFE_INTEGER));
      const { lines, words } = hunk.kind === "applied" ? inserted : removed;
      if (hunk.state === "accepted") {
        ranges.get(struck)?.push(whole);
      } else {
        ranges.get(lines)?.push(whole);
        ranges.get(words)?.push(...changedWords(document, hunk));
      }
    }
    for (const [decoration, covered] of ranges) editor.setDecorations(decoration, covered);
  }

  return vscode.Disposable.from(
    ...styles,
    hunks.onDidChange((uri) => {
      for (const editor of vscode.window.visibleTextEditors) {
        if (editor.document.uri.toString() === uri.toString()) draw(editor);
      }
    }),
    vscode.window.onDidChangeVisibleTextEditors((editors) => editors.forEach(draw)),
  );
}

function* changedWords(document: vscode.TextDocument, hunk: Hunk): Generator<vscode.Range> {
  for (const [offset, pieces] of (hunk.kind === "applied" ? hunk.new : hunk.old).entries()) {
    const line = hunk.start + offset;
    // Skip a line that the user has changed since the daemon split it into pieces.
    if (line >= document.lineCount || document.lineAt(line).text !== textOf(pieces)) continue;
    let column = 0;
    for (const [text, changed] of pieces) {
      if (changed) yield new vscode.Range(line, column, line, column + text.length);
      column += text.length;
    }
  }
}
