"""The commands that start, stop and describe the daemon and its workspaces, and `lsp` and `completion`."""

import contextlib
import fcntl
import shlex
import time
from argparse import Namespace
from pathlib import Path

from pillion import __version__, dial, home
from pillion.client.connection import DaemonConnection, running
from pillion.errors import PillionError
from pillion.output import clock, say, say_json, warn, warn_of_fault
from pillion.protocol.reports import DownReport, StatusReport, WorkspaceReport
from pillion.text.display import count

_RECENT_NOTICE_SECONDS = 600


def up(args: Namespace) -> None:
    from pillion.cli.advice import own_command, rival_warnings

    workspace: WorkspaceReport = DaemonConnection().call("up", folder=args.dir)
    if args.json:
        say_json(workspace)
    else:
        command = shlex.quote(own_command())
        say(("bold", workspace["root"]), f" is open on port {workspace['port']}.")
        say(f"  Editor:  run `{command} setup vscode|nvim|helix|emacs`,")
        say(f"           or add `{command} lsp` as a language server")
        say(f"  Agent:   run `{command} claude --permission-mode default` in that folder,")
        say(f"           or `{command}` for the built-in agent")
        say(f"  Review:  use your editor's code actions, or `{command} review`")
    for warning in rival_warnings(Path(workspace["root"]), workspace["port"]):
        warn(warning)
    warn_of_fault(workspace["fault"])


def down(args: Namespace) -> None:
    connection = running()
    if connection is None:
        say("The daemon is not running, so nothing is open.")
        return
    report: DownReport = connection.call("down", folder=args.dir)
    if report["was_open"] is True:
        say(f"Closed {report['root']}.")
        _warn_of_ended_reviews(report)
    else:
        say(f"{report['root']} was not open.")


def _warn_of_ended_reviews(workspace: WorkspaceReport) -> None:
    for name in workspace.get("unstored", []):
        warn(f"the open review of {name} has ended, since the text of a secret or denied file is never stored.")


def stop(_: Namespace) -> None:
    # A daemon that speaks another version of the protocol cannot give its status, but it can still be stopped.
    with contextlib.suppress(PillionError):
        if connection := running():
            report: StatusReport = connection.call("status")
            for workspace in report["workspaces"]:
                _warn_of_ended_reviews(workspace)
    if not dial.connect("stop"):  # Connecting in this role is the request to stop.
        say("The daemon is not running.")
        return
    with open(home.run_file("daemon.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # The daemon holds this lock until its process ends.
    say("Stopped the daemon.")


def daemon(_: Namespace) -> int:
    """Start the daemon if necessary, and wait until it ends.

    A service manager watches this process in place of the daemon, which another command may have started. If the
    daemon crashes, the exit status of 1 makes the service manager run this again.
    """
    connection = dial.connect_or_start("control")
    say(f"Pillion {connection.version} is running as process {connection.pid}.")
    with contextlib.suppress(ConnectionError):
        connection.socket.recv(1)
    return 0 if dial.was_stopped() else 1


def status(args: Namespace) -> None:
    connection = dial.connect_or_start("control")
    report: StatusReport = DaemonConnection(connection).call("status")
    if args.json:
        say_json(report)
        return
    say(f"Pillion {report['version']}, process {report['pid']}, {count(len(report['workspaces']), 'workspace')}")
    if remote := report.get("remote"):
        if remote["fault"]:
            say("Remote access  ", ("red", f"is down: {remote['fault']}"))
        elif remote["url"]:
            say("Remote access  ", remote["url"])
    for workspace in report["workspaces"]:
        _print_workspace(workspace)
    if connection.is_older:
        warn(f"version {__version__} takes over once this daemon is idle, or after `pillion stop`.")
    elif report["version"] != __version__:
        warn(f"this command is version {__version__}, which is older than the daemon.")


def _print_workspace(workspace: WorkspaceReport) -> None:
    none = ("dim", "none")
    editors = ", ".join(editor["name"] for editor in workspace["editors"])
    agents = ", ".join(agent["name"] for agent in workspace["agents"])
    say()
    say(("bold", workspace["root"]), ("dim", f"  port {workspace['port']}"))
    say("  editors  ", editors or none)
    say("  agents   ", agents or none)
    say("  reviews  ", f"{workspace['reviews']} open" if workspace["reviews"] else none)
    if workspace["fault"]:
        say("  ", ("red", f"Everything is withheld: {workspace['fault']}."))
    for notice in workspace["notices"][-5:]:
        if time.time() - notice["at"] < _RECENT_NOTICE_SECONDS:
            say("  ", ("dim", clock(notice["at"])), " ", ("yellow", notice["text"]))


def logs(args: Namespace) -> None:
    current_file = Path(home.log_file())
    rotated_file = Path(home.log_file() + ".1")
    lines = []
    for file in (rotated_file, current_file):
        if file.exists():
            lines += file.read_text(errors="replace").splitlines()
    latest = lines[-args.lines :]
    if args.json:
        say_json(latest)
        return
    if not latest:
        say(f"Nothing has been logged to {current_file} yet.")
    for line in latest:
        say(line)


def lsp(_: Namespace) -> int:
    from pillion_lsp import shim

    return shim.main()


def completion(args: Namespace) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["pillion"], shell=args.shell))
