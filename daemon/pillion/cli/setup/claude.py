"""Claude Code: Pillion's hooks in the user's settings, for a `claude` that is started without `pillion`."""

import json
import re
from pathlib import Path
from typing import Any

from pillion import home
from pillion.cli.claude_plugin import hook_entries
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import UnusableFile, rewrite

_OUR_COMMAND = re.compile(r"pillion'? hook \|\| true")


def plan(remove: bool) -> Plan:
    settings_file = Path(home.claude_folder(), "settings.json")
    return Plan(rewrite(settings_file, strip=_strip, add=None if remove else _add))


def _load(text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise UnusableFile(f"it is not strict JSON, so Claude Code ignores it ({error})") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(entries, list) for entries in hooks.values()):
        raise UnusableFile("`hooks` must be an object of lists")
    return dict(settings)


def _user_hooks(text: str) -> dict[str, list[object]]:
    """The hooks in a settings file, by event, without Pillion's."""
    hooks = {}
    for event, entries in _load(text).get("hooks", {}).items():
        kept = [entry for entry in entries if not _OUR_COMMAND.search(json.dumps(entry))]
        if kept or not entries:  # A list that was already empty is the user's, so it stays.
            hooks[event] = kept
    return hooks


def _with_hooks(text: str, hooks: dict[str, list[object]]) -> str:
    """Replace the hooks in a settings file, and keep its indentation."""
    settings = _load(text)
    if hooks == settings.get("hooks", {}):
        return text
    if hooks:
        settings["hooks"] = hooks
    else:
        del settings["hooks"]
    indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def _strip(text: str) -> str:
    return _with_hooks(text, _user_hooks(text))


def _add(text: str) -> str:
    hooks = _user_hooks(text)
    for event, entry in hook_entries().items():
        hooks.setdefault(event, []).append(entry)
    return _with_hooks(text, hooks)
