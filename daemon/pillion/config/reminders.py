"""Reminder rules, from `.pillion/reminders`."""

import difflib
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion.config.frontmatter import BadPage, Page
from pillion.config.item import Item
from pillion.config.loader import Loader
from pillion.config.patterns import Patterns
from pillion.policy.settings.effective import EffectiveSettings

_TOOL_KEYS = ("tool", "tools")
_PATH_KEYS = ("path", "paths")
_COMMON_TOOLS = ("Read", "Write", "Edit", "Bash", "Glob", "Grep", "Agent", "Skill")
_MAX_LENGTH = 10_000


@dataclass(frozen=True, slots=True)
class ReminderRule:
    file: Path
    text: str
    tools: tuple[str, ...]  # Empty for any.
    paths: Patterns

    @property
    def occasion(self) -> str:
        return f"after {', '.join(self.tools) or 'any tool'}{f' on {self.paths}' * bool(self.paths)}"

    def matches(self, tool: str, paths: Sequence[Path]) -> bool:
        is_named = not self.tools or any(fnmatch.fnmatchcase(tool.lower(), one.lower()) for one in self.tools)
        return is_named and (not self.paths or any(map(self.paths.match, paths)))


def reminder_rules(book: EffectiveSettings) -> tuple[list[ReminderRule], list[Item]]:
    shelf, found = Loader(book), []
    for source in (*shelf.users(), *shelf.projects()):
        if source.folder.name == ".claude" or source.folder == book.scope.claude_folder:
            continue
        for file in shelf.pages(source, "reminders"):
            with shelf.trying("reminder", file.stem, file):
                page = shelf.page(file, source, "reminder")
                if not page.fields and file.stem.upper() == "README":
                    continue
                shelf.check_keys(page, file, _TOOL_KEYS + _PATH_KEYS)
                found.append(_rule(page, file, source.folder.parent if source.bound else book.root))
                shelf.items.append(Item("reminder", file.stem, str(file), remark=_doubt(found[-1])))
    return found, shelf.items


def _rule(page: Page, file: Path, anchor: Path) -> ReminderRule:
    tools: list[str] = []
    for key in _TOOL_KEYS:
        tools += re.findall(r"[^\s,|]+", " ".join(page.strings(key)))
        if not all(re.fullmatch(r"[\w*-]+", tool) for tool in tools):
            raise page.fault(key, "names of tools, such as `Edit, Write`")
    paths = Patterns.of(anchor, [one for key in _PATH_KEYS for one in page.strings(key)], floating=True)
    if not tools and not paths:
        raise BadPage(1, "a reminder needs `tool` or `path` in its frontmatter")
    if not 0 < len(text := page.body.strip()) <= _MAX_LENGTH:
        raise BadPage(page.first_line, f"a reminder needs some text, of at most {_MAX_LENGTH:,} characters")
    return ReminderRule(file, text, tuple(tools), paths)


def _doubt(rule: ReminderRule) -> str:
    """Which tools there are depends on the session, so only a slip in a common name can be caught here."""
    for tool in (one.capitalize() for one in rule.tools if "*" not in one):
        if tool not in _COMMON_TOOLS and (meant := difflib.get_close_matches(tool[:100], _COMMON_TOOLS, 1, 0.7)):
            return f"there may be no tool called {tool} (did you mean {meant[0]}?)"
    return ""
