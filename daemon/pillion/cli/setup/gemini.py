"""Gemini CLI: our hooks as an extension, and the one setting without which it connects to no editor."""

import json
import os
import re
from pathlib import Path
from typing import Any

from pillion import __version__
from pillion.cli.claude_plugin import hook_command
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import Rewrite, UnusableFile, rewrite
from pillion.text import jsonc

_WRITING_TOOLS = "^(replace|write_file|run_shell_command)$"
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")\s*:\s*|"(?:[^"\\]|\\.)*+"|[{}\[\]]')
_OUR_LINE = re.compile(r'\n  "ide": \{"enabled": true\},?(?=\s)')


def folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")


def hooks_file() -> Path:
    return folder() / "extensions/pillion/hooks/hooks.json"


def plan(remove: bool) -> Plan:
    handlers = [{"name": "pillion", "type": "command", "command": hook_command(), "timeout": 30_000}]
    hooks = {event: [{"matcher": _WRITING_TOOLS, "hooks": handlers}] for event in ("BeforeTool", "AfterTool")}
    hooks |= {event: [{"hooks": handlers}] for event in ("SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd")}
    about = {"name": "pillion", "version": __version__, "description": "Puts unasked edits up for review in Pillion."}
    steps = [
        *_own_file(hooks_file(), None if remove else {"hooks": hooks}),
        *_own_file(hooks_file().parents[1] / "gemini-extension.json", None if remove else about),
        *ide_setting_steps(remove=remove),
    ]
    return Plan(steps)


def ide_setting_steps(*, remove: bool = False) -> list[Rewrite]:
    return rewrite(folder() / "settings.json", strip=_strip, add=None if remove else _enable)


def settings(text: str) -> dict[str, Any]:
    try:
        loaded = jsonc.loads(text)
    except jsonc.JsoncError as error:
        raise UnusableFile(str(error)) from None
    if not isinstance(loaded, dict) or not isinstance(loaded.get("ide", {}), dict):
        raise UnusableFile("it and its `ide` must be objects")
    return loaded


def _own_file(path: Path, content: object) -> list[Rewrite]:
    text = json.dumps(content, indent=2) + "\n"
    return rewrite(path, strip=lambda _: "", add=(lambda _: text) if content else None)


def _enable(text: str) -> str:
    """With every other byte, comments too, left as it was."""
    if settings(text).get("ide", {}).get("enabled") is True:
        return text
    text += "{\n}\n" * (not jsonc.blanked(text).strip())
    plain = jsonc.blanked(text)
    top = plain.index("{")
    if (ide := _value_at(plain, top, "ide")) is None:
        at, addition = top, '\n  "ide": {"enabled": true}'
    elif (enabled := _value_at(plain, ide, "enabled")) is None:
        at, addition = ide, '"enabled": true'
    else:
        return text[:enabled] + "true" + text[json.JSONDecoder().raw_decode(plain, enabled)[1] :]
    is_empty = plain[at + 1 :].lstrip().startswith("}")
    return text[: at + 1] + addition + "," * (not is_empty) + text[at + 1 :]


def _strip(text: str) -> str:
    found = _OUR_LINE.search(text)
    is_first = found and jsonc.blanked(text)[: found.start()].strip() == "{"
    return text[: found.start()] + text[found.end() :] if found and is_first else text


def _value_at(plain: str, start: int, key: str) -> int | None:
    """Where the value of `key` begins, in the object that opens at `start`."""
    depth = 0
    for token in _TOKEN.finditer(plain, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            break
        if depth == 1 and token[1] == f'"{key}"':
            return token.end()
    return None
