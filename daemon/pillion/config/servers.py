"""Reads the declarations of MCP servers, and decides which of them may run.

Servers are declared with `--mcp-config`, in Pillion's settings, in `.mcp.json` files, and in Claude Code's
`.claude.json`. Each of those has an `mcpServers` object with a level. Of two servers with the same name, the one at the
higher level is taken whole.
"""

import contextlib
import fnmatch
import functools
import json
import os
import re
import shlex
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pillion import limits
from pillion.config.entries import BadEntry, Entry, is_comment, is_web_address, neutral_folder, trying, without_secrets
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader
from pillion.files import Stamp
from pillion.policy.settings import quarantine
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.files import BrokenSettings, Settings
from pillion.policy.settings.layers import Level
from pillion.text import jsonc

KIND = "MCP server"
_KEYS = ("type", "command", "args", "env", "cwd", "url", "headers", "timeout", "disabled")
_UNSUPPORTED = ("oauth", "headersHelper", "alwaysLoad", "autoApprove", "alwaysAllow")
_TRANSPORTS = {"stdio": "stdio", "http": "http", "streamable-http": "http", "streamableHttp": "http", "sse": "sse"}
_SCOPES = {Level.MANAGED: "managed", Level.FLAG: "flag", Level.SAVED: "local", Level.USER: "user"}
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True, slots=True)
class ServerSpec:
    """How to start or reach one MCP server. Its texts may hold `${VARIABLE}`s until it is `expanded`."""

    name: str
    transport: str  # `stdio`, `http` or `sse`.
    folder: Path  # The value of CLAUDE_PROJECT_DIR.
    words: tuple[str, ...] = ()  # The program and its arguments.
    cwd: str = ""
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    timeout: float | None = None  # For a call, in seconds.
    is_kept_out: bool = False  # Whether it must start outside the project, because the project is not trusted.
    scope: str = field(default="user", compare=False)
    origin: str = field(default="", compare=False)

    @property
    def prefix(self) -> str:
        """The start of the names of the server's tools."""
        # A double underscore in the name would let one server's rules cover another's tools.
        name = re.sub(r"[^A-Za-z0-9-]+", "_", self.name).strip("_")
        return f"mcp__{name[:40].rstrip('_')}"

    @property
    def runs(self) -> str:
        """The command or address, as shown to the user. Variables are only named, since they may hold secrets."""
        target = without_secrets(self.url) or shlex.join(self.words)
        if self.url:
            verb = "sends"
            names = list(self.variables())
        else:
            verb = "sets"
            names = [name for name, _ in self.env]
        return f"{target} ({verb} {', '.join(names)})" if names else target

    @property
    def start(self) -> Path:
        """The working folder of the server's process."""
        base = neutral_folder() if self.is_kept_out else self.folder
        return base / self.cwd

    def variables(self) -> dict[str, bool]:
        """Map each variable that the declaration uses to whether it has a default."""
        texts = (*self.words, self.cwd, self.url, *(value for _, value in (*self.env, *self.headers)))
        return {found[1]: found[2] is not None for text in texts for found in _VARIABLE.finditer(text)}

    def expanded(self, environment: Mapping[str, str]) -> "ServerSpec":
        """Return a copy with its variables filled in. One that is unset and has no default stays as written."""

        def value(found: re.Match[str]) -> str:
            name, default = found[1], found[2]
            if default is None:
                return environment.get(name, found[0])
            return environment.get(name) or default

        def fill(text: str) -> str:
            return _VARIABLE.sub(value, text)

        return replace(
            self,
            words=tuple(fill(word) for word in self.words),
            cwd=fill(self.cwd),
            env=tuple((name, fill(text)) for name, text in self.env),
            url=fill(self.url),
            headers=tuple((name, fill(text)) for name, text in self.headers),
        )


@dataclass(frozen=True, slots=True)
class _ServerList:
    """One `mcpServers` object, with its level and the project folder of its servers."""

    entry: Entry
    level: Level
    folder: Path


def survey(book: EffectiveSettings) -> list[Item]:
    return servers(book)[1]


def servers(
    book: EffectiveSettings, given: Sequence[str] = (), *, only: bool = False
) -> tuple[list[ServerSpec], list[Item]]:
    """Return the servers that may run, and what became of each declared server.

    `given` are the values of `--mcp-config`, each a file's name or JSON. With `only`, nothing else is read.
    """
    items: list[Item] = []
    lists = list(_lists_from_flags(book, given, items))
    if not only:
        lists += _lists_from_settings(book, items)
        lists += _lists_from_files(book, items)
    lists.sort(key=lambda server_list: server_list.level)
    by_prefix: dict[str, ServerSpec] = {}
    for server_list in lists:
        scope = _SCOPES.get(server_list.level, "project")
        with trying(items, KIND, "mcpServers"):
            for name, entry in server_list.entry.members().items():
                if is_comment(name) and not isinstance(entry.value, dict):
                    continue
                with trying(items, KIND, name):
                    spec = read_server(name, entry, server_list.folder, scope)
                    items.append(_admit(book, spec, entry, by_prefix))
                    items += entry.stray_keys(_KEYS, _UNSUPPORTED)
    return list(by_prefix.values()), items


def _admit(effective: EffectiveSettings, spec: ServerSpec, entry: Entry, by_prefix: dict[str, ServerSpec]) -> Item:
    """Add a server to `by_prefix` if it may run, and return the item that says whether it did."""
    item = Item(KIND, spec.name, spec.origin, runs=spec.runs)
    if reason := _why_hidden(effective, spec, entry, by_prefix):
        return replace(item, standing=LoadStatus.HIDDEN, remark=reason)
    if spec.scope == "project" and not effective.is_trusted:
        return replace(item, standing=LoadStatus.UNTRUSTED)
    # The user did not declare such a program with this project in mind.
    is_general = spec.scope in ("user", "managed") and bool(spec.words)
    by_prefix[spec.prefix] = replace(spec, is_kept_out=is_general and not effective.is_trusted)
    return item


def read_server(name: str, entry: Entry, folder: Path, scope: str) -> ServerSpec:
    """Parse one server's declaration. Raises BadEntry if it cannot be used."""
    url = entry["url"].text()
    command = entry["command"].text()
    default_kind = "http" if url and not command else "stdio"
    kind = entry["type"].text() or default_kind
    if kind in ("ws", "sdk"):
        raise entry["type"].fault(f"servers of the type `{kind}` are not supported", LoadStatus.UNSUPPORTED)
    if not (transport := _TRANSPORTS.get(kind)):
        raise entry["type"].must_be("`stdio`, `http` or `sse`")
    if not re.search(r"[A-Za-z0-9]", name):
        raise entry.fault("a server's name needs a letter from A to Z, or a digit")
    milliseconds = entry["timeout"].amount("milliseconds")
    # Other clients count this in seconds, and Claude Code ignores anything below one second.
    timeout = milliseconds / 1000 if milliseconds and milliseconds >= 1000 else None
    spec = ServerSpec(name, transport, folder, timeout=timeout, scope=scope, origin=entry.origin)
    if transport != "stdio":
        if not (is_web_address(url) or _VARIABLE.search(url)):
            raise entry["url"].must_be("an address that begins with http:// or https://")
        return replace(spec, url=url, headers=entry["headers"].pairs())
    if not command.strip():
        raise entry.fault("a server needs a `command` or a `url`")
    return replace(spec, words=(command, *entry["args"].texts()), cwd=entry["cwd"].text(), env=entry["env"].pairs())


def _lists_from_settings(effective: EffectiveSettings, items: list[Item]) -> Iterator[_ServerList]:
    for layer, settings in effective.chosen:
        if "mcpServers" in settings.values:
            entry = Entry(settings.values["mcpServers"], settings.where, ("mcpServers",))
            if layer.level is Level.FLAG or not layer.is_claudes:
                yield _ServerList(entry, layer.level, effective.root if layer.is_repositorys else effective.start)
            elif entry.value:
                remark = "Claude Code reads no servers from its settings, and nor does Pillion. Use .mcp.json"
                items.append(Item("key", "mcpServers", entry.origin, LoadStatus.UNSUPPORTED, remark))


def _lists_from_files(effective: EffectiveSettings, items: list[Item]) -> Iterator[_ServerList]:
    """Yield the lists in each `.mcp.json` from the starting folder up to the root, and then in `.claude.json`."""
    loader = Loader(effective)
    root, start = effective.root, effective.start
    if loader.chooses("project"):
        folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(root)]
        for folder in folders:
            file = folder / ".mcp.json"
            if effective.is_trusted and quarantine.is_doubted(file):
                items.append(Item(KIND, ".mcp.json", str(file), LoadStatus.SKIPPED, quarantine.WHY))
            else:
                yield from _read_mcp_json(effective, file, Level.PROJECT, folder, items)
    with trying(items, KIND, ".claude.json"):
        record = _claude_json(effective)
        if record and loader.chooses("local"):
            for folder in dict.fromkeys((start, root)):
                yield _ServerList(record["projects"][str(folder)]["mcpServers"], Level.SAVED, start)
        if record and loader.chooses("user"):
            yield _ServerList(record["mcpServers"], Level.USER, start)


def _lists_from_flags(effective: EffectiveSettings, values: Sequence[str], items: list[Item]) -> Iterator[_ServerList]:
    for value in reversed(values):  # A later flag overrides an earlier one.
        source = value if value.lstrip().startswith("{") else effective.start / value
        if isinstance(source, Path) and not os.path.exists(source):
            items.append(Item(KIND, value, str(source), LoadStatus.SKIPPED, "it does not exist"))
        yield from _read_mcp_json(effective, source, Level.FLAG, effective.start, items)


def _read_mcp_json(
    effective: EffectiveSettings, source: Path | str, level: Level, folder: Path, items: list[Item]
) -> Iterator[_ServerList]:
    """Yield the list in `source`, which is a file like `.mcp.json` or the text of one, if it can be read."""
    origin = str(source) if isinstance(source, Path) else "the --mcp-config flag"
    try:
        if isinstance(source, Path):
            declared = effective.files.load(source)
        else:
            declared = Settings.parse(origin, source.encode(errors="replace"))
    except BrokenSettings as error:
        # After the origin, the message has an optional line number and then the cause.
        line, cause = re.findall(r"(?s)^[,: ]*(?:line (\d+): )?(.*)\.$", str(error).partition(origin)[2])[0]
        items.append(Item(KIND, os.path.basename(origin), f"{origin}:{line or 1}", LoadStatus.SKIPPED, cause))
        return
    if declared:
        top = Entry(declared.values, declared.where)
        items += top.stray_keys(["mcpServers"])
        yield _ServerList(top["mcpServers"], level, folder)


def _claude_json(effective: EffectiveSettings) -> Entry | None:
    """Return what Claude Code's `.claude.json` says about servers, or None if there is no such file.

    The file is beside the usual config folder, or inside one that CLAUDE_CONFIG_DIR names.
    """
    folder = effective.scope.claude_folder
    if not folder:
        return None
    candidates = [folder / ".claude.json"]
    if folder.name == ".claude":
        candidates.append(folder.parent / ".claude.json")
    for file in candidates:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= limits.MESSAGE_BYTES:
                stamp = Stamp.of(status)
                if stamp.settled:
                    return _read_claude_json_cached(file, stamp)
                return _read_claude_json(file)
    return None


@functools.lru_cache(maxsize=4)
def _read_claude_json_cached(file: Path, stamp: Stamp) -> Entry:
    """`stamp` serves only as a part of the cache's key."""
    return _read_claude_json(file)


def _read_claude_json(file: Path) -> Entry:
    """Keep only the keys about servers, since the file can be megabytes long and holds the user's sign-in."""
    try:
        record = Entry(json.loads(jsonc.decode(file.read_bytes())), lambda *_: str(file), (file.name,))
    except (ValueError, RecursionError) as error:
        raise BadEntry(f"{file}:{getattr(error, 'lineno', 1)}", "it is not valid JSON") from None
    keys = ("mcpServers", "disabledMcpServers", "disabledMcpjsonServers")
    projects = {}
    for name, project in record["projects"].members().items():
        projects[name] = {key: project[key].value for key in keys}
    return replace(record, value={"mcpServers": record["mcpServers"].value, "projects": projects})


def _why_hidden(effective: EffectiveSettings, spec: ServerSpec, entry: Entry, higher: Mapping[str, ServerSpec]) -> str:
    """Return a clause that says what hides or turns off this server, or an empty string if nothing does."""
    if first := higher.get(spec.prefix):
        return f"{first.origin} hides it"
    if entry["disabled"].flag():
        return "it is disabled"
    for layer, settings in effective.loaded:
        disabled = settings.values.get("disabledMcpjsonServers")
        if isinstance(disabled, list) and spec.scope == "project" and spec.name in disabled:
            return f"{settings.origin} lists it in disabledMcpjsonServers"
        denied = settings.values.get("deniedMcpServers")
        if isinstance(denied, list) and any(_rule_matches(rule, spec) for rule in denied):
            return f"{settings.origin} lists it in deniedMcpServers"
        allowed = settings.values.get("allowedMcpServers")
        is_left_out = isinstance(allowed, list) and not any(_rule_matches(rule, spec) for rule in allowed)
        if is_left_out and effective.believes(layer):
            return f"{settings.origin} does not list it in allowedMcpServers"
    if _is_off_in_claude_code(effective, spec):
        return "it is turned off for this project in Claude Code"
    return ""


def _is_off_in_claude_code(effective: EffectiveSettings, spec: ServerSpec) -> bool:
    try:
        record = _claude_json(effective)
        if record is None:
            return False
        project = record["projects"][str(effective.root)]
        if spec.name in project["disabledMcpServers"].texts():
            return True
        return spec.scope == "project" and spec.name in project["disabledMcpjsonServers"].texts()
    except BadEntry:
        return False


def _rule_matches(rule: object, spec: ServerSpec) -> bool:
    """Whether an element of `allowedMcpServers` or `deniedMcpServers` describes this server."""
    match rule:
        case {"serverName": name}:
            return bool(name == spec.name)
        case {"serverCommand": list(words)}:
            return tuple(words) == spec.words
        case {"serverUrl": str(pattern)}:
            return bool(spec.url) and fnmatch.fnmatchcase(spec.url, pattern)
    return False
