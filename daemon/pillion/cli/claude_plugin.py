"""Our hooks, as a Claude Code plugin. Only its last `--settings` counts, but plugins add to whatever is there."""

import json
import os
import shlex
import sys
from pathlib import Path

from pillion import home
from pillion.files import write_atomically

_WRITING_TOOLS = "Bash|Edit|MultiEdit|Write|NotebookEdit"


def hook_command() -> str:
    """`|| true` keeps an uninstalled Pillion from failing the agent."""
    return f"{shlex.quote(os.path.abspath(sys.argv[0]))} hook || true"


def hook_entries() -> dict[str, dict[str, object]]:
    """One entry for each event."""
    handlers = [{"type": "command", "command": hook_command(), "timeout": 30}]
    around_calls = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
    entries: dict[str, dict[str, object]] = {
        event: {"matcher": _WRITING_TOOLS, "hooks": handlers} for event in around_calls
    }
    return entries | {
        event: {"hooks": handlers} for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")
    }


def plugin_folder() -> Path:
    folder = Path(home.state_folder(), "claude-plugin")
    hooks = {"hooks": {event: [entry] for event, entry in hook_entries().items()}}
    about = {"name": "pillion", "description": "Puts unasked edits up for review in Pillion."}
    for name, content in ((".claude-plugin/plugin.json", about), ("hooks/hooks.json", hooks)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, json.dumps(content, indent=2).encode())
    return folder
