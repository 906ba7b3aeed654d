"""One client's place in a session. A turn runs with the rights and environment of the client that began it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pillion.agent.options import Options
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.scope import Scope


@dataclass(frozen=True, eq=False, slots=True)
class Attachment:
    options: Options
    environment: Mapping[str, str]

    def permissions(self, root: Path, cwd: Path, lasting: Options) -> tuple[Permissions, Scope]:
        options, scope = self.options, self.options.scope(lasting, cwd, self.environment)
        folders = tuple(cwd / folder for folder in options.add_dirs or ())
        sources = None if options.setting_sources is None else tuple(options.setting_sources)
        return Permissions(root, scope, Grants(tuple(options.allowed_tools or ()), folders, sources)), scope
