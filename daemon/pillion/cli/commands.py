"""The command line's grammar. Each command's module is imported only when it runs."""

import argparse
import importlib
import os
import sys
from typing import Any

from pillion import __version__
from pillion.cli.agent.flags import add_flags, positive
from pillion.cli.output import complain
from pillion.errors import PillionError

_USAGE = """pillion [FLAGS] [PROMPT]     the built-in agent
       pillion -p [FLAGS] [PROMPT]  the same, headless
       pillion COMMAND ..."""
_EPILOG = "For an outside agent, start with `pillion up`. Exit status: 0 yes, 1 no, 2 an error."
# What people type when they guess at a command.
_GUESSES = {
    **dict.fromkeys(("help", "config", "init", "install", "update", "upgrade", "logout", "run"), "--help"),
    **dict.fromkeys(("start", "restart", "serve"), "up"),
    **dict.fromkeys(("list", "ls"), "sessions"),
    **dict.fromkeys(("kill", "quit", "exit"), "stop"),
    **{name: f"--{name}" for name in ("version", "resume", "continue")},
}


def _seq(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _add(commands: Any, name: str, target: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(target=target)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _agent_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pillion", _USAGE, "Between any editor and any coding agent.", _EPILOG, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"pillion {__version__}")
    return parser


def _command_parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = _agent_parser()
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog="pillion")
    add_flags(parser)  # For the help and for completion.

    _add_sessions(_add(commands, "sessions", "agent.sessions:listing", "list the built-in agent's sessions", json=True))
    attach = _add(commands, "attach", "agent.start:attach", "join a session")
    attach.add_argument("id", nargs="?", metavar="ID", help="its id, the start of that, or its title (default: latest)")
    attach.add_argument("--json", action="store_true", help="print one event a line, until interrupted")
    attach.add_argument("--after", type=_seq, metavar="SEQ", help="begin after this event")
    login = _add(commands, "login", "login:login", "store an API key for the built-in agent")
    login.add_argument("--remove", action="store_true", help="forget it")

    _add(commands, "up", "lifecycle:up", "open a workspace", json=True).add_argument("dir", nargs="?", metavar="DIR")
    _add(commands, "down", "lifecycle:down", "close a workspace").add_argument("dir", nargs="?", metavar="DIR")
    _add(commands, "stop", "lifecycle:stop", "stop the daemon")
    _add(commands, "status", "lifecycle:status", "list workspaces, editors and agents", json=True)
    logs = _add(commands, "logs", "lifecycle:logs", "show the daemon's log", json=True)
    logs.add_argument("-n", "--lines", type=positive, default=100, metavar="N", help="how many (default 100)")
    _add(commands, "doctor", "doctor:doctor", "say what is wrong, and the fix; changes nothing", json=True)
    lsp = _add(commands, "lsp", "lifecycle:lsp", "the language server on stdio, for any editor")
    lsp.add_argument("--stdio", action="store_true", help="the default; some editors pass it")
    _add(commands, "claude", "claude:claude", "run Claude Code connected to this workspace, with its own arguments")

    context = _add(commands, "context", "privacy:context", "show what an agent would be given now", json=True)
    context.add_argument(
        "file", nargs="?", metavar="FILE", help="print this file's text instead, unsaved edits included"
    )
    sent = _add(commands, "sent", "privacy:sent", "show what agents were given or refused, and why", json=True)
    sent.add_argument("-n", "--lines", type=positive, default=50, metavar="N", help="how many (default 50)")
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

    watch = _add(commands, "watch", "watch:watch", "run a command, and put what it changes up for review")
    watch.add_argument("--agent", metavar="NAME", help="the name to show in the reviews")
    watch.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")
    _add(commands, "hook", "hook:main", "what Claude Code's hooks run")

    setup = _add(commands, "setup", "setup:setup", "connect an editor, from its next start on")
    setup.add_argument("editor", choices=("vscode", "nvim", "helix", "emacs", "claude"))
    how = setup.add_mutually_exclusive_group()
    how.add_argument("--print", action="store_true", help="show what would change, and change nothing")
    how.add_argument("--remove", action="store_true", help="undo it")

    completion = _add(commands, "completion", "lifecycle:completion", "print a shell's completion script")
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser, list(commands.choices)


def _add_sessions(sessions: argparse.ArgumentParser) -> None:
    sessions.add_argument("--all", action="store_true", help="every workspace's")
    commands = sessions.add_subparsers(title="commands", metavar="COMMAND")
    export = _add(commands, "export", "agent.sessions:export", "print a session as Markdown")
    export.add_argument("id", metavar="ID")
    export.add_argument("--json", action="store_true", help="print its whole log instead, one event a line")
    _add(commands, "delete", "agent.sessions:delete", "delete a session").add_argument("id", metavar="ID")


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
        which = answer.add_mutually_exclusive_group(required=True)
        which.add_argument("id", nargs="?", metavar="ID")
        which.add_argument("--turn", metavar="TURN", help="every applied hunk of this turn")
        which.add_argument("--all", action="store_true", help="every applied hunk")
        answer.add_argument("--hunk", type=positive, metavar="N", help="its number, from 1")
        answer.add_argument("--why", default="", metavar="TEXT", help="a reason, which the agent is told")
    redo = _add(commands, "redo", "review:redo", "put undone hunks back")
    redo.add_argument("id", metavar="ID")
    redo.add_argument("--hunk", type=positive, metavar="N", help="its number, from 1")


def _parse(argv: list[str]) -> argparse.Namespace:
    names: list[str] = []
    if argv[:1] not in (["-p"], ["--print"]) or {"-h", "--help"} & set(argv):
        parser, names = _command_parser()
        if "_ARGCOMPLETE" in os.environ:
            import argcomplete

            argcomplete.autocomplete(parser)
        if argv and argv[0] in names:
            own = 1 if argv[0] == "claude" else len(argv)
            return parser.parse_args(argv[:own], argparse.Namespace(rest=argv[own:]))
        if {"-h", "--help"} & set(argv):
            parser.parse_args(["--help"])
    parser = _agent_parser()
    add_flags(parser)
    parser.add_argument("prompt", nargs="?")
    args, extra = parser.parse_known_args(argv, argparse.Namespace(target="agent.start:start"))
    if args.prompt and not args.headless and "--" not in argv and (meant := _meant(args.prompt, names)):
        parser.exit(
            2,
            f"pillion: {args.prompt!r} is not a command here. Did you mean `pillion {meant}`?\n"
            "To send it to the agent as a prompt, put `--` before it.\n",
        )
    if extra:
        advice = "" if extra[0].startswith("-") else ". A prompt of several words needs quotes"
        parser.error(f"unrecognized arguments: {' '.join(extra)}{advice}")
    return args


def _meant(word: str, names: list[str]) -> str | None:
    """The command that a prompt looks like. A slip of the finger must not cost money."""
    import difflib

    if len(word.split()) != 1:
        return None
    word = word.lower()
    shuffled = [name for name in names if sorted(name) == sorted(word)]
    return _GUESSES.get(word) or next(iter(shuffled or difflib.get_close_matches(word, names, 1, 0.7)), None)


def run(argv: list[str]) -> int:
    args = _parse(argv)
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
