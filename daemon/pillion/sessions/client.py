"""One client's place in a session. A turn runs with the rights and environment of the client that began it."""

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
    options: Options
    brought: "Mapping[str, str] | InheritedEnvironment"  # A local client brings an environment. Any other borrows one.
    name: str | None = None  # Of a device, for the record of who said what.

    def __post_init__(self) -> None:
        for name, value in self.brought.items() if isinstance(self.brought, Mapping) else ():
            if not name or "=" in name or "\0" in name + value:
                raise PillionError(f"no program could be given the environment variable {name!r}.")

    @property
    def environment(self) -> Mapping[str, str]:
        return self.brought if isinstance(self.brought, Mapping) else self.brought.environment

    def permissions(self, root: Path, cwd: Path, lasting: Options) -> tuple[Permissions, Scope]:
        options, scope = self.options, self.options.scope(lasting, cwd, self.environment)
        folders = tuple(cwd / folder for folder in options.add_dirs or ())
        sources = None if options.setting_sources is None else tuple(options.setting_sources)
        return Permissions(root, scope, Grants(tuple(options.allowed_tools or ()), folders, sources)), scope
