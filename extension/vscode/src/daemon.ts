/**
 * The connection to the daemon, through the shim that `pillion lsp` runs. The shim outlives a daemon, so the
 * connection stays open when the daemon restarts.
 */

import * as vscode from "vscode";
import { LanguageClient, MessageType, RevealOutputChannelOn, State } from "vscode-languageclient/node";
import { findProgram } from "./program";
import { INITIALIZATION_OPTIONS, RESEND, STATUS, type Status } from "./protocol";
import { reloadsItself } from "./reloading";
import { causeOf, inert, warn } from "./tell";

const SCHEMES = ["file", "untitled"];
const DISCONNECTED: Status = { connected: false, agents: [], hunks: 0, withheld: [] };

/** Whether documents with this URI's scheme are synced to the daemon. */
export function isShared(uri: vscode.Uri): boolean {
  return SCHEMES.includes(uri.scheme);
}

/** The language client, with the daemon's last status and the events that the rest of the extension follows. */
export class Daemon implements vscode.Disposable {
  readonly client: LanguageClient;
  status = DISCONNECTED;
  /** Why there is no connection, if that is known. */
  connectionError = "";
  /** Runs before an answer given from the light bulb, which reaches the daemon as an LSP command. */
  beforeAnswer: (review: string) => Promise<void> = async () => {};

  private readonly statusChanged = new vscode.EventEmitter<void>();
  private readonly synced = new vscode.EventEmitter<vscode.TextDocument>();
  private readonly resendRequested = new vscode.EventEmitter<void>();
  readonly onDidChangeStatus = this.statusChanged.event;
  /** Fires once a document has been opened in the daemon, which drops any earlier report about it. */
  readonly onDidSync = this.synced.event;
  /** Fires when a new daemon has started, and needs everything to be reported again. */
  readonly onDidRequestResend = this.resendRequested.event;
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
          handleApplyEdit: async (params, next) => {
            if (await reloadsItself(params.edit)) return { applied: false };
            return next(params, new vscode.CancellationTokenSource().token);
          },
        },
      },
    });
    this.client.onNotification(STATUS, (status) => this.setStatus(status));
    this.client.onNotification(RESEND, () => this.resendRequested.fire());
    // The client's own handler would let a file's name become a button.
    this.client.onNotification("window/showMessage", showMessage);
    this.client.onDidChangeState(({ newState }) => {
      if (newState === State.Stopped) this.setStatus(DISCONNECTED);
    });
  }

  get program(): string {
    return findProgram(this.extensionFolder);
  }

  /** Connects, or reconnects. Each call waits for the previous one to finish. */
  connect(): Promise<void> {
    this.connecting = this.connecting.then(async () => {
      try {
        if (this.client.isRunning()) await this.client.stop();
        this.connectionError = "";
        this.shim.command = this.program;
        await this.client.start();
      } catch (error) {
        this.connectionError = causeOf(error);
        this.setStatus(DISCONNECTED);
        void this.offerRepair();
      }
    });
    return this.connecting;
  }

  /** Returns the client once it can take a request. It throws if the client is stopped, as a request would start it. */
  async ready(): Promise<LanguageClient> {
    await this.connecting;
    if (!this.client.isRunning()) throw new Error(this.connectionError || "not connected. Run Pillion: Reconnect.");
    return this.client;
  }

  async dispose(): Promise<void> {
    if (this.client.isRunning()) await this.client.dispose();
  }

  private setStatus(status: Status): void {
    this.status = status;
    this.statusChanged.fire();
  }

  private async offerRepair(): Promise<void> {
    const choice = await vscode.window.showErrorMessage(inert(this.connectionError), "Try Again", "Open Settings");
    if (choice === "Try Again") await this.connect();
    else if (choice) await vscode.commands.executeCommand("workbench.action.openSettings", "pillion.path");
  }
}

function showMessage({ type, message }: { type: MessageType; message: string }): void {
  if (type <= MessageType.Warning) warn(message);
  else void vscode.window.showInformationMessage(inert(message));
}
