/** Messages to the user. */

import * as vscode from "vscode";

/** A notification turns `[label](command:…)` into a button, and ours quote file names and agents. */
export function inert(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

export function causeOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function warn(text: string): void {
  void vscode.window.showWarningMessage(inert(`Pillion: ${text}`));
}

export function hint(text: string): void {
  vscode.window.setStatusBarMessage(text, 4000);
}

export function count(number: number, noun: string): string {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
