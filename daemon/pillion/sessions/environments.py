"""Environments for clients that bring none, such as a paired device or a schedule. None is ever stored."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import own_settings_file
from pillion.policy.settings.scope import Scope
from pillion.store.sessions import SessionRow, SessionTable
from pillion.workspace.registry import Registry

WAITS_FOR_KEY = "This turn waits for an API key."
_CONFIG_FOLDER = "CLAUDE_CONFIG_DIR"
_MAX_REMEMBERED = 200


class EnvironmentCache:
    """Remembers the environment of the last local client of each session and of each workspace."""

    def __init__(self, table: SessionTable, registry: Registry) -> None:
        self._table = table
        self._registry = registry
        self._environments: dict[str | Path, Mapping[str, str]] = {}  # By session id or root, with the latest last.
        self._settings = SettingsFiles()

    def lend(self, to: SessionRow | Path, environment: Mapping[str, str], *, replacing: bool = True) -> None:
        """Remember an environment for a workspace's root, or for a session and its workspace."""
        keys: list[str | Path] = [to] if isinstance(to, Path) else [to.id, to.root]
        for key in keys:
            if replacing or key not in self._environments:
                self._environments.pop(key, None)
                self._environments[key] = environment
        while len(self._environments) > _MAX_REMEMBERED:
            oldest = next(iter(self._environments))
            del self._environments[oldest]
        if isinstance(to, SessionRow) and environment.get(_CONFIG_FOLDER):
            self._table.keep_claude_folder(to.id, Scope.of(to.cwd, environment, ()).claude_folder)

    def environment(self, row: SessionRow) -> Mapping[str, str]:
        """The environment of the session's last local client, or else of its workspace's, or else the default."""
        if row.id in self._environments:
            return self._environments[row.id]
        found = self._environments.get(row.root) or self._default_environment(row.root)
        # The deny rules in the session's own config folder must hold, whoever else has worked here since.
        folder = self._table.claude_folder(row.id)
        return {**found, _CONFIG_FOLDER: str(folder)} if folder else found

    def _default_environment(self, root: Path) -> dict[str, str]:
        """The few variables that the daemon has, and the `env` of the user's own settings, which can name a gateway."""
        found = dict(os.environ)
        workspace = self._registry.get(root)
        if workspace and workspace.gate.claude_folders:
            found[_CONFIG_FOLDER] = str(workspace.gate.claude_folders[-1])
        with contextlib.suppress(PillionError):  # The gate reports unreadable settings, and withholds everything.
            settings = self._settings.load(own_settings_file())
            variables = settings.values.get("env") if settings else None
            if isinstance(variables, dict):
                found |= {name: value for name, value in variables.items() if isinstance(value, str)}
        return found


@dataclass(frozen=True, slots=True)
class InheritedEnvironment:
    """The environment of a client that brings none. It is looked up at each use, since a better one may have come."""

    cache: EnvironmentCache
    row: SessionRow

    @property
    def environment(self) -> Mapping[str, str]:
        return self.cache.environment(self.row)
