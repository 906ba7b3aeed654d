"""`pillion mcp add`, `list` and `remove`, which manage the MCP servers that the built-in agent uses."""

import asyncio
import os
import re
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pillion.cli.roots import root_here
from pillion.client.connection import refuse_under_agent
from pillion.config.entries import BadEntry, Entry
from pillion.config.item import LoadStatus, shortened
from pillion.config.servers import KIND, ServerSpec, read_server, servers
from pillion.errors import PillionError
from pillion.files import write_atomically
from pillion.output import say, say_json, short, warn
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings import layers
from pillion.policy.settings.files import BrokenSettings, Settings, SettingsFiles
from pillion.policy.settings.scope import Scope
from pillion.policy.settings.trust import is_trusted
from pillion.text.content import Text
from pillion.text.diff import diff
from pillion.text.display import count
from pillion.text.jsonc_edit import with_member, without_member

_KEY = "mcpServers"


@dataclass(frozen=True, slots=True)
class _Row:
    """One server in the list. `--json` prints these fields."""

    name: str
    status: str  # A `LoadStatus` or, with `--check`, the result of starting the server.
    runs: str
    origin: str
    remark: str


def add(args: Namespace) -> None:
    refuse_under_agent("adding an MCP server")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", args.name):
        raise PillionError(f"{args.name!r} cannot name a server. Use letters, digits, hyphens and underscores.")
    root = root_here()
    entry = _entry(args)
    file = _files_by_scope(root)[args.scope]
    is_shared = args.scope == "project"
    try:
        spec = read_server(args.name, Entry(entry, lambda *_: "", (args.name,)), root, args.scope)
    except BadEntry as error:
        raise PillionError(f"{error.cause}.") from None
    if args.name in _servers_in(file):
        raise PillionError(f"{short(str(file))} has a server called {args.name}. `pillion mcp remove` it first.")
    _edit_file(file, lambda text: with_member(text, (_KEY, args.name), entry), is_private=not is_shared)
    say("Added ", ("bold", args.name), f" to {shortened(str(file), Path.cwd())}: {spec.runs}")
    has_literal_value = any("${" not in value for _, value in (*spec.env, *spec.headers))
    if is_shared and has_literal_value:
        warn("that file is shared with your team. For a secret, write '${NAME}' and set the variable.")
    if is_shared and not is_trusted(root):
        say("It will not start before `pillion trust`.")
    else:
        say("Sessions start it with their next prompt. `pillion mcp list --check` tries it now.")


def remove(args: Namespace) -> None:
    refuse_under_agent("removing an MCP server")
    root = root_here()
    found = {}
    for scope, file in _files_by_scope(root).items():
        if args.scope in (None, scope) and args.name in _servers_in(file):
            found[scope] = file
    if not found:
        raise _cannot_remove(args.name, root)
    if len(found) > 1:
        raise PillionError(f"{args.name} is in several scopes: {', '.join(found)}. Choose one with --scope.")
    [file] = found.values()
    _edit_file(file, lambda text: without_member(text, (_KEY, args.name)))
    say("Removed ", ("bold", args.name), f" from {short(str(file))}.")


def _cannot_remove(name: str, root: Path) -> PillionError:
    """The error for a server that is in none of the files that `remove` looked at."""
    _, items = servers(_permissions(root).book())
    for item in items:
        if item.kind == KIND and item.name == name:
            advice = "Use `claude mcp remove`" if item.origin.endswith(".claude.json") else "Remove it there"
            return PillionError(f"{name} comes from {short(item.origin)}. {advice}.")
    return PillionError(f"there is no MCP server called {name!r}. `pillion mcp list` lists them.")


def listing(args: Namespace) -> int:
    permissions = _permissions(root_here())
    specs, items = servers(permissions.book())
    results = {}
    if args.check:
        refuse_under_agent("starting MCP servers")
        results = asyncio.run(_try_servers(specs, {**os.environ, **permissions.variables()}))
    rows = []
    for item in items:
        if item.kind != KIND:
            continue
        if item.standing is LoadStatus.LOADED and item.name in results:
            status, remark = results[item.name]
        else:
            status = str(item.standing)
            remark = item.remark
        rows.append(_Row(item.name, status, item.runs, item.origin, remark))
    if args.json:
        say_json([asdict(row) for row in rows])
    elif not rows:
        say("There are no MCP servers here. `pillion mcp add` adds one.")
    else:
        for row in rows:
            _print_row(row)
    has_failure = any(status == "failed" for status, _ in results.values())
    return 1 if has_failure else 0


def _print_row(row: _Row) -> None:
    say(("bold", row.name), "  ", row.runs, ("dim", f"  from {shortened(row.origin, Path.cwd())}"))
    if row.status == "loaded":
        return
    state = "waits for `pillion trust`" if row.status == "untrusted" else row.status
    style = "green" if row.status == "connected" else "yellow"
    say("  ", (style, f"{state}: {row.remark}" if row.remark else state))


async def _try_servers(specs: Sequence[ServerSpec], environment: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Start each server and stop it again. Returns a status and a remark for each name."""
    from pillion.agent.features.mcp.server import Server

    started = [Server(spec, environment) for spec in specs]
    await asyncio.gather(*(server.settle() for server in started))
    results = {}
    for server in started:
        remark = server.failure or count(len(server.offer.tools), "tool")
        results[server.spec.name] = (str(server.status), remark)
    for server in started:
        server.stop()
    stopping = asyncio.all_tasks() - {asyncio.current_task()}
    await asyncio.gather(*stopping, return_exceptions=True)
    return results


def _permissions(root: Path) -> Permissions:
    return Permissions(root, Scope.of(Path.cwd(), os.environ, ()), Grants())


def _files_by_scope(root: Path) -> dict[str, Path]:
    return {
        "local": layers.saved_settings_file(root),
        "project": root / ".mcp.json",
        "user": layers.own_settings_file(),
    }


def _entry(args: Namespace) -> dict[str, object]:
    """The server's entry under `mcpServers`."""
    command_or_url, *arguments = args.words
    is_url = re.match(r"[a-z]+://", command_or_url)
    transport = args.transport or ("http" if is_url else "stdio")
    entry: dict[str, object]
    if transport == "stdio":
        if args.header:
            raise PillionError("--header is for a URL. A command takes --env.")
        entry = {"type": transport, "command": command_or_url, "args": arguments}
        if variables := _parse_pairs(args.env, "=", "--env NAME=VALUE"):
            entry["env"] = variables
        return entry
    if arguments or args.env:
        raise PillionError("a URL takes no arguments and no --env. Give a token with --header.")
    entry = {"type": transport, "url": command_or_url}
    if headers := _parse_pairs(args.header, ":", "--header 'NAME: VALUE'"):
        entry["headers"] = {name: value.strip() for name, value in headers.items()}
    return entry


def _parse_pairs(arguments: Sequence[str], separator: str, usage: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments:
        name, has_separator, value = argument.partition(separator)
        if not has_separator or not re.fullmatch(r"[\w.-]+", name):
            raise PillionError(f"write it as {usage}.")
        pairs[name] = value
    return pairs


def _servers_in(file: Path) -> Mapping[str, object]:
    settings = SettingsFiles().load(file)
    declared = settings.values.get(_KEY, {}) if settings else {}
    if not isinstance(declared, dict):
        raise BrokenSettings(str(file), f"`{_KEY}` must be an object")
    return declared


def _edit_file(file: Path, edit: Callable[[str], str], *, is_private: bool = False) -> None:
    """Apply `edit` to a settings file's text, and keep the file's encoding and line endings."""
    target = Path(os.path.realpath(file))
    text = Text.decode(target.read_bytes() if target.exists() else b"", str(file))
    new_lines = edit("\n".join(text.lines)).split("\n")
    data = text.changed(diff(text.lines, new_lines)).encode()
    Settings.parse(str(file), data)  # Never write a broken settings file, which would withhold everything.
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(target, data, mode=0o600 if is_private else None)
