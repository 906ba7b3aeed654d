"""The servers of one session, which its subagents share."""

from collections.abc import Mapping

from pillion.agent.features.mcp.server import Server
from pillion.config.item import Item
from pillion.config.servers import ServerSpec, servers
from pillion.policy.settings.effective import EffectiveSettings
from pillion.sessions.options import Options
from pillion.tasks import Signal


class Pool:
    """The running servers of a session and its subagents. Each of those joins, and the last to leave stops them."""

    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}  # By name.
        self.items: list[Item] = []  # What the settings hold, including servers that cannot start.
        self.changed: Signal[[Server]] = Signal()
        self._users = 0
        self._flag_options = Options()

    def join(self) -> None:
        self._users += 1

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            self.adopt([], {})

    def read(self, options: Options, settings: EffectiveSettings) -> tuple[list[ServerSpec], list[Item]]:
        """Read which servers are configured. This blocks, so call it in a thread.

        Servers that were named by command-line flags stay when a client with no such flags takes a turn.
        """
        if options.mcp_config or options.strict_mcp_config:
            self._flag_options = options
        specs, self.items = servers(
            settings, self._flag_options.mcp_config or (), only=self._flag_options.strict_mcp_config
        )
        return specs, self.items

    def adopt(self, specs: list[ServerSpec], environment: Mapping[str, str]) -> None:
        """Start the servers in `specs` that are new or changed, and stop those that are not in it."""
        wanted = {spec.name: spec for spec in specs} if self._users else {}
        outdated = [name for name, server in self.servers.items() if wanted.get(name) != server.spec]
        for name in outdated:
            self.servers.pop(name).stop()
        for name, spec in wanted.items():
            if name not in self.servers:
                self.servers[name] = Server(spec, environment)
                self.servers[name].changed.connect(self.changed)
            self.servers[name].next_environment = environment

    def named(self, name: str) -> Server | None:
        """Find a server by its configured name, or by the form that the name has in its tools' names."""
        if name in self.servers:
            return self.servers[name]
        for server in self.servers.values():
            if server.spec.prefix == f"mcp__{name}":
                return server
        return None
