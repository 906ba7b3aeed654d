/** Finds the `pillion` program. It tries the setting, the extension's command.txt, PATH and then ~/.local/bin. */

import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import * as vscode from "vscode";

export function findProgram(extensionFolder: string): string {
  // The setting has machine scope, so no workspace can name a program.
  const chosen = vscode.workspace.getConfiguration("pillion").get<string>("path", "");
  if (chosen) {
    const path = chosen.replace(/^~(?=\/)/, homedir);
    if (isProgram(path)) return path;
    throw new Error(`The setting pillion.path is ${chosen}, which is not the absolute path of a program.`);
  }
  const commandFile = join(extensionFolder, "command.txt");
  const recorded = existsSync(commandFile) ? [readFileSync(commandFile, "utf8").trim()] : [];
  const folders = [...(process.env.PATH ?? "").split(delimiter), join(homedir(), ".local/bin")];
  const found = [...recorded, ...folders.map((folder) => join(folder, "pillion"))].find(isProgram);
  if (found) return found;
  const where = vscode.env.remoteName ? "the remote machine" : "this machine";
  throw new Error(
    `The pillion program is not on ${where}. Install it there with "pipx install ." in a checkout of Pillion, ` +
      "or name it in the setting pillion.path.",
  );
}

/** Whether a path names an executable file. A relative path never counts, since it would resolve in the workspace. */
function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return isAbsolute(path) && statSync(path).isFile();
  } catch {
    return false;
  }
}
