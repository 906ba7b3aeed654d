/** Shows warnings and hints to the user, and helps to word them. */

import * as vscode from "vscode";

/**
 * Breaks any link in a text. A notification turns `[label](command:…)` into a button, and ours quote the names of
 * files and agents.
 */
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
