/**
 * Registers the extension's commands. A command's `source` says what it acts on: a comment thread, a row of the
 * Reviews view or a file. With no source, as from a key or the palette, it acts at the cursor.
 */

import * as vscode from "vscode";
import { Answers } from "./answers";
import { type Cursor, show } from "./cursor";
import type { Daemon } from "./daemon";
import type { Drafts } from "./drafts";
import type { Hunk } from "./hunks";
import type { Choice } from "./protocol";
import { Sending } from "./sending";
import { showSides } from "./sides";
import { causeOf, hint, warn } from "./tell";
import { openTerminal } from "./terminal";
import type { Threads } from "./threads";
import { Row } from "./tree";

type Command = (source?: unknown) => Promise<void>;

export function registerCommands(daemon: Daemon, cursor: Cursor, threads: Threads, drafts: Drafts): vscode.Disposable {
  const answers = new Answers(daemon, drafts);
  const sending = new Sending(daemon);

  /** The hunk to act on. A click on a thread that has just gone gives none, and must not fall back on the cursor's. */
  function hunkOf(source: unknown): Hunk | undefined {
    if (source === undefined) return cursor.hunk;
    return source instanceof Row ? source.hunks[0] : threads.hunkOf(source);
  }

  function hunksOf(source: unknown): Hunk[] {
    if (source instanceof Row) return source.hunks;
    return source instanceof vscode.Uri ? cursor.shownBy(source) : cursor.inView;
  }

  function onHunk(act: (hunk: Hunk, source: unknown) => Promise<void>): Command {
    return async (source) => {
      const hunk = hunkOf(source);
      if (hunk) return act(hunk, source);
      if (source !== undefined) return;
      await cursor.step(1);
      hint("The cursor was on no hunk, so nothing was answered.");
    };
  }

  function answer(choice: Choice): Command {
    return onHunk(async (hunk, source) => {
      await answers.answerHunk(hunk, choice);
      if (source === undefined) await cursor.advancePast(hunk);
    });
  }

  const commands: Record<string, Command> = {
    "pillion.accept": answer("accept"),
    "pillion.reject": answer("reject"),
    "pillion.keepBoth": answer("both"),
    "pillion.rejectWithReason": onHunk((hunk) => answers.rejectWithReason(hunk)),
    "pillion.edit": onHunk((hunk) => drafts.open(hunk)),
    "pillion.show": onHunk(show),
    "pillion.acceptAll": (source) => answers.answerAll(hunksOf(source), "accept"),
    "pillion.rejectAll": (source) => answers.answerAll(hunksOf(source), "reject"),
    "pillion.sideBySide": async (source) => {
      const hunk = hunkOf(source) ?? cursor.inView[0];
      if (hunk) await showSides(hunk);
    },
    "pillion.next": () => cursor.step(1),
    "pillion.previous": () => cursor.step(-1),
    "pillion.nextFile": () => cursor.stepFile(1),
    "pillion.sendSelection": () => sending.selection(),
    "pillion.sendFile": (source) => sending.file(source instanceof vscode.Uri ? source : undefined),
    "pillion.sendDiagnostic": (source) => sending.diagnostic(source as vscode.Diagnostic | undefined),
    "pillion.openTerminal": () => openTerminal(daemon.program),
    "pillion.restart": () => daemon.connect(),
  };

  return vscode.Disposable.from(
    vscode.languages.registerCodeActionsProvider({ scheme: "file" }, sending, {
      providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
    }),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(name, async (source) => {
        try {
          await run(source ?? undefined);
        } catch (error) {
          warn(causeOf(error));
        }
      }),
    ),
  );
}
