"""One Gemini CLI's MCP session."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from pillion.policy.scope import Scope
from pillion.tasks import Tasks
from pillion.workspace.view import AgentView
from pillion_bridge.gemini.context import Context
from pillion_bridge.gemini.diffs import Diffs
from pillion_bridge.rpc import INVALID_REQUEST, Method, Params, Peer, RpcError
from pillion_bridge.toolset import Call, Initialize

NAME = "gemini-cli"
_UNNAMED = "streamable-http-client"  # What Gemini CLI calls itself.
_DEBOUNCE = 0.05


class GeminiSession:
    """`find_process` gives the id and folder of the process that dialled from a port."""

    def __init__(
        self,
        send: Callable[[str], Awaitable[None]],
        admit: Callable[[str], AgentView],
        find_process: Callable[[int], Awaitable[tuple[int, Path] | None]] | None = None,
    ) -> None:
        self._admit = admit
        self._find_process = find_process
        self._view: AgentView | None = None
        self._diffs: Diffs | None = None
        self._has_listed = asyncio.Event()
        self._tasks = Tasks()
        self.peer = Peer(
            send,
            {
                "initialize": Method(Initialize, self._initialize),
                "ping": Method(Params, self._ping),
                "tools/list": Method(Params, self._list_tools),
                "tools/call": Method(Call, self._call_tool),
            },
        )

    def streaming(self, client_port: int) -> None:
        if self._view:
            self._tasks.start(self._push(self._view, client_port))

    def close(self) -> None:
        self._tasks.cancel()
        self.peer.close()
        if self._view:
            self._view.leave()

    async def _initialize(self, params: Initialize) -> object:
        if self._view is None:
            self._view = self._admit(params.clientInfo.name.replace(_UNNAMED, NAME))
            self._diffs = Diffs(self._view, self.peer.notify, self._tasks)
        return params.answer()

    async def _ping(self, _: Params) -> object:
        return {}

    async def _list_tools(self, _: Params) -> object:
        tools = self._ready_diffs().listing()
        self._has_listed.set()
        return {"tools": tools}

    async def _call_tool(self, params: Call) -> object:
        return await self._ready_diffs().call(params.name, params.arguments)

    def _ready_diffs(self) -> Diffs:
        if self._diffs is None:
            raise RpcError(INVALID_REQUEST, "send `initialize` first")
        return self._diffs

    async def _push(self, view: AgentView, client_port: int) -> None:
        """Only the latest context is ever sent, so an agent that reads slowly builds up no queue."""
        context = Context(view)
        if self._find_process and (found := await self._find_process(client_port)):
            view.pid = found[0]
            view.add_scopes([Scope(start=found[1])])
        await self._has_listed.wait()  # Gemini CLI drops notifications until it has asked for the tools.
        while True:
            context.stirred.clear()
            if (files := context.news()) is not None:
                await self.peer.notify("ide/contextUpdate", {"workspaceState": {"openFiles": files}})
            await asyncio.sleep(_DEBOUNCE)
            await context.stirred.wait()
