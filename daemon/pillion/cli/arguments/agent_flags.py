"""The flags of `pillion [PROMPT]`, under Claude Code's names, and the session options that they stand for."""

import argparse
import math
import re
from typing import Any

from pillion.client.connection import refuse_under_agent
from pillion.errors import PillionError

MODES = ("default", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions")
# One permission rule in a list. Spaces and commas separate rules, except inside a rule's parentheses.
_RULE = re.compile(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$)|\(.*)?", re.DOTALL)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def positive(text: str) -> int:
    """The argument type for a whole number above zero."""
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _dollars(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = 0
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount above 0")
    return amount


def _uuid(text: str) -> str:
    if not _UUID.fullmatch(text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a UUID")
    return text.lower()


def add_flags(parser: argparse.ArgumentParser) -> None:
    repeatable: dict[str, Any] = {"nargs": "+", "action": "extend"}

    add = parser.add_argument_group("the agent, headless").add_argument
    add("-p", "--print", dest="headless", action="store_true", help="run one turn, print the reply and exit")
    add("--output-format", choices=("text", "json", "stream-json"), metavar="FORMAT", help="text, json or stream-json")
    add("--verbose", action="store_true", help="show tool calls, and more of their output")

    add = parser.add_argument_group("the agent's session").add_argument
    add("-c", "--continue", dest="latest", action="store_true", help="go on with this workspace's latest session")
    add("-r", "--resume", nargs="?", const="", metavar="ID", help="go on with a session, by id or title, or pick one")
    add("--fork-session", action="store_true", help="with -c or -r: go on in a copy")
    add("--session-id", type=_uuid, metavar="UUID", help="the new session's id")
    add("--model", help="a model's id or alias")
    add("--fallback-model", metavar="MODEL", help="use this one when the first is overloaded")
    add("--append-system-prompt", metavar="TEXT", help="add to the system prompt")
    add("--max-turns", type=positive, metavar="N", help="stop after this many replies to one prompt")
    add("--max-budget-usd", type=_dollars, metavar="USD", help="stop once this much is spent")

    add = parser.add_argument_group("the agent's permissions").add_argument
    add("--permission-mode", choices=MODES, metavar="MODE", help=", ".join(MODES))
    add("--dangerously-skip-permissions", action="store_true", help="the same as the mode bypassPermissions")
    add("--allowedTools", "--allowed-tools", dest="allowed", metavar="RULE", help="allow without asking", **repeatable)
    add("--disallowedTools", "--disallowed-tools", dest="disallowed", metavar="RULE", help="deny", **repeatable)
    add("--tools", metavar="NAME", help='offer only these tools; "" for none', **repeatable)
    add("--add-dir", metavar="DIR", help="work in these folders too", **repeatable)
    add("--settings", action="append", metavar="FILE|JSON", help="more settings")
    add("--mcp-config", metavar="FILE|JSON", help="more MCP servers", **repeatable)
    add("--strict-mcp-config", action="store_true", help="use no other MCP servers")
    add("--setting-sources", metavar="LIST", help="which of user,project,local to read")


def _split_lists(values: list[str] | None) -> list[str] | None:
    """Split values such as "Read,Bash(git log *)" into their items. None means that the flag was not given."""
    if values is None:
        return None
    return [rule for value in values for rule in _RULE.findall(value)]


def _joins_session(args: argparse.Namespace) -> bool:
    return args.latest or args.resume is not None


def _refuse_wider_permissions(args: argparse.Namespace, mode: str | None) -> None:
    """In an agent's shell, refuse every flag that could give a session more permissions than the settings do."""
    widening_flags = {
        f"the mode {mode}": mode in ("acceptEdits", "auto", "bypassPermissions"),
        "--allowedTools": args.allowed,
        "--add-dir": args.add_dir,
        "--settings": args.settings,
        "--mcp-config": args.mcp_config,
        "--setting-sources": args.setting_sources is not None,  # Leaving a source out drops its deny rules.
        "joining a session": _joins_session(args),  # An existing session keeps its permission mode.
    }
    for name, is_used in widening_flags.items():
        if is_used:
            refuse_under_agent(name)


def options(args: argparse.Namespace) -> dict[str, object]:
    """The session options that the flags set, as `sessions/open` takes them."""
    mode = "bypassPermissions" if args.dangerously_skip_permissions else args.permission_mode
    if args.permission_mode not in (None, mode):
        raise PillionError(f"--dangerously-skip-permissions contradicts --permission-mode {args.permission_mode}.")
    _refuse_wider_permissions(args, mode)
    values = {
        "model": args.model,
        "fallback_model": args.fallback_model,
        "mode": mode,
        "allowed_tools": _split_lists(args.allowed),
        "disallowed_tools": _split_lists(args.disallowed),
        "tools": None if args.tools == ["default"] else _split_lists(args.tools),
        "settings": args.settings,
        "setting_sources": None if args.setting_sources is None else _split_lists([args.setting_sources]),
        "add_dirs": args.add_dir,
        "mcp_config": args.mcp_config,
        "strict_mcp_config": args.strict_mcp_config or None,
        "append_system_prompt": args.append_system_prompt,
        "max_turns": args.max_turns,
        "max_budget_usd": args.max_budget_usd,
    }
    return {name: value for name, value in values.items() if value is not None}


def which_session(args: argparse.Namespace) -> dict[str, object]:
    """The parameters of `sessions/open` that say which session to join, copy or create."""
    joins = _joins_session(args)
    if args.latest and args.resume is not None:
        raise PillionError("--continue and --resume each name a session. Give one of them.")
    if args.fork_session and not joins:
        raise PillionError("--fork-session copies a session. Name it with --continue or --resume.")
    if args.session_id and joins and not args.fork_session:
        raise PillionError("--session-id names a new session. With --continue or --resume, add --fork-session.")
    values = {"latest": args.latest, "resume": args.resume, "id": args.session_id, "fork": args.fork_session}
    return {name: value for name, value in values.items() if value}
