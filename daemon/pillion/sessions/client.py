"""A client of a session. A turn runs with the rights and the environment of the client that began it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.errors import PillionError
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings.scope import Scope
from pillion.sessions.options import Options

if TYPE_CHECKING:
    from pillion.sessions.environments import InheritedEnvironment


@dataclass(frozen=True, eq=False, slots=True)
class SessionClient:
    """A terminal, editor, device or schedule that is attached to a session. Clients are compared by identity."""

    options: Options
    brought: "Mapping[str, str] | InheritedEnvironment"  # A local client's own environment. Any other inherits one.
    name: str | None = None  # A remote client or a schedule has one, which is stored with its prompts.

    def __post_init__(self) -> None:
        if not isinstance(self.brought, Mapping):
            return
        for name, value in self.brought.items():
            if not name or "=" in name or "\0" in name + value:
                raise PillionError(f"no program could be given the environment variable {name!r}.")

    @property
    def environment(self) -> Mapping[str, str]:
        return self.brought if isinstance(self.brought, Mapping) else self.brought.environment

    def permissions(self, root: Path, cwd: Path, lasting: Options) -> tuple[Permissions, Scope]:
        """The permissions and scope of this client's turns. `lasting` has the options that the session has stored."""
        options = self.options
        scope = options.scope(lasting, cwd, self.environment)
        folders = tuple(cwd / folder for folder in options.add_dirs or ())
        sources = None if options.setting_sources is None else tuple(options.setting_sources)
        grants = Grants(tuple(options.allowed_tools or ()), folders, sources)
        return Permissions(root, scope, grants), scope
