import type * as vscode from "vscode";

/** Whether a wanted event comes in time. */
export function happens<T>(event: vscode.Event<T>, wanted: (value: T) => boolean, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const end = (came: boolean) => {
      clearTimeout(timer);
      listener.dispose();
      resolve(came);
    };
    const timer = setTimeout(end, ms, false);
    const listener = event((value) => wanted(value) && end(true));
  });
}
