"""The servers of one session, which its subagents share."""

from collections.abc import Mapping

from pillion.agent.features.mcp.server import Server
from pillion.config.item import Item
from pillion.config.servers import ServerSpec, servers
from pillion.policy.settings.effective import EffectiveSettings
from pillion.sessions.options import Options
from pillion.tasks import Signal


class Pool:
    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}  # By name.
        self.items: list[Item] = []
        self.changed: Signal[[Server]] = Signal()
        self._users = 0
        self._flags = Options()

    def join(self) -> None:
        self._users += 1

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            self.adopt([], {})

    def read(self, options: Options, book: EffectiveSettings) -> tuple[list[ServerSpec], list[Item]]:
        """Blocks. Servers that flags named stay when a client with no such flags takes a turn."""
        if options.mcp_config or options.strict_mcp_config:
            self._flags = options
        specs, self.items = servers(book, self._flags.mcp_config or (), only=self._flags.strict_mcp_config)
        return specs, self.items

    def adopt(self, specs: list[ServerSpec], environment: Mapping[str, str]) -> None:
        """Start those that are new or changed, and stop those that are gone."""
        wanted = {spec.name: spec for spec in specs if self._users}
        for name in [name for name, server in self.servers.items() if wanted.get(name) != server.spec]:
            self.servers.pop(name).stop()
        for name, spec in wanted.items():
            if name not in self.servers:
                self.servers[name] = Server(spec, environment)
                self.servers[name].changed.connect(self.changed)
            self.servers[name].next_environment = environment

    def named(self, name: str) -> Server | None:
        found = (one for one in self.servers.values() if one.spec.prefix == f"mcp__{name}")
        return self.servers.get(name) or next(found, None)
