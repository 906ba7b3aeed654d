"""`pillion check`, `context` and `sent`, which show what agents may see and what they have been given."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import cast

from pillion import home
from pillion.cli.roots import open_workspace_roots
from pillion.client.connection import DaemonConnection
from pillion.output import clock, complain, say, say_json, short
from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.scope import Scope
from pillion.protocol.reports import ContextReport, ContextSelection, FileTextReport, PathCheckReport, SentEntry
from pillion.workspace.roots import find_root


def check(args: Namespace) -> int:
    open_roots = open_workspace_roots()
    scope = Scope(Path.cwd(), Path(home.claude_folder()))
    root = find_root(Path.cwd(), open_roots)
    policy = PathPolicy(SettingsFiles(), root, [scope], other_workspaces=dict.fromkeys(open_roots, ()))
    path = Path.cwd() / args.path
    denial = policy.denial(path)
    # A path that an agent may read can still be left out of the context that it gets without asking.
    withholding = denial or policy.withheld(path)
    if args.json:
        report: PathCheckReport = {
            "path": str(path),
            "allowed": denial is None,
            "automatic": withholding is None,
            "rule": denial.rule if denial else None,
            "file": denial.origin if denial else None,
            "reason": withholding.reason if withholding else None,
        }
        say_json(report)
    elif denial and denial.ground is DenialKind.BROKEN:
        say(args.path, ": ", ("red", "withheld"), f": {denial.reason}.")
        complain("editor context is withheld until that is fixed.")
    elif denial:
        say(args.path, ": ", ("red", denial.reason))
    else:
        say(args.path, ": ", ("green", "allowed"), " by Read rules")
        if withholding:
            say(f"It is still left out of automatic context: {withholding.reason}.")
    return 1 if denial else 0


def context(args: Namespace) -> None:
    reply = DaemonConnection().call("context", file=args.file)
    if args.json:
        say_json(reply)
    elif args.file:
        _print_file_text(reply)
    else:
        _print_context(reply)


def _print_file_text(report: FileTextReport) -> None:
    """A pipe gets the text as it is, and a terminal gets it with control characters escaped."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(report["text"].encode(errors="replace"))
        return
    for line in _lines(report["text"]):
        say(line)


def _print_context(report: ContextReport) -> None:
    if report["fault"]:
        say(("red", f"Everything is withheld: {report['fault']}."))
    _print_selection(report["selection"])

    files = []
    for file in report["files"]:
        name = short(file["path"])
        files.append(f"{name} (unsaved)" if file["is_dirty"] else name)
    _print_section("Open files", files)

    diagnostics = []
    for item in report["diagnostics"]:
        time = clock(cast(float, item["at"]))  # This does not yet handle a diagnostic that has no time.
        diagnostics.append(f"{short(item['path'])}:{item['line']} {item['severity']}: {item['message']} (at {time})")
    checks = [f"{short(item['path'])}: {item['status']}" for item in report["checks"]]
    _print_section("Diagnostics", diagnostics + checks)

    withheld = [f"{short(item['path'])} ({item['what']}): {item['reason']}" for item in report["withheld"]]
    _print_section("Withheld", withheld)


def _print_selection(selection: ContextSelection | None) -> None:
    if selection is None:
        _print_section("Selection", [])
        return
    first, last = selection["lines"]
    place = f"{short(selection['path'])}:{first}-{last}"
    say(("bold", "Selection"), f"  {place}", ("dim", f"  at {clock(selection['at'])}"))
    for line in _lines(selection["text"]):
        say(("dim", "  │ "), line)


def _print_section(title: str, lines: list[str]) -> None:
    say(("bold", title), ("dim", "" if lines else "  none"))
    for line in lines:
        say("  ", line)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def sent(args: Namespace) -> None:
    entries: list[SentEntry] = DaemonConnection().call("sent", count=args.lines)
    if args.json:
        say_json(entries)
        return
    if not entries:
        say("No agent has been given or refused anything here.")
    for entry in entries:
        outcome = ("red", "withheld") if entry["withheld"] else ("green", "sent    ")
        subject = f"  {entry['agent']}  {entry['what']}  {short(entry['path'])}"
        note = entry["withheld"] or entry["detail"]
        say(("dim", clock(entry["at"])), "  ", outcome, subject, ("dim", f"  {note}" if note else ""))
