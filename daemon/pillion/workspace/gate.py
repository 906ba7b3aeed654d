"""Which rules a workspace applies, and to whom."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings import layers
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.scope import Scope
from pillion.workspace.launched import LaunchedAgents


class Gate:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files = SettingsFiles()
        self._launched = LaunchedAgents(root)
        self.claude_folders: list[Path] = []  # Those of the user's editors and commands here.
        self.open_workspaces: Mapping[Path, Sequence[Path]] = {}  # The `claude_folders` of each, by its root.

    def judge(self, scopes: Iterable[Scope] = (), tool: str = "Read") -> PathPolicy:
        return PathPolicy(
            self._files, self._root, self._with_users(scopes), tool, other_workspaces=self.open_workspaces
        )

    def expect(self, pid: int, scope: Scope) -> None:
        """`pillion claude` is about to become an agent with this scope."""
        self._launched.add(pid, scope)

    def scopes_of(self, pid: int | None) -> list[Scope]:
        """The scopes of the agent that says it is process `pid`. One that cannot be found may be any launched."""
        return self._launched.scopes_of(pid)

    def is_private(self, path: Path, scopes: Iterable[Scope]) -> bool:
        """Whether the file's text must stay out of Pillion's own store."""
        return is_secret(path) or self.judge(scopes).denial(path) is not None

    def fault(self) -> str | None:
        """Why everything is withheld, if it is."""
        denial = self.judge().denial(self._root)
        return denial.reason if denial and denial.ground is DenialKind.BROKEN else None

    def settings_files(self, scopes: Sequence[Scope], paths: Iterable[Path]) -> set[Path]:
        """Every file, existing or not, that could change a verdict on `paths`."""
        try:
            general = layers.general_layers(self._root, self._with_users(scopes))
        except PillionError:
            general = layers.general_layers(self._root, self._with_users(()))
        sources = {layer.source for layer in general if isinstance(layer.source, Path)}
        return sources | self.judge(scopes).sources(paths)

    def _with_users(self, scopes: Iterable[Scope]) -> list[Scope]:
        return list(dict.fromkeys([*scopes, *(Scope(claude_folder=folder) for folder in self.claude_folders)]))
