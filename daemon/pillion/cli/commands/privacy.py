"""Commands that show the gate's work."""

import sys
from argparse import Namespace
from pathlib import Path

from pillion import home
from pillion.cli.roots import open_workspace_roots
from pillion.client.connection import DaemonConnection
from pillion.output import clock, complain, say, say_json, short
from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.scope import Scope
from pillion.workspace.roots import find_root


def check(args: Namespace) -> int:
    open_roots, scope = open_workspace_roots(), Scope(Path.cwd(), Path(home.claude_folder()))
    root = find_root(Path.cwd(), open_roots)
    judge = PathPolicy(SettingsFiles(), root, [scope], other_workspaces=dict.fromkeys(open_roots, ()))
    path = Path.cwd() / args.path
    denial = judge.denial(path)
    unasked = None if denial else judge.withheld(path)
    if args.json:
        told = denial or unasked
        facts = {"rule": denial and denial.rule, "file": denial and denial.origin, "reason": told and told.reason}
        say_json({"path": str(path), "allowed": not denial, "automatic": not told, **facts})
    elif denial and denial.ground is DenialKind.BROKEN:
        say(args.path, ": ", ("red", "withheld"), f": {denial.reason}.")
        complain("editor context is withheld until that is fixed.")
    elif denial:
        say(args.path, ": ", ("red", denial.reason))
    else:
        say(args.path, ": ", ("green", "allowed"), " by Read rules")
        if unasked:
            say(f"It is still left out of automatic context: {unasked.reason}.")
    return 1 if denial else 0


def context(args: Namespace) -> None:
    report = DaemonConnection().call("context", file=args.file)
    if args.json:
        say_json(report)
    elif args.file and not sys.stdout.isatty():
        sys.stdout.buffer.write(report["text"].encode(errors="replace"))
    elif args.file:
        for line in report["text"].replace("\r\n", "\n").removesuffix("\n").split("\n"):
            say(line)
    else:
        if report["fault"]:
            say(("red", f"Everything is withheld: {report['fault']}."))
        if selection := report["selection"]:
            first, last = selection["lines"]
            say(
                ("bold", "Selection"),
                f"  {short(selection['path'])}:{first}-{last}",
                ("dim", f"  at {clock(selection['at'])}"),
            )
            for line in selection["text"].replace("\r\n", "\n").removesuffix("\n").split("\n"):
                say(("dim", "  │ "), line)
        else:
            _section("Selection", [])
        _section("Open files", [short(file["path"]) + " (unsaved)" * file["is_dirty"] for file in report["files"]])
        _section(
            "Diagnostics",
            [
                f"{short(item['path'])}:{item['line']} {item['severity']}: {item['message']} (at {clock(item['at'])})"
                for item in report["diagnostics"]
            ]
            + [f"{short(check['path'])}: {check['status']}" for check in report["checks"]],
        )
        _section("Withheld", [f"{short(one['path'])} ({one['what']}): {one['reason']}" for one in report["withheld"]])


def _section(title: str, lines: list[str]) -> None:
    say(("bold", title), ("dim", "" if lines else "  none"))
    for line in lines:
        say("  ", line)


def sent(args: Namespace) -> None:
    entries = DaemonConnection().call("sent", count=args.lines)
    if args.json:
        say_json(entries)
        return
    if not entries:
        say("No agent has been given or refused anything here.")
    for entry in entries:
        verdict = ("red", "withheld") if entry["withheld"] else ("green", "sent    ")
        note = entry["withheld"] or entry["detail"]
        what = f"  {entry['agent']}  {entry['what']}  {short(entry['path'])}"
        say(("dim", clock(entry["at"])), "  ", verdict, what, ("dim", f"  {note}" if note else ""))
