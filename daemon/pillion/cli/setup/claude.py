"""Claude Code: our hooks in the user's settings, for a `claude` that is started without `pillion`."""

import json
import re
from pathlib import Path
from typing import Any

from pillion import home
from pillion.cli.claude_plugin import hook_entries
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import UnusableFile, rewrite

_OURS = re.compile(r"pillion'? hook \|\| true")


def plan(remove: bool) -> Plan:
    return Plan(rewrite(Path(home.claude_folder(), "settings.json"), strip=_strip, add=None if remove else _add))


def _load(text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise UnusableFile(f"it is not strict JSON, so Claude Code ignores it ({error})") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(entries, list) for entries in hooks.values()):
        raise UnusableFile("`hooks` must be an object of lists")
    return dict(settings)


def _without_ours(settings: dict[str, Any]) -> dict[str, list[object]]:
    hooks = settings.get("hooks", {})
    theirs = {event: [one for one in entries if not _OURS.search(json.dumps(one))] for event, entries in hooks.items()}
    return {event: entries for event, entries in theirs.items() if entries or not hooks[event]}


def _with_hooks(text: str, hooks: dict[str, list[object]]) -> str:
    settings = _load(text)
    if hooks == settings.get("hooks", {}):
        return text
    settings = settings | {"hooks": hooks} if hooks else {key: one for key, one in settings.items() if key != "hooks"}
    indent = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def _strip(text: str) -> str:
    return _with_hooks(text, _without_ours(_load(text)))


def _add(text: str) -> str:
    hooks = _without_ours(_load(text))
    return _with_hooks(text, hooks | {event: [*hooks.get(event, ()), entry] for event, entry in hook_entries().items()})
