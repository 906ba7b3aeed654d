"""What every agent's MCP session has: the handshake, its tools, and its end."""

import abc
from collections.abc import Callable, Mapping
from typing import Any

from pillion.rpc import INVALID_REQUEST, Method, Params, Peer, RpcError, Send
from pillion.tasks import Tasks
from pillion.workspace.view import AgentView
from pillion_bridge.mcp.toolset import Call, Initialize, Toolset

Admit = Callable[[str], AgentView]  # Admits an agent of that name to the workspace.


class McpSession(abc.ABC):
    """One agent's MCP connection. It has no view and no tools until `initialize`, when a subclass supplies both."""

    def __init__(self, send: Send, admit: Admit, own_methods: Mapping[str, Method[Any]]) -> None:
        self._admit = admit
        self._view: AgentView | None = None
        self._tools: Toolset | None = None
        self._tasks = Tasks()
        self.peer = Peer(
            send,
            {
                "initialize": Method(Initialize, self._initialize),
                "ping": Method(Params, self._ping),
                "tools/list": Method(Params, self._list_tools),
                "tools/call": Method(Call, self._call_tool),
                **own_methods,
            },
        )

    def close(self) -> None:
        self._tasks.cancel()
        self.peer.close()
        if self._view:
            self._view.leave()

    @abc.abstractmethod
    def _begin(self, params: Initialize) -> None:
        """Admit the agent, and set `_view` and `_tools`. Only the first `initialize` calls this."""

    async def _initialize(self, params: Initialize) -> object:
        if self._view is None:
            self._begin(params)
        return params.answer()

    async def _ping(self, _: Params) -> object:
        return {}

    async def _list_tools(self, _: Params) -> object:
        return {"tools": self._ready_tools().listing()}

    async def _call_tool(self, params: Call) -> object:
        return await self._ready_tools().call(params.name, params.arguments)

    def _ready_tools(self) -> Toolset:
        if self._tools is None:
            raise RpcError(INVALID_REQUEST, "send `initialize` first")
        return self._tools
