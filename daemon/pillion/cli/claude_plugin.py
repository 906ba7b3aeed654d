"""Pillion's hooks, packaged as a Claude Code plugin.

Claude Code reads only the last `--settings` flag, so hooks passed that way could displace the user's own settings.
A plugin adds to whatever is configured.
"""

import json
import os
import shlex
import sys
from pathlib import Path

from pillion import home
from pillion.files import write_atomically

_WRITING_TOOLS = "Bash|Edit|MultiEdit|Write|NotebookEdit"


def hook_command() -> str:
    """The shell command that a hook runs. `|| true` keeps an uninstalled Pillion from failing the agent."""
    return f"{shlex.quote(os.path.abspath(sys.argv[0]))} hook || true"


def hook_entries() -> dict[str, dict[str, object]]:
    """Pillion's entry for each hook event, in the format of Claude Code's settings."""
    handlers = [{"type": "command", "command": hook_command(), "timeout": 30}]
    entries: dict[str, dict[str, object]] = {}
    for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
        entries[event] = {"matcher": _WRITING_TOOLS, "hooks": handlers}
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"):
        entries[event] = {"hooks": handlers}
    return entries


def plugin_folder() -> Path:
    """Write the plugin into Pillion's state folder, and return the folder to give to `--plugin-dir`."""
    folder = Path(home.state_folder(), "claude-plugin")
    hooks = {"hooks": {event: [entry] for event, entry in hook_entries().items()}}
    manifest = {"name": "pillion", "description": "Puts unasked edits up for review in Pillion."}
    for name, content in ((".claude-plugin/plugin.json", manifest), ("hooks/hooks.json", hooks)):
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps(content, indent=2).encode())
    return folder
