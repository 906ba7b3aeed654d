"""MCP servers, as `.mcp.json`, Pillion's settings and Claude Code's own record declare them."""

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
    name: str
    transport: str  # `stdio`, `http` or `sse`.
    folder: Path  # Its CLAUDE_PROJECT_DIR.
    words: tuple[str, ...] = ()
    cwd: str = ""
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    timeout: float | None = None  # For a call, in seconds.
    is_kept_out: bool = False  # Of a project that is not trusted.
    scope: str = field(default="user", compare=False)
    origin: str = field(default="", compare=False)

    @property
    def prefix(self) -> str:
        """Of its tools' names. A double underscore would let one server's rules cover another's tools."""
        return f"mcp__{re.sub(r'[^A-Za-z0-9-]+', '_', self.name).strip('_')[:40].rstrip('_')}"

    @property
    def runs(self) -> str:
        """With the names of the variables that it sets or sends. Their values may be secrets."""
        verb, names = ("sends", list(self.variables())) if self.url else ("sets", [name for name, _ in self.env])
        return (without_secrets(self.url) or shlex.join(self.words)) + f" ({verb} {', '.join(names)})" * bool(names)

    @property
    def start(self) -> Path:
        return (neutral_folder() if self.is_kept_out else self.folder) / self.cwd

    def variables(self) -> dict[str, bool]:
        """Those that it names, and whether each has a default."""
        texts = (*self.words, self.cwd, self.url, *(value for _, value in (*self.env, *self.headers)))
        return {found[1]: found[2] is not None for text in texts for found in _VARIABLE.finditer(text)}

    def expanded(self, environment: Mapping[str, str]) -> "ServerSpec":
        """A variable that is not set, and has no default, stays as it is written."""

        def value(found: re.Match[str]) -> str:
            return environment.get(found[1], found[0]) if found[2] is None else environment.get(found[1]) or found[2]

        fill = functools.partial(_VARIABLE.sub, value)
        env, headers = (tuple((key, fill(text)) for key, text in pairs) for pairs in (self.env, self.headers))
        words = tuple(map(fill, self.words))
        return replace(self, words=words, cwd=fill(self.cwd), env=env, url=fill(self.url), headers=headers)


@dataclass(frozen=True, slots=True)
class _List:
    entry: Entry
    level: Level
    folder: Path


def survey(book: EffectiveSettings) -> list[Item]:
    return servers(book)[1]


def servers(
    book: EffectiveSettings, given: Sequence[str] = (), *, only: bool = False
) -> tuple[list[ServerSpec], list[Item]]:
    """Those that may run, and what became of each. Of two with one name, the higher is taken whole.

    `given` are the values of `--mcp-config`: files, or JSON.
    """
    found, items = dict[str, ServerSpec](), list[Item]()
    lists = [*_given(book, given, items), *(() if only else _lists(book, items))]
    for listed in sorted(lists, key=lambda one: one.level):
        with trying(items, KIND, "mcpServers"):
            for name, entry in listed.entry.members().items():
                if is_comment(name) and not isinstance(entry.value, dict):
                    continue
                with trying(items, KIND, name):
                    spec = read_server(name, entry, listed.folder, _SCOPES.get(listed.level, "project"))
                    item = Item(KIND, name, spec.origin, runs=spec.runs)
                    if obstacle := _obstacle(book, spec, entry, found):
                        item = replace(item, standing=LoadStatus.HIDDEN, remark=obstacle)
                    elif spec.scope == "project" and not book.is_trusted:
                        item = replace(item, standing=LoadStatus.UNTRUSTED)
                    else:
                        is_general = spec.scope in ("user", "managed") and bool(spec.words)
                        found[spec.prefix] = replace(spec, is_kept_out=is_general and not book.is_trusted)
                    items += [item, *entry.stray_keys(_KEYS, _UNSUPPORTED)]
    return list(found.values()), items


def read_server(name: str, entry: Entry, folder: Path, scope: str) -> ServerSpec:
    url, command = entry["url"].text(), entry["command"].text()
    if (kind := entry["type"].text() or ("http" if url and not command else "stdio")) in ("ws", "sdk"):
        raise entry["type"].fault(f"servers of the type `{kind}` are not supported", LoadStatus.UNSUPPORTED)
    if not (transport := _TRANSPORTS.get(kind)):
        raise entry["type"].must_be("`stdio`, `http` or `sse`")
    if not re.search(r"[A-Za-z0-9]", name):
        raise entry.fault("a server's name needs a letter from A to Z, or a digit")
    milliseconds = entry["timeout"].amount("milliseconds")
    # Other clients count this in seconds, and Claude Code ignores what is below one.
    timeout = milliseconds / 1000 if milliseconds and milliseconds >= 1000 else None
    spec = ServerSpec(name, transport, folder, timeout=timeout, scope=scope, origin=entry.origin)
    if transport != "stdio":
        if not (is_web_address(url) or _VARIABLE.search(url)):
            raise entry["url"].must_be("an address that begins with http:// or https://")
        return replace(spec, url=url, headers=entry["headers"].pairs())
    if not command.strip():
        raise entry.fault("a server needs a `command` or a `url`")
    return replace(spec, words=(command, *entry["args"].texts()), cwd=entry["cwd"].text(), env=entry["env"].pairs())


def _lists(book: EffectiveSettings, items: list[Item]) -> Iterator[_List]:
    for layer, settings in book.chosen:
        if "mcpServers" in settings.values:
            entry = Entry(settings.values["mcpServers"], settings.where, ("mcpServers",))
            if layer.level is Level.FLAG or not layer.is_claudes:
                yield _List(entry, layer.level, book.root if layer.is_repositorys else book.start)
            elif entry.value:
                remark = "Claude Code reads no servers from its settings, and nor does Pillion. Use .mcp.json"
                items.append(Item("key", "mcpServers", entry.origin, LoadStatus.UNSUPPORTED, remark))
    shelf = Loader(book)
    folders = [one for one in (book.start, *book.start.parents) if one.is_relative_to(book.root)]
    for folder in folders if shelf.chooses("project") else ():
        if book.is_trusted and quarantine.is_doubted(folder / ".mcp.json"):
            items.append(Item(KIND, ".mcp.json", str(folder / ".mcp.json"), LoadStatus.SKIPPED, quarantine.WHY))
        else:
            yield from _file(book, folder / ".mcp.json", Level.PROJECT, folder, items)
    with trying(items, KIND, ".claude.json"):
        if record := _claudes_record(book):
            for folder in dict.fromkeys((book.start, book.root)) if shelf.chooses("local") else ():
                yield _List(record["projects"][str(folder)]["mcpServers"], Level.SAVED, book.start)
            if shelf.chooses("user"):
                yield _List(record["mcpServers"], Level.USER, book.start)


def _given(book: EffectiveSettings, values: Sequence[str], items: list[Item]) -> Iterator[_List]:
    for value in reversed(values):
        source = value if value.lstrip().startswith("{") else book.start / value
        if isinstance(source, Path) and not os.path.exists(source):
            items.append(Item(KIND, value, str(source), LoadStatus.SKIPPED, "it does not exist"))
        yield from _file(book, source, Level.FLAG, book.start, items)


def _file(
    book: EffectiveSettings, source: Path | str, level: Level, folder: Path, items: list[Item]
) -> Iterator[_List]:
    """`source` is a file like `.mcp.json`, or the text of one."""
    origin = str(source) if isinstance(source, Path) else "the --mcp-config flag"
    try:
        if isinstance(source, Path):
            declared = book.files.load(source)
        else:
            declared = Settings.parse(origin, source.encode(errors="replace"))
    except BrokenSettings as error:
        line, cause = re.findall(r"(?s)^[,: ]*(?:line (\d+): )?(.*)\.$", str(error).partition(origin)[2])[0]
        items.append(Item(KIND, os.path.basename(origin), f"{origin}:{line or 1}", LoadStatus.SKIPPED, cause))
        return
    if declared:
        top = Entry(declared.values, declared.where)
        items += top.stray_keys(["mcpServers"])
        yield _List(top["mcpServers"], level, folder)


def _claudes_record(book: EffectiveSettings) -> Entry | None:
    """`.claude.json` is beside the usual config folder, or inside one that CLAUDE_CONFIG_DIR names."""
    folder = book.scope.claude_folder
    for place in (folder, *[folder.parent] * (folder.name == ".claude")) if folder else ():
        with contextlib.suppress(OSError):
            status = os.stat(file := place / ".claude.json")
            if stat.S_ISREG(status.st_mode) and 0 < status.st_size <= limits.MESSAGE_BYTES:
                stamp = Stamp.of(status)
                return (_servers_in if stamp.settled else _servers_in.__wrapped__)(file, stamp)
    return None


@functools.lru_cache(maxsize=4)
def _servers_in(file: Path, _: Stamp) -> Entry:
    """The file can be megabytes, and holds the user's sign-in, so nothing else of it is kept."""
    try:
        record = Entry(json.loads(jsonc.decode(file.read_bytes())), lambda *_: str(file), (file.name,))
    except (ValueError, RecursionError) as error:
        raise BadEntry(f"{file}:{getattr(error, 'lineno', 1)}", "it is not valid JSON") from None
    keys = ("mcpServers", "disabledMcpServers", "disabledMcpjsonServers")
    projects = {name: {key: one[key].value for key in keys} for name, one in record["projects"].members().items()}
    return replace(record, value={"mcpServers": record["mcpServers"].value, "projects": projects})


def _obstacle(book: EffectiveSettings, spec: ServerSpec, entry: Entry, higher: Mapping[str, ServerSpec]) -> str:
    if first := higher.get(spec.prefix):
        return f"{first.origin} hides it"
    if entry["disabled"].flag():
        return "it is disabled"
    for layer, settings in book.loaded:
        refused, denied, allowed = (
            found if isinstance(found := settings.values.get(key), list) else None
            for key in ("disabledMcpjsonServers", "deniedMcpServers", "allowedMcpServers")
        )
        if spec.scope == "project" and spec.name in (refused or ()):
            return f"{settings.origin} lists it in disabledMcpjsonServers"
        if any(_describes(one, spec) for one in denied or ()):
            return f"{settings.origin} lists it in deniedMcpServers"
        if allowed is not None and book.believes(layer) and not any(_describes(one, spec) for one in allowed):
            return f"{settings.origin} does not list it in allowedMcpServers"
    with contextlib.suppress(BadEntry):
        for key in ("disabledMcpServers", *["disabledMcpjsonServers"] * (spec.scope == "project")):
            if (record := _claudes_record(book)) and spec.name in record["projects"][str(book.root)][key].texts():
                return "it is turned off for this project in Claude Code"
    return ""


def _describes(rule: object, spec: ServerSpec) -> bool:
    match rule:
        case {"serverName": name}:
            return bool(name == spec.name)
        case {"serverCommand": list(words)}:
            return tuple(words) == spec.words
        case {"serverUrl": str(pattern)}:
            return bool(spec.url) and fnmatch.fnmatchcase(spec.url, pattern)
    return False
