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
    """Remembers the last local client of each session and of each workspace."""

    def __init__(self, table: SessionTable, registry: Registry) -> None:
        self._table = table
        self._registry = registry
        self._lent: dict[str | Path, Mapping[str, str]] = {}  # The latest comes last.
        self._settings = SettingsFiles()

    def lend(self, to: SessionRow | Path, environment: Mapping[str, str], *, replacing: bool = True) -> None:
        for key in (to,) if isinstance(to, Path) else (to.id, to.root):
            if replacing or key not in self._lent:
                self._lent.pop(key, None)
                self._lent[key] = environment
        while len(self._lent) > _MAX_REMEMBERED:
            del self._lent[next(iter(self._lent))]
        if isinstance(to, SessionRow) and environment.get(_CONFIG_FOLDER):
            self._table.keep_claude_folder(to.id, Scope.of(to.cwd, environment, ()).claude_folder)

    def environment(self, row: SessionRow) -> Mapping[str, str]:
        if row.id in self._lent:
            return self._lent[row.id]
        found = self._lent.get(row.root) or self._plain(row.root)
        # That folder's deny rules must hold, whoever else has worked here since.
        folder = self._table.claude_folder(row.id)
        return {**found, _CONFIG_FOLDER: str(folder)} if folder else found

    def _plain(self, root: Path) -> dict[str, str]:
        """The few variables that the daemon has, and the `env` of the user's own settings, which can name a gateway."""
        found = dict(os.environ)
        if (workspace := self._registry.get(root)) and workspace.gate.claude_folders:
            found[_CONFIG_FOLDER] = str(workspace.gate.claude_folders[-1])
        with contextlib.suppress(PillionError):  # The gate reports that, and withholds everything.
            settings = self._settings.load(own_settings_file())
            if settings and isinstance(named := settings.values.get("env"), dict):
                found |= {name: value for name, value in named.items() if isinstance(value, str)}
        return found


@dataclass(frozen=True, slots=True)
class InheritedEnvironment:
    lender: EnvironmentCache
    row: SessionRow

    @property
    def environment(self) -> Mapping[str, str]:
        return self.lender.environment(self.row)
