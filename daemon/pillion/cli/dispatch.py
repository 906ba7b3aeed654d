"""From the command line to a command. Each command's module is imported only when it runs."""

import argparse
import importlib
import io
import os
import sys

from pillion import __version__
from pillion.cli.arguments import agents, mcp, relays, remote, reviews, schedules, sessions, workspaces
from pillion.cli.arguments.agent_flags import add_flags
from pillion.errors import PillionError
from pillion.output import complain

_USAGE = """pillion [FLAGS] [PROMPT]     the built-in agent
       pillion -p [FLAGS] [PROMPT]  the same, headless
       pillion COMMAND ..."""
_EPILOG = "Start with `pillion setup EDITOR`, then `pillion claude` or `pillion`. Exit status: 0 yes, 1 no, 2 an error."
# What people type when they guess at a command.
_GUESSES = {
    **dict.fromkeys(("help", "config", "init", "install", "update", "upgrade", "logout", "run"), "--help"),
    **dict.fromkeys(("start", "restart", "serve"), "up"),
    **dict.fromkeys(("list", "ls"), "sessions"),
    **dict.fromkeys(("kill", "quit", "exit"), "stop"),
    **{name: f"--{name}" for name in ("version", "resume", "continue")},
}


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
    for area in (agents, reviews, workspaces, sessions, schedules, remote, mcp, relays):
        area.add(commands)
    return parser, list(commands.choices)


def _parse(argv: list[str]) -> argparse.Namespace:
    names: list[str] = []
    if argv[:1] not in (["-p"], ["--print"]) or {"-h", "--help"} & set(argv):
        parser, names = _command_parser()
        if "_ARGCOMPLETE" in os.environ:
            import argcomplete

            argcomplete.autocomplete(parser)
        if argv and argv[0] in names:
            own = 1 if argv[0] in ("claude", "gemini") else len(argv)
            return parser.parse_args(argv[:own], argparse.Namespace(rest=argv[own:]))
        if {"-h", "--help"} & set(argv):
            parser.parse_args(["--help"])
    parser = _agent_parser()
    add_flags(parser)
    parser.add_argument("prompt", nargs="?")
    args, extra = parser.parse_known_args(argv, argparse.Namespace(target="commands.agent:start"))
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal's encoding may lack a character of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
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
