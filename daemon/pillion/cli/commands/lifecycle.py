"""Commands that open, close and describe things."""

import contextlib
import fcntl
import shlex
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from pillion import __version__, dial, home
from pillion.client.connection import DaemonConnection, running
from pillion.errors import PillionError
from pillion.output import clock, say, say_json, warn, warn_of_fault
from pillion.text.display import count

_RECENT_NOTICE_SECONDS = 600


def up(args: Namespace) -> None:
    from pillion.cli.advice import own_command, rival_warnings

    workspace = DaemonConnection().call("up", folder=args.dir)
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
    closed = link.call("down", folder=args.dir) if (link := running()) else None
    if closed is None:
        say("The daemon is not running, so nothing is open.")
    else:
        say(f"Closed {closed['root']}." if closed["was_open"] else f"{closed['root']} was not open.")
        _warn_of_lost([closed])


def _warn_of_lost(workspaces: list[dict[str, Any]]) -> None:
    for name in (name for workspace in workspaces for name in workspace.get("unstored", ())):
        warn(f"the open review of {name} has ended, since the text of a secret or denied file is never stored.")


def stop(_: Namespace) -> None:
    with contextlib.suppress(PillionError):  # A daemon of another version can only be stopped.
        _warn_of_lost(link.call("status")["workspaces"] if (link := running()) else [])
    if not dial.connect("stop"):
        say("The daemon is not running.")
        return
    with open(home.run_file("daemon.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # The daemon holds this until its process ends.
    say("Stopped the daemon.")


def daemon(_: Namespace) -> int:
    """Whoever started the daemon, a service manager can watch this instead. A failure asks to be run again."""
    connection = dial.connect_or_start("control")
    say(f"Pillion {connection.version} is running as process {connection.pid}.")
    with contextlib.suppress(ConnectionError):
        connection.socket.recv(1)
    return 0 if dial.was_stopped() else 1


def status(args: Namespace) -> None:
    report = DaemonConnection(connection := dial.connect_or_start("control")).call("status")
    if args.json:
        say_json(report)
        return
    say(f"Pillion {report['version']}, process {report['pid']}, {count(len(report['workspaces']), 'workspace')}")
    if remote := report.get("remote"):
        say("Remote access  ", ("red", f"is down: {remote['fault']}") if remote["fault"] else remote["url"])
    for workspace in report["workspaces"]:
        _describe(workspace)
    if connection.is_older:
        warn(f"version {__version__} takes over once this daemon is idle, or after `pillion stop`.")
    elif report["version"] != __version__:
        warn(f"this command is version {__version__}, which is older than the daemon.")


def _describe(workspace: dict[str, Any]) -> None:
    say()
    say(("bold", workspace["root"]), ("dim", f"  port {workspace['port']}"))
    for role in ("editors", "agents"):
        say(f"  {role:9}", ", ".join(one["name"] for one in workspace[role]) or ("dim", "none"))
    say("  reviews  ", f"{workspace['reviews']} open" if workspace["reviews"] else ("dim", "none"))
    if workspace["fault"]:
        say("  ", ("red", f"Everything is withheld: {workspace['fault']}."))
    for notice in workspace["notices"][-5:]:
        if time.time() - notice["at"] < _RECENT_NOTICE_SECONDS:
            say("  ", ("dim", clock(notice["at"])), " ", ("yellow", notice["text"]))


def logs(args: Namespace) -> None:
    files = [Path(home.log_file() + suffix) for suffix in (".1", "")]
    lines = [line for file in files if file.exists() for line in file.read_text(errors="replace").splitlines()]
    if args.json:
        say_json(lines[-args.lines :])
        return
    for line in lines[-args.lines :] or [f"Nothing has been logged to {files[1]} yet."]:
        say(line)


def lsp(_: Namespace) -> int:
    from pillion_lsp import shim

    return shim.main()


def completion(args: Namespace) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["pillion"], shell=args.shell))
