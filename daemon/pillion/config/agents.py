"""Types of subagent, from `.claude/agents`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pillion.config.frontmatter import BadPage, Page
from pillion.config.hooks import frontmatter_hooks
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader, Source
from pillion.policy.calls import MODE_NAMES, Mode
from pillion.policy.paths.rules import split_rule
from pillion.policy.settings.effective import EffectiveSettings

_KEYS = (
    "name", "description", "tools", "disallowedTools", "model", "permissionMode", "maxTurns", "skills", "hooks",
    "background", "isolation",
)  # fmt: skip
_UNSUPPORTED = ("mcpServers", "memory", "effort", "initialPrompt")
_RENAMED = {
    "Task": ["Agent"], "MultiEdit": ["Edit"], "LS": ["Glob"], "BashOutput": ["TaskOutput"], "KillBash": ["TaskStop"],
    "KillShell": ["TaskStop"], "TodoWrite": ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate"],
}  # fmt: skip
_WIDER_MODES = (Mode.ACCEPT_EDITS, Mode.AUTO, Mode.BYPASS)


@dataclass(frozen=True, slots=True)
class AgentType:
    name: str
    description: str
    prompt: str
    file: Path | None = None  # None for a built-in one.
    tools: tuple[str, ...] | None = None  # None for all that its parent has.
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None  # None for its parent's.
    mode: Mode | None = None
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    hooks: Mapping[str, object] = field(default_factory=dict)  # As in settings. Empty until its file is trusted.
    background: bool = False
    in_worktree: bool = False


def agent_types(book: EffectiveSettings) -> tuple[dict[str, AgentType], list[Item]]:
    """By name, and what became of each file."""
    shelf, types = Loader(book), dict[str, AgentType]()
    for source in (*shelf.managed(), *shelf.projects(), *shelf.users()):
        for file in shelf.pages(source, "agents"):
            with shelf.trying("agent", file.stem, file):
                page = shelf.page(file, source, "agent")
                if not page.fields and file.stem.upper() in ("README", "CLAUDE", "AGENTS"):
                    continue
                believed, seal = shelf.vouched(page, file, source)
                found = _agent_type(page, file, believed)
                if (first := types.setdefault(found.name, found)) is not found:
                    shelf.items.append(
                        Item("agent", found.name, str(file), LoadStatus.HIDDEN, f"{first.file} hides it")
                    )
                    continue
                shelf.items += [
                    Item("agent", found.name, str(file), seal=seal),
                    *_powers(page, found.name, file, believed),
                ]
                shelf.items += hooks_of(page, file, believed, book)
                shelf.check_keys(page, file, _KEYS, _UNSUPPORTED)
    return types, shelf.items


def _agent_type(page: Page, file: Path, source: Source) -> AgentType:
    for key in ("name", "description"):
        if not page.text(key):
            raise BadPage(1, f"an agent needs `{key}` in its frontmatter")
    if (named := page.text("permissionMode")) and named not in MODE_NAMES:
        raise page.fault("permissionMode", f"one of {', '.join(Mode)}")
    if (turns := page.text("maxTurns")) and not re.fullmatch(r"[1-9][0-9]{0,8}", turns):
        raise page.fault("maxTurns", "a whole number above 0")
    if page.text("isolation") not in ("", "none", "worktree"):
        raise page.fault("isolation", "`worktree`")
    tools = _current(split_rule(rule)[0] for rule in page.names("tools"))
    has_all = page.value("tools") in (None, "") or "*" in tools or page.text("tools").lower() in ("all", "all tools")
    mode, hooks = MODE_NAMES.get(named), page.mapping("hooks")
    return AgentType(
        " ".join(page.text("name").split()),
        page.text("description"),
        page.body.strip(),
        file,
        None if has_all else tools,
        _current(page.names("disallowedTools")),
        model_of(page),
        mode if source.is_trusted or mode not in _WIDER_MODES else None,
        int(turns) if turns else None,
        page.names("skills"),
        hooks if source.is_trusted else {},
        page.flag("background"),
        page.text("isolation") == "worktree",
    )


def _current(tools: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for tool in tools for name in _RENAMED.get(tool, [tool])))


def _powers(page: Page, name: str, file: Path, source: Source) -> list[Item]:
    standing = LoadStatus.LOADED if source.is_trusted else LoadStatus.UNTRUSTED
    if MODE_NAMES.get(mode := page.text("permissionMode")) not in _WIDER_MODES:
        return []
    return [Item("agent mode", name, f"{file}:{page.fields['permissionMode'].line}", standing, runs=mode)]


def hooks_of(page: Page, file: Path, source: Source, book: EffectiveSettings) -> list[Item]:
    if not (hooks := page.mapping("hooks")):
        return []
    return frontmatter_hooks(book, hooks, f"{file}:{page.fields['hooks'].line}", is_trusted=source.is_trusted)[1]


def model_of(page: Page) -> str | None:
    return None if page.text("model").lower() in ("", "inherit", "default") else page.text("model")
