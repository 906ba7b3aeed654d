"""The kinds of agent that a session can have. Each is imported only when one of its sessions is loaded."""

from typing import TYPE_CHECKING

from pillion.sessions.backend import BUILT_IN_AGENT
from pillion.sessions.host import Host

if TYPE_CHECKING:
    from pillion.sessions.factory import BackendFactory


def register_backends(host: Host) -> None:
    def built_in_agent() -> "BackendFactory":
        from pillion.agent.backend import BuiltInFactory

        return BuiltInFactory(host.schedules)

    host.register(BUILT_IN_AGENT, built_in_agent)
