"""Hooks, as settings and frontmatter declare them."""

import fnmatch
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pillion.config.entries import Entry, is_comment, is_web_address, trying, without_secrets
from pillion.config.item import Item, LoadStatus, unknown_key
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.layers import Level

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS, "PostToolBatch", "UserPromptSubmit", "Stop", "SubagentStart", "SubagentStop", "SessionStart",
    "SessionEnd", "PreCompact", "PostCompact", "Notification",
)  # fmt: skip
_OTHER_EVENTS = (
    "Setup", "InstructionsLoaded", "UserPromptExpansion", "MessageDisplay", "PermissionDenied", "TaskCreated",
    "TaskCompleted", "StopFailure", "TeammateIdle", "ConfigChange", "CwdChanged", "DirectoryAdded", "FileChanged",
    "WorktreeCreate", "WorktreeRemove", "Elicitation", "ElicitationResult", "PreModelSwitch", "PostModelSwitch",
)  # fmt: skip
_KEYS = (
    "type", "command", "args", "url", "headers", "allowedEnvVars", "timeout", "if", "async", "asyncRewake", "once",
    "statusMessage", "onFailure", "shell",
)  # fmt: skip
_NAMES = re.compile(r"[\w\s,|-]*", re.ASCII)
_PROJECT = re.compile(r"\$\{CLAUDE_PROJECT_DIR\}|\$CLAUDE_PROJECT_DIR\b")
_INTERPRETER = re.compile(r"(ba|z)?sh|python[\d.]*|node|ruby|perl|php|(uv|bun) run")
_FOR_CLAUDE_CODE = re.compile(r"pillion'? hook \|\| true")  # `pillion setup claude` adds it, to watch that agent.


@dataclass(frozen=True, slots=True)
class Hook:
    """Two that are equal run once."""

    event: str
    folder: Path  # Its CLAUDE_PROJECT_DIR, where it runs unless it `is_kept_out`.
    command: str = ""
    args: tuple[str, ...] | None = None  # None for a command that a shell reads.
    url: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    variables: tuple[str, ...] = field(default=(), compare=False)  # Those that its headers may name.
    matcher: str = field(default="", compare=False)
    condition: str = field(default="", compare=False)  # A permission rule.
    timeout: float | None = field(default=None, compare=False)
    is_async: bool = False
    is_once: bool = field(default=False, compare=False)
    blocks_on_failure: bool = False
    status: str = field(default="", compare=False)
    origin: str = field(default="", compare=False)
    is_kept_out: bool = False  # Of a project that is not trusted.

    @property
    def runs(self) -> str:
        if self.url:
            return f"POST {without_secrets(self.url)}" + f" (sends {', '.join(self.variables)})" * bool(self.variables)
        return self.command if self.args is None else shlex.join([self.command, *self.args])

    @property
    def words(self) -> list[str]:
        """For a hook with `args`."""
        return [_PROJECT.sub(lambda _: str(self.folder), word) for word in (self.command, *(self.args or ()))]

    def matches(self, name: str) -> bool:
        if self.matcher in ("", "*"):
            return True
        if _NAMES.fullmatch(self.matcher):
            return name in (one.strip() for one in re.split(r"[,|]", self.matcher))
        return bool(_pattern(self.matcher).search(name))


def survey(book: EffectiveSettings) -> list[Item]:
    return hooks(book)[1]


def hooks(book: EffectiveSettings) -> tuple[list[Hook], list[Item]]:
    """Those of the settings that may run, and what became of each."""
    found, items = list[Hook](), list[Item]()
    for layer, settings in book.chosen:
        if "hooks" in settings.values:
            # Settings count from the root as well as from where the session started, and each names its own scripts.
            is_local = isinstance(layer.source, Path) and book.start.is_relative_to(layer.source.parent.parent)
            folder = Path(str(layer.source)).parent.parent if layer.is_repositorys and is_local else book.start
            entry = Entry(settings.values["hooks"], settings.where, ("hooks",))
            found += _read(entry, folder, book, items, layer.level, is_trusted=book.believes(layer))
    return found, items


def frontmatter_hooks(
    book: EffectiveSettings, value: Mapping[str, object], origin: str, *, is_trusted: bool
) -> tuple[list[Hook], list[Item]]:
    """Those of a skill or a type of agent."""
    items: list[Item] = []
    entry = Entry(dict(value), lambda *_: origin, ("hooks",))
    return list(_read(entry, book.root, book, items, Level.PROJECT, is_trusted=is_trusted)), items


def _read(
    entry: Entry, folder: Path, book: EffectiveSettings, items: list[Item], level: Level, *, is_trusted: bool
) -> Iterator[Hook]:
    for event, group, handler in _handlers(entry, items):
        with trying(items, "hook", event):
            hook = _hook(event, group, handler, folder)
            items += handler.stray_keys(_KEYS)
            if _FOR_CLAUDE_CODE.search(hook.command):
                continue
            item = Item("hook", f"{event}({hook.matcher})" if hook.matcher else event, hook.origin, runs=hook.runs)
            script = _script(hook)
            is_general = level not in (Level.FLAG, Level.SAVED)  # The user did not write it with this project in mind.
            hook = replace(hook, is_kept_out=is_general and not book.is_trusted and not hook.url)
            if obstacle := _obstacle(book, hook, level):
                items.append(replace(item, standing=LoadStatus.HIDDEN, remark=obstacle))
            elif (missing := script and _missing(script, hook, book)) and not hook.blocks_on_failure:
                items.append(replace(item, standing=LoadStatus.SKIPPED, remark=f"the script {missing} does not exist"))
            elif not is_trusted or (hook.is_kept_out and script and not script.startswith("/")):
                items.append(replace(item, standing=LoadStatus.UNTRUSTED))
            else:
                items.append(item)
                allowed = _listed(book, "httpHookAllowedEnvVars") if hook.variables else None
                yield replace(hook, variables=tuple(one for one in hook.variables if allowed is None or one in allowed))


def _handlers(entry: Entry, items: list[Item]) -> list[tuple[str, Entry, Entry]]:
    found: list[tuple[str, Entry, Entry]] = []
    with trying(items, "hook", "hooks"):
        for event, groups in entry.members().items():
            with trying(items, "hook", event):
                if event in _OTHER_EVENTS and groups.value:
                    raise groups.fault(f"the event {event} is not supported", LoadStatus.UNSUPPORTED)
                if event not in (*EVENTS, *_OTHER_EVENTS) and not is_comment(event):
                    raise groups.fault(unknown_key(event, EVENTS).replace("known key", "known hook event"))
                for group in groups.elements() if event in EVENTS else ():
                    with trying(items, "hook", event):
                        if group["hooks"].value is None:
                            raise group.fault("an entry needs `hooks`, a list of handlers")
                        found += [(event, group, handler) for handler in group["hooks"].elements()]
                        items += group.stray_keys(("matcher", "hooks"))
    return found


def _hook(event: str, group: Entry, handler: Entry, folder: Path) -> Hook:
    kind = handler["type"].text() or "command"
    if kind in ("prompt", "agent", "mcp_tool"):
        raise handler["type"].fault(f"hooks of the type `{kind}` are not supported", LoadStatus.UNSUPPORTED)
    if kind not in ("command", "http"):
        raise handler["type"].must_be("`command` or `http`")
    if handler["shell"].text() not in ("", "bash"):
        raise handler["shell"].fault("the only `shell` is bash", LoadStatus.UNSUPPORTED)
    if kind == "command" and not handler["command"].text().strip():
        raise handler.fault("a hook needs a `command`")
    if kind == "http" and not is_web_address(handler["url"].text()):
        raise handler["url"].must_be("an address that begins with http:// or https://")
    if (matcher := group["matcher"].text().strip()) != "*":
        try:
            _pattern(matcher)
        except (re.error, RecursionError, OverflowError) as error:
            raise group["matcher"].must_be(f"names or a regular expression ({error})") from None
    if handler["if"].text() and event not in TOOL_EVENTS:
        raise handler["if"].fault(f"{event} has no tool call for `if` to match")
    return Hook(
        event,
        folder,
        handler["command"].text() if kind == "command" else "",
        None if handler["args"].value is None else handler["args"].texts(),
        handler["url"].text() if kind == "http" else "",
        handler["headers"].pairs(),
        handler["allowedEnvVars"].texts(),
        matcher,
        handler["if"].text(),
        handler["timeout"].amount("seconds"),
        handler["async"].flag() or handler["asyncRewake"].flag(),
        handler["once"].flag(),
        handler["onFailure"].text() == "block",
        handler["statusMessage"].text(),
        handler.origin,
    )


def _pattern(matcher: str) -> re.Pattern[str]:
    """JavaScript names a group without the P."""
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", matcher))


def _obstacle(book: EffectiveSettings, hook: Hook, level: Level) -> str:
    """The user's hooks may be guards, so a repository cannot turn them off until it is trusted."""
    believed = [one for layer, one in book.believed if level is not Level.MANAGED or layer.level is Level.MANAGED]
    switch = next((one for one in believed if "disableAllHooks" in one.values), None)
    if switch and switch.values["disableAllHooks"] is True:
        return f"{switch.origin} sets disableAllHooks"
    for layer, settings in book.loaded if level is not Level.MANAGED else ():
        if layer.level is Level.MANAGED and settings.values.get("allowManagedHooksOnly") is True:
            return f"{settings.origin} sets allowManagedHooksOnly"
    patterns = _listed(book, "allowedHttpHookUrls") if hook.url else None
    if patterns is not None and not any(fnmatch.fnmatchcase(hook.url, one) for one in patterns):
        return "its address is not in allowedHttpHookUrls"
    return ""


def _listed(book: EffectiveSettings, key: str) -> Sequence[str] | None:
    lists = [found for _, settings in book.believed if isinstance(found := settings.values.get(key), list)]
    return [str(one) for found in lists for one in found] if lists else None


def _script(hook: Hook) -> str:
    """The file that a plain command runs, if that can be told."""
    words = [hook.command, *(hook.args or ())]
    if hook.args is None:
        if re.search(r"[;&|<>()`*?\[\n]", hook.command):
            return ""
        try:
            words = shlex.split(hook.command)
        except ValueError:
            return ""
    at = next((at for at in (2, 1) if _INTERPRETER.fullmatch(os.path.basename(" ".join(words[:at])))), 0)
    script = "".join(words[at : at + 1])
    is_file = "/" in script or (at and re.search(r"\.(py|sh|[cm]?js|ts|rb|pl|php)$", script))
    return script if is_file and not re.search(r"[$=~{]|^-", _PROJECT.sub("", script)) else ""


def _missing(script: str, hook: Hook, book: EffectiveSettings) -> str:
    """An interpreter exits with 2 when its script is missing, and 2 would block."""
    path = os.path.normpath(hook.folder / _PROJECT.sub(lambda _: str(hook.folder), script))
    is_found = os.path.exists(path) or (hook.command.startswith("node") and os.path.exists(f"{path}.js"))
    return "" if is_found else path.removeprefix(f"{book.root}/")
