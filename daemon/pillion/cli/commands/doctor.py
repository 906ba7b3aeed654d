"""`pillion doctor`. It only reads, and starts no daemon."""

import contextlib
import os
import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pillion import __version__, home
from pillion.cli import inventory
from pillion.cli.advice import own_command, rival_warnings
from pillion.cli.commands.claude import why_no_diffs
from pillion.cli.inventory import Finding
from pillion.client.connection import running
from pillion.config.inventory import folders_with_a_setup, survey
from pillion.errors import PillionError
from pillion.output import say, say_json
from pillion.policy.paths.ignore_files import ignore_files_in, parse_ignore_file
from pillion.policy.paths.projects import Projects
from pillion.policy.settings import layers, lint
from pillion.policy.settings.checkers import checker_specs
from pillion.policy.settings.files import BrokenSettings, SettingsFiles
from pillion.policy.settings.scope import Scope
from pillion.policy.settings.trust import is_trusted
from pillion.service import folder_access
from pillion.store.database import check_format
from pillion.text.display import count, printable
from pillion.workspace.roots import find_root
from pillion_bridge.claude import locks

_MARKS = {"ok": ("green", "ok     "), "warning": ("yellow", "warning"), "problem": ("red", "problem")}


def doctor(args: Namespace) -> int:
    findings = list(_examine())
    if args.json:
        say_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            for at, line in enumerate(_wrapped(finding.text)):
                say(_MARKS[finding.level] if at == 0 else " " * 7, "  ", line)
            for line in _wrapped(finding.fix):
                say(" " * 9, ("dim", line))
    return int(any(finding.level == "problem" for finding in findings))


def _wrapped(text: str) -> list[str]:
    """A pipe gets whole lines, for grep."""
    width = max(shutil.get_terminal_size().columns - 9, 30) if sys.stdout.isatty() else sys.maxsize
    return textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)


def _examine() -> Iterator[Finding]:
    status = None
    try:
        status = link.call("status") if (link := running()) else None
        if status is None and os.path.exists(home.database_file()):
            check_format(Path(home.database_file()))
        yield _daemon(status)
    except PillionError as error:
        yield Finding("problem", str(error))
    workspaces = {Path(workspace["root"]): workspace for workspace in status["workspaces"]} if status else {}
    root = find_root(Path.cwd(), workspaces)
    workspace = workspaces.get(root)
    if workspace:
        yield from _workspace(workspace)
    else:
        yield Finding("warning", f"{root} is not open, so no editor or agent is connected.", "Run `pillion up`.")
    for warning in rival_warnings(Path.cwd(), workspace["port"] if workspace else None):
        yield Finding("warning", *warning.split("\n"))
    if own_command() != "pillion":
        yield Finding("warning", "`pillion` on PATH is not this one.", f"Have your editor run {own_command()} lsp.")
    if not shutil.which("claude"):
        yield Finding("warning", "`claude` is not on PATH.", "Run `npm install -g @anthropic-ai/claude-code`.")
    elif why := why_no_diffs(root, []):
        yield Finding("warning", *why.split("\n"))
    yield from _checkers(root, workspace["checkers"] if workspace else [])
    folders = folders_with_a_setup(root)
    around = Projects(root, workspaces).place_of([root / "file"])
    yield from _settings(root, [*around.other_roots, *around.folders, *folders])
    yield from _ignore_files([*around.other_roots, *around.folders, *folders])
    yield from _setup(root, folders)


def _daemon(status: dict[str, Any] | None) -> Finding:
    if status is None:
        return Finding("warning", "The daemon is not running.", "`pillion up`, or an editor, starts it.")
    if status["version"] != __version__:
        text = f"The daemon is version {status['version']}, and this command is {__version__}."
        return Finding("warning", text, "Run `pillion stop`, then `pillion up`.")
    return Finding("ok", f"The daemon is running as process {status['pid']}.")


def _workspace(workspace: dict[str, Any]) -> Iterator[Finding]:
    if refusal := workspace.get("refusal"):  # An older daemon does not report it.
        yield Finding("problem", refusal, folder_access.ADVICE)
    lock = locks.read(Path(workspace["lock"]))
    if lock and lock.ide != locks.IDE_NAME:
        text = f"The lock file now belongs to {lock.ide}, so no agent can connect."
        yield Finding("problem", text, "Run `pillion down`, then `pillion up`.")
    elif lock:
        yield Finding("ok", f"{workspace['root']} is open on port {workspace['port']}.")
    else:
        yield Finding("problem", "The lock file is gone, so no agent can connect.", "Run `pillion up`.")
    for role, fix in (
        ("editor", "Run `pillion setup vscode|nvim|helix|emacs`, or see docs/editors.md. Then open a file here."),
        ("agent", "Run `pillion claude` here. In a running Claude Code, type /ide."),
    ):
        if names := ", ".join(one["name"] for one in workspace[f"{role}s"]):
            yield Finding("ok", f"Connected {role}s: {names}.")
        else:
            yield Finding("warning", f"No {role} is connected.", fix)
    for buffer in workspace.get("withheld", ()):  # An older daemon does not say.
        yield Finding("ok", f"{buffer['name']} is open, and withheld from agents: {buffer['reason']}.")


def _checkers(root: Path, started: list[dict[str, Any]]) -> Iterator[Finding]:
    try:
        names = ", ".join(spec.name for spec in checker_specs(SettingsFiles(), root, os.environ.get("PATH", "")))
    except PillionError as error:
        yield Finding("problem", str(error), "No checkers run until that is fixed.")
        return
    if names and not is_trusted(root):
        yield Finding("warning", f"These checkers do not run here: {names}.", "`pillion trust` lets them.")
    elif names:
        yield Finding("ok", f"Checkers: {names}.")
    for checker in started:
        if checker["trouble"]:
            state = "is running again" if checker["running"] else "is down"
            restarts = count(checker["restarts"], "restart")
            text = f"The checker {checker['name']} {state} after {restarts}: {checker['trouble']}."
            yield Finding("warning" if checker["running"] else "problem", text, "Try its command in a terminal here.")


def _settings(root: Path, folders: Sequence[Path]) -> Iterator[Finding]:
    found = list(layers.general_layers(root, [Scope(Path.cwd(), Path(home.claude_folder()))]))
    found += [layer for folder in folders for layer in layers.folder_layers(folder)]
    files, rules = SettingsFiles(), 0
    for layer in {layer.source: layer for layer in reversed(found)}.values():
        try:
            settings = layer.load(files)
        except PillionError as error:
            yield Finding("problem", str(error), "Editor context is withheld until the file is fixed.")
            continue
        if settings:
            rules += len(settings.read_rules)
            if layer.level is layers.Level.MANAGED and settings.values:
                yield Finding("ok", f"Managed policy is read from {settings.origin}.")
            if settings.is_lenient and layer.is_claudes:
                text = f"{settings.origin} has comments or trailing commas."
                yield Finding("warning", text, "Pillion reads it, but Claude Code drops the whole file.")
            for rule, why in lint.dead_rules(layer, settings):
                yield Finding("warning", f"{rule} in {settings.origin} can never match:", f"{why}.")
    yield Finding("ok", f"Settings hold {count(rules, 'Read deny rule')}. `pillion check PATH` tries one path.")


def _ignore_files(folders: Sequence[Path]) -> Iterator[Finding]:
    for file in filter(os.path.exists, (file for folder in folders for file in ignore_files_in(folder))):
        try:
            settings = SettingsFiles().load(file, parse_ignore_file)
        except PillionError as error:
            yield Finding("problem", str(error), "Automatic context is withheld until the file is fixed.")
            continue
        if settings and settings.read_rules:
            patterns = count(len(settings.read_rules), "pattern")
            yield Finding("ok", f"{file} has {patterns}. What it names stays out of automatic context.")


def _setup(root: Path, folders: Sequence[Path]) -> Iterator[Finding]:
    with contextlib.suppress(BrokenSettings):  # That has been reported.
        yield from inventory.findings(survey(inventory.book_for(root), folders), root)
