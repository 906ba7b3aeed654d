/** The connection to the daemon, through `pillion lsp`. The shim outlives a daemon, so this sees no restarts. */

import * as vscode from "vscode";
import { LanguageClient, MessageType, RevealOutputChannelOn, State } from "vscode-languageclient/node";
import { findProgram } from "./program";
import { INITIALIZATION_OPTIONS, RESEND, STATUS, type Status } from "./protocol";
import { reloadsItself } from "./reloading";
import { causeOf, inert, warn } from "./tell";

const SCHEMES = ["file", "untitled"];
const AWAY: Status = { connected: false, agents: [], hunks: 0, withheld: [] };

export function isShared(uri: vscode.Uri): boolean {
  return SCHEMES.includes(uri.scheme);
}

export class Daemon implements vscode.Disposable {
  readonly client: LanguageClient;
  status = AWAY;
  /** Why there is no connection, if that is known. */
  fault = "";
  /** Runs before an answer given from the light bulb, which reaches the daemon as an LSP command. */
  beforeAnswer: (review: string) => Promise<void> = async () => {};

  private readonly statusChanged = new vscode.EventEmitter<void>();
  private readonly synced = new vscode.EventEmitter<vscode.TextDocument>();
  private readonly renewed = new vscode.EventEmitter<void>();
  readonly onDidChangeStatus = this.statusChanged.event;
  /** The daemon now knows this document. What was said of it earlier was dropped. */
  readonly onDidSync = this.synced.event;
  readonly onDidRenew = this.renewed.event;
  private readonly shim = { command: "", args: ["lsp"] };
  private connecting = Promise.resolve();

  constructor(private readonly extensionFolder: string) {
    this.client = new LanguageClient("pillion", "Pillion", this.shim, {
      documentSelector: SCHEMES.map((scheme) => ({ scheme })),
      initializationOptions: INITIALIZATION_OPTIONS,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      middleware: {
        didOpen: async (document, next) => {
          await next(document);
          this.synced.fire(document);
        },
        executeCommand: async (command, args, next) => {
          if (command === "pillion.answer") await this.beforeAnswer(args[0]);
          return next(command, args);
        },
        workspace: {
          handleApplyEdit: async (params, next) =>
            (await reloadsItself(params.edit))
              ? { applied: false }
              : next(params, new vscode.CancellationTokenSource().token),
        },
      },
    });
    this.client.onNotification(STATUS, (status) => this.show(status));
    this.client.onNotification(RESEND, () => this.renewed.fire());
    // The client's own handler would let a file's name become a button.
    this.client.onNotification("window/showMessage", showMessage);
    this.client.onDidChangeState(({ newState }) => {
      if (newState === State.Stopped) this.show(AWAY);
    });
  }

  get program(): string {
    return findProgram(this.extensionFolder);
  }

  /** Connects, or reconnects. Calls take turns. */
  connect(): Promise<void> {
    this.connecting = this.connecting.then(async () => {
      try {
        if (this.client.isRunning()) await this.client.stop();
        this.fault = "";
        this.shim.command = this.program;
        await this.client.start();
      } catch (error) {
        this.fault = causeOf(error);
        this.show(AWAY);
        void this.offerRepair();
      }
    });
    return this.connecting;
  }

  /** The client, for a request. Using one that is stopped would try to start it. */
  async ready(): Promise<LanguageClient> {
    await this.connecting;
    if (!this.client.isRunning()) throw new Error(this.fault || "not connected. Run Pillion: Reconnect.");
    return this.client;
  }

  async dispose(): Promise<void> {
    if (this.client.isRunning()) await this.client.dispose();
  }

  private show(status: Status): void {
    this.status = status;
    this.statusChanged.fire();
  }

  private async offerRepair(): Promise<void> {
    const choice = await vscode.window.showErrorMessage(inert(this.fault), "Try Again", "Open Settings");
    if (choice === "Try Again") await this.connect();
    else if (choice) await vscode.commands.executeCommand("workbench.action.openSettings", "pillion.path");
  }
}

function showMessage({ type, message }: { type: MessageType; message: string }): void {
  if (type <= MessageType.Warning) warn(message);
  else void vscode.window.showInformationMessage(inert(message));
}
