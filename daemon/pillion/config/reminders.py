"""Reads the reminder rules in `.pillion/reminders`."""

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
    """Text that is given to the model after it uses certain tools, or uses a tool on certain files."""

    file: Path
    text: str
    tools: tuple[str, ...]  # Empty for any.
    paths: Patterns

    @property
    def occasion(self) -> str:
        """A phrase that says when the rule applies, such as "after Edit on *.sql"."""
        tools = ", ".join(self.tools) or "any tool"
        return f"after {tools} on {self.paths}" if self.paths else f"after {tools}"

    def matches(self, tool: str, paths: Sequence[Path]) -> bool:
        if self.tools and not any(fnmatch.fnmatchcase(tool.lower(), pattern.lower()) for pattern in self.tools):
            return False
        return not self.paths or any(self.paths.match(path) for path in paths)


def reminder_rules(book: EffectiveSettings) -> tuple[list[ReminderRule], list[Item]]:
    """Return the user's and the project's rules, and what became of each file."""
    loader = Loader(book)
    rules = []
    for source in (*loader.users(), *loader.projects()):
        if source.folder.name == ".claude" or source.folder == book.scope.claude_folder:
            continue  # Reminders are Pillion's own feature, so Claude Code's folders have none.
        for file in loader.pages(source, "reminders"):
            with loader.trying("reminder", file.stem, file):
                page = loader.page(file, source, "reminder")
                if not page.fields and file.stem.upper() == "README":
                    continue
                loader.check_keys(page, file, _TOOL_KEYS + _PATH_KEYS)
                rule = _parse_rule(page, file, source.folder.parent if source.bound else book.root)
                rules.append(rule)
                loader.items.append(Item("reminder", file.stem, str(file), remark=_typo_warning(rule)))
    return rules, loader.items


def _parse_rule(page: Page, file: Path, anchor: Path) -> ReminderRule:
    tools: list[str] = []
    for key in _TOOL_KEYS:
        tools += re.findall(r"[^\s,|]+", " ".join(page.strings(key)))
        if not all(re.fullmatch(r"[\w*-]+", tool) for tool in tools):
            raise page.fault(key, "names of tools, such as `Edit, Write`")
    paths = Patterns.of(anchor, [glob for key in _PATH_KEYS for glob in page.strings(key)], floating=True)
    if not tools and not paths:
        raise BadPage(1, "a reminder needs `tool` or `path` in its frontmatter")
    text = page.body.strip()
    if not text or len(text) > _MAX_LENGTH:
        raise BadPage(page.first_line, f"a reminder needs some text, of at most {_MAX_LENGTH:,} characters")
    return ReminderRule(file, text, tuple(tools), paths)


def _typo_warning(rule: ReminderRule) -> str:
    """Return a remark if a tool's name looks like a typo.

    Which tools exist depends on the session, so only a slip in a common name can be caught here.
    """
    for written in rule.tools:
        tool = written.capitalize()
        if "*" in tool or tool in _COMMON_TOOLS:
            continue
        if meant := difflib.get_close_matches(tool[:100], _COMMON_TOOLS, n=1, cutoff=0.7):
            return f"there may be no tool called {tool} (did you mean {meant[0]}?)"
    return ""
