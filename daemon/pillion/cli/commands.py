"""The command line's grammar. Each command's module is imported only when it runs."""

import argparse
import importlib
import os
import sys
from typing import Any

from pillion import __version__
from pillion.cli.output import complain
from pillion.errors import PillionError

_EPILOG = "Start with `pillion up`. Exit status: 0 yes, 1 no, 2 an error."


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _add(commands: Any, name: str, target: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(target=target)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pillion", description="Between any editor and any coding agent.", epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"pillion {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    _add(commands, "up", "lifecycle:up", "open a workspace", json=True).add_argument("dir", nargs="?", metavar="DIR")
    _add(commands, "down", "lifecycle:down", "close a workspace").add_argument("dir", nargs="?", metavar="DIR")
    _add(commands, "stop", "lifecycle:stop", "stop the daemon")
    _add(commands, "status", "lifecycle:status", "list workspaces, editors and agents", json=True)
    logs = _add(commands, "logs", "lifecycle:logs", "show the daemon's log", json=True)
    logs.add_argument("-n", "--lines", type=_positive, default=100, metavar="N", help="how many (default 100)")
    _add(commands, "doctor", "doctor:doctor", "say what is wrong, and the fix; changes nothing", json=True)
    lsp = _add(commands, "lsp", "lifecycle:lsp", "the language server on stdio, for any editor")
    lsp.add_argument("--stdio", action="store_true", help="the default; some editors pass it")
    _add(commands, "claude", "claude:claude", "run Claude Code connected to this workspace, with its own arguments")

    context = _add(commands, "context", "privacy:context", "show what an agent would be given now", json=True)
    context.add_argument(
        "file", nargs="?", metavar="FILE", help="print this file's text instead, unsaved edits included"
    )
    sent = _add(commands, "sent", "privacy:sent", "show what agents were given or refused, and why", json=True)
    sent.add_argument("-n", "--lines", type=_positive, default=50, metavar="N", help="how many (default 50)")
    check = _add(commands, "check", "privacy:check", "say whether Read rules let a path through", json=True)
    check.add_argument("path", metavar="PATH")

    propose = _add(
        commands, "propose", "propose:propose", "put stdin up for review, and write what is accepted", json=True
    )
    what = propose.add_mutually_exclusive_group(required=True)
    what.add_argument("file", nargs="?", metavar="FILE", help="stdin is this file's new text")
    what.add_argument("--patch", action="store_true", help="stdin is a unified diff")
    what.add_argument("--delete", metavar="FILE", help="propose to delete this file")
    propose.add_argument("--agent", default="script", metavar="NAME", help="the name to show in the review")
    _add_review(_add(commands, "review", "review:browse", "review changes in the terminal"))

    trust = _add(commands, "trust", "trust:trust", "let a workspace's checkers run")
    trust.add_argument("dir", nargs="?", metavar="DIR")
    trust.add_argument("--revoke", action="store_true", help="take the trust back")

    setup = _add(commands, "setup", "setup:setup", "connect an editor, from its next start on")
    setup.add_argument("editor", choices=("vscode", "nvim", "helix", "emacs"))
    how = setup.add_mutually_exclusive_group()
    how.add_argument("--print", action="store_true", help="show what would change, and change nothing")
    how.add_argument("--remove", action="store_true", help="undo it")

    completion = _add(commands, "completion", "lifecycle:completion", "print a shell's completion script")
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser


def _add_review(review: argparse.ArgumentParser) -> None:
    commands = review.add_subparsers(title="without the full screen", metavar="COMMAND")
    listing = _add(commands, "list", "review:listing", "list open reviews", json=True)
    listing.add_argument("--all", action="store_true", help="closed ones too")
    _add(commands, "show", "review:show", "print a review's hunks, open or closed", json=True).add_argument(
        "id", metavar="ID"
    )
    for name, choice, summary in (
        ("accept", "accept", "accept one hunk, or all that are left"),
        ("reject", "reject", "reject one hunk, or all that are left"),
        ("keep-both", "both", "keep both sides of a conflict, yours first"),
    ):
        answer = _add(commands, name, "review:answer", summary, json=True)
        answer.set_defaults(choice=choice)
        answer.add_argument("id", metavar="ID")
        answer.add_argument("--hunk", type=_positive, metavar="N", help="its number, from 1")
        answer.add_argument("--why", default="", metavar="TEXT", help="a reason, kept with the answer")


def run(argv: list[str]) -> int:
    parser = build_parser()
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
    own = 1 if argv[:1] == ["claude"] else len(argv)
    args = parser.parse_args(argv[:own], argparse.Namespace(target=None, rest=argv[own:]))
    if args.target is None:
        parser.print_help()
        return 0
    module, _, function = args.target.partition(":")
    try:
        return int(getattr(importlib.import_module(f"pillion.cli.{module}"), function)(args) or 0)
    except PillionError as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        complain(f"{error.filename or 'the current folder'}: {error.strerror}.")
        return 2
