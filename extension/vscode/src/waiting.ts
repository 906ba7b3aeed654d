/** Waits for a VS Code event, with a timeout. */

import type * as vscode from "vscode";

/** Resolves to true when an event matches, or to false when the time is up. */
export function waitForEvent<T>(
  event: vscode.Event<T>,
  matches: (value: T) => boolean,
  timeoutMs: number,
): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (matched: boolean) => {
      clearTimeout(timer);
      listener.dispose();
      resolve(matched);
    };
    const timer = setTimeout(finish, timeoutMs, false);
    const listener = event((value) => {
      if (matches(value)) finish(true);
    });
  });
}
