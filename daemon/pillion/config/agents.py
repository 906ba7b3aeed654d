"""Reads the types of subagent in `.claude/agents`."""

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
_RENAMED_TOOLS = {
    "Task": ["Agent"], "MultiEdit": ["Edit"], "LS": ["Glob"], "BashOutput": ["TaskOutput"], "KillBash": ["TaskStop"],
    "KillShell": ["TaskStop"], "TodoWrite": ["TaskCreate", "TaskGet", "TaskList", "TaskUpdate"],
}  # fmt: skip
_WIDER_MODES = (Mode.ACCEPT_EDITS, Mode.AUTO, Mode.BYPASS)


@dataclass(frozen=True, slots=True)
class AgentType:
    """The definition of a kind of subagent: its prompt, its tools and how it runs."""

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
    """Return the types of subagent by name, and what became of each file. The first of a name hides the rest."""
    loader = Loader(book)
    types: dict[str, AgentType] = {}
    for source in (*loader.managed(), *loader.projects(), *loader.users()):
        for file in loader.pages(source, "agents"):
            with loader.trying("agent", file.stem, file):
                _load_file(loader, file, source, types)
    return types, loader.items


def _load_file(loader: Loader, file: Path, source: Source, types: dict[str, AgentType]) -> None:
    page = loader.page(file, source, "agent")
    if not page.fields and file.stem.upper() in ("README", "CLAUDE", "AGENTS"):
        return
    source, seal = loader.vouched(page, file, source)
    agent = _agent_type(page, file, source)
    if first := types.get(agent.name):
        loader.items.append(Item("agent", agent.name, str(file), LoadStatus.HIDDEN, f"{first.file} hides it"))
        return
    types[agent.name] = agent
    loader.items.append(Item("agent", agent.name, str(file), seal=seal))
    loader.items += _mode_items(page, agent.name, file, source)
    loader.items += hooks_of(page, file, source, loader.book)
    loader.check_keys(page, file, _KEYS, _UNSUPPORTED)


def _agent_type(page: Page, file: Path, source: Source) -> AgentType:
    for key in ("name", "description"):
        if not page.text(key):
            raise BadPage(1, f"an agent needs `{key}` in its frontmatter")
    mode_name = page.text("permissionMode")
    if mode_name and mode_name not in MODE_NAMES:
        raise page.fault("permissionMode", f"one of {', '.join(Mode)}")
    max_turns = page.text("maxTurns")
    if max_turns and not re.fullmatch(r"[1-9][0-9]{0,8}", max_turns):
        raise page.fault("maxTurns", "a whole number above 0")
    if page.text("isolation") not in ("", "none", "worktree"):
        raise page.fault("isolation", "`worktree`")
    tools = _current_tool_names(split_rule(rule)[0] for rule in page.names("tools"))
    has_all = page.value("tools") in (None, "") or "*" in tools or page.text("tools").lower() in ("all", "all tools")
    mode = MODE_NAMES.get(mode_name)
    if mode in _WIDER_MODES and not source.is_trusted:
        mode = None
    hooks = page.mapping("hooks")
    return AgentType(
        name=" ".join(page.text("name").split()),
        description=page.text("description"),
        prompt=page.body.strip(),
        file=file,
        tools=None if has_all else tools,
        disallowed_tools=_current_tool_names(page.names("disallowedTools")),
        model=model_of(page),
        mode=mode,
        max_turns=int(max_turns) if max_turns else None,
        skills=page.names("skills"),
        hooks=hooks if source.is_trusted else {},
        background=page.flag("background"),
        in_worktree=page.text("isolation") == "worktree",
    )


def _current_tool_names(tools: Iterable[str]) -> tuple[str, ...]:
    """Replace the names that tools had in older versions of Claude Code, and drop repeats."""
    return tuple(dict.fromkeys(name for tool in tools for name in _RENAMED_TOOLS.get(tool, [tool])))


def _mode_items(page: Page, name: str, file: Path, source: Source) -> list[Item]:
    """Return an item if the agent asks for a mode that needs trust."""
    mode_name = page.text("permissionMode")
    if MODE_NAMES.get(mode_name) not in _WIDER_MODES:
        return []
    status = LoadStatus.LOADED if source.is_trusted else LoadStatus.UNTRUSTED
    return [Item("agent mode", name, f"{file}:{page.fields['permissionMode'].line}", status, runs=mode_name)]


def hooks_of(page: Page, file: Path, source: Source, book: EffectiveSettings) -> list[Item]:
    """Return an item for each hook in the page's frontmatter."""
    hooks = page.mapping("hooks")
    if not hooks:
        return []
    _, items = frontmatter_hooks(book, hooks, f"{file}:{page.fields['hooks'].line}", is_trusted=source.is_trusted)
    return items


def model_of(page: Page) -> str | None:
    """Return the model that the page asks for, or None if it inherits one."""
    return None if page.text("model").lower() in ("", "inherit", "default") else page.text("model")
