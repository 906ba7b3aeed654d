"""`pillion mcp add`, `list` and `remove`."""

import asyncio
import os
import re
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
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


def add(args: Namespace) -> None:
    refuse_under_agent("adding an MCP server")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", args.name):
        raise PillionError(f"{args.name!r} cannot name a server. Use letters, digits, hyphens and underscores.")
    root, entry = root_here(), _entry(args)
    file = _files(root)[args.scope]
    try:
        spec = read_server(args.name, Entry(entry, lambda *_: "", (args.name,)), root, args.scope)
    except BadEntry as error:
        raise PillionError(f"{error.cause}.") from None
    if args.name in _declared(file):
        raise PillionError(f"{short(str(file))} has a server called {args.name}. `pillion mcp remove` it first.")
    _change(file, lambda text: with_member(text, (_KEY, args.name), entry), is_private=args.scope != "project")
    say("Added ", ("bold", args.name), f" to {shortened(str(file), Path.cwd())}: {spec.runs}")
    if args.scope == "project" and any("${" not in value for _, value in (*spec.env, *spec.headers)):
        warn("that file is shared with your team. For a secret, write '${NAME}' and set the variable.")
    if args.scope == "project" and not is_trusted(root):
        say("It will not start before `pillion trust`.")
    else:
        say("Sessions start it with their next prompt. `pillion mcp list --check` tries it now.")


def remove(args: Namespace) -> None:
    refuse_under_agent("removing an MCP server")
    root = root_here()
    files = {scope: file for scope, file in _files(root).items() if args.scope in (None, scope)}
    holders = {scope: file for scope, file in files.items() if args.name in _declared(file)}
    if len(holders) > 1:
        raise PillionError(f"{args.name} is in several scopes: {', '.join(holders)}. Choose one with --scope.")
    for file in holders.values():
        _change(file, lambda text: without_member(text, (_KEY, args.name)))
        say("Removed ", ("bold", args.name), f" from {short(str(file))}.")
        return
    for item in servers(_permissions(root).book())[1]:
        if item.kind == KIND and item.name == args.name:
            advice = "Use `claude mcp remove`" if item.origin.endswith(".claude.json") else "Remove it there"
            raise PillionError(f"{args.name} comes from {short(item.origin)}. {advice}.")
    raise PillionError(f"there is no MCP server called {args.name!r}. `pillion mcp list` lists them.")


def listing(args: Namespace) -> int:
    permissions = _permissions(root_here())
    specs, items = servers(permissions.book())
    if args.check:
        refuse_under_agent("starting MCP servers")
    tried = asyncio.run(_try(specs, {**os.environ, **permissions.variables()})) if args.check else {}
    rows = []
    for item in (item for item in items if item.kind == KIND):
        usual = (str(item.standing), item.remark)
        status, remark = tried.get(item.name, usual) if item.standing is LoadStatus.LOADED else usual
        rows.append({"name": item.name, "status": status, "runs": item.runs, "origin": item.origin, "remark": remark})
    if args.json:
        say_json(rows)
    elif not rows:
        say("There are no MCP servers here. `pillion mcp add` adds one.")
    for row in () if args.json else rows:
        style = "green" if row["status"] == "connected" else "dim" if row["status"] == "loaded" else "yellow"
        state = {"loaded": "", "untrusted": "waits for `pillion trust`"}.get(row["status"], row["status"])
        say(("bold", row["name"]), "  ", row["runs"], ("dim", f"  from {shortened(row['origin'], Path.cwd())}"))
        if state:
            say("  ", (style, ": ".join(filter(None, (state, row["remark"])))))
    return int(any(status == "failed" for status, _ in tried.values()))


async def _try(specs: Sequence[ServerSpec], environment: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    from pillion.agent.features.mcp.server import Server

    started = [Server(spec, environment) for spec in specs]
    await asyncio.gather(*(server.settle() for server in started))
    found = {one.spec.name: (str(one.status), one.failure or count(len(one.offer.tools), "tool")) for one in started}
    for server in started:
        server.stop()
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
    return found


def _permissions(root: Path) -> Permissions:
    return Permissions(root, Scope.of(Path.cwd(), os.environ, ()), Grants())


def _files(root: Path) -> dict[str, Path]:
    local, user = layers.saved_settings_file(root), layers.own_settings_file()
    return {"local": local, "project": root / ".mcp.json", "user": user}


def _entry(args: Namespace) -> dict[str, object]:
    first, *rest = args.words
    transport = args.transport or ("http" if re.match(r"[a-z]+://", first) else "stdio")
    if transport == "stdio":
        if args.header:
            raise PillionError("--header is for a URL. A command takes --env.")
        entry = {"type": transport, "command": first, "args": rest, "env": _pairs(args.env, "=", "--env NAME=VALUE")}
    elif rest or args.env:
        raise PillionError("a URL takes no arguments and no --env. Give a token with --header.")
    else:
        entry = {"type": transport, "url": first, "headers": _pairs(args.header, ":", "--header 'NAME: VALUE'")}
    return {key: value for key, value in entry.items() if value != {}}


def _pairs(given: Sequence[str], between: str, usage: str) -> dict[str, str]:
    parts = [one.partition(between) for one in given]
    if not all(found and re.fullmatch(r"[\w.-]+", name) for name, found, _ in parts):
        raise PillionError(f"write it as {usage}.")
    return {name: value.strip() if between == ":" else value for name, _, value in parts}


def _declared(file: Path) -> Mapping[str, object]:
    settings = SettingsFiles().load(file)
    if not isinstance(found := settings.values.get(_KEY, {}) if settings else {}, dict):
        raise BrokenSettings(str(file), f"`{_KEY}` must be an object")
    return found


def _change(file: Path, edit: Callable[[str], str], *, is_private: bool = False) -> None:
    real = Path(os.path.realpath(file))
    text = Text.decode(real.read_bytes() if real.exists() else b"", str(file))
    data = text.changed(diff(text.lines, edit("\n".join(text.lines)).split("\n"))).encode()
    Settings.parse(str(file), data)  # A settings file that is broken would withhold everything.
    real.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(real, data, mode=0o600 if is_private else None)
