"""Which language servers the daemon runs by itself in a trusted workspace."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from pillion.policy.settings import layers
from pillion.policy.settings.files import BrokenSettings, SettingsFiles

_PYTHON = (".py", ".pyi")
_KNOWN_CHECKERS = {
    "ruff": (("ruff", "server"), _PYTHON),
    "pyright": (("pyright-langserver", "--stdio"), _PYTHON),
    "basedpyright": (("basedpyright-langserver", "--stdio"), _PYTHON),
    "typescript": (("typescript-language-server", "--stdio"), (".ts", ".tsx", ".js", ".jsx")),
    "gopls": (("gopls",), (".go",)),
    "rust-analyzer": (("rust-analyzer",), (".rs",)),
    "clangd": (("clangd",), (".c", ".h", ".cc", ".cpp", ".hpp")),
}


@dataclass(frozen=True, slots=True)
class CheckerSpec:
    """How to start one language server, and which files it checks."""

    name: str
    command: tuple[str, ...]
    extensions: tuple[str, ...]
    origin: str
    timeout: float = 60.0  # A server that gives no answer for this many seconds counts as hung.


def search_path(root: Path, users_path: str) -> str:
    """The PATH on which checkers are looked for. The project's own tools come first."""
    return os.pathsep.join([str(root / ".venv/bin"), str(root / "node_modules/.bin"), users_path])


def checker_specs(files: SettingsFiles, root: Path, users_path: str) -> list[CheckerSpec]:
    """The known checkers that are on PATH, as the user's settings and then the project's add to or disable them."""
    specs = {}
    for name, (command, extensions) in _KNOWN_CHECKERS.items():
        if program := shutil.which(command[0], path=search_path(root, users_path)):
            specs[name] = CheckerSpec(name, command, extensions, os.path.dirname(program))
    for file in (layers.own_settings_file(), root / ".pillion/settings.json", root / ".pillion/settings.local.json"):
        settings = files.load(file)
        if not settings or settings.checkers is None:
            continue
        if not isinstance(settings.checkers, dict):
            raise BrokenSettings(settings.origin, "`checkers` must be an object")
        for name, entry in settings.checkers.items():
            if entry is False:
                specs.pop(name, None)
            else:
                specs[name] = _parse_spec(name, entry, settings.origin)
    return list(specs.values())


def _parse_spec(name: str, entry: object, origin: str) -> CheckerSpec:
    def strings(key: str) -> tuple[str, ...]:
        value = entry.get(key) if isinstance(entry, dict) else None
        if not value or not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise BrokenSettings(origin, f"the checker {name} needs `{key}`, a list of strings")
        return tuple(value)

    command = strings("command")
    extensions = tuple(f".{extension.lstrip('*.')}" for extension in strings("extensions"))
    spec = CheckerSpec(name, command, extensions, origin)
    timeout = entry.get("timeout", spec.timeout) if isinstance(entry, dict) else None
    if not isinstance(timeout, int | float) or timeout <= 0:
        raise BrokenSettings(origin, f"the `timeout` of the checker {name} must be a number of seconds")
    return replace(spec, timeout=timeout)
