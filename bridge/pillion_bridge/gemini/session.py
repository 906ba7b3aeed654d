"""One Gemini CLI's MCP session."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from pillion.policy.settings.scope import Scope
from pillion.rpc import Params, Send
from pillion.workspace.view import AgentView
from pillion_bridge.gemini.context import Context
from pillion_bridge.gemini.diffs import Diffs
from pillion_bridge.mcp.session import Admit, McpSession
from pillion_bridge.mcp.toolset import Initialize

NAME = "gemini-cli"
_GENERIC_NAME = "streamable-http-client"  # What Gemini CLI calls itself.
_DEBOUNCE = 0.05


class GeminiSession(McpSession):
    """One connection from Gemini CLI.

    `find_process` returns the id and working directory of the process that connected from a port.
    """

    def __init__(
        self,
        send: Send,
        admit: Admit,
        find_process: Callable[[int], Awaitable[tuple[int, Path] | None]] | None = None,
    ) -> None:
        super().__init__(send, admit, {})
        self._find_process = find_process
        self._has_listed = asyncio.Event()

    def streaming(self, client_port: int) -> None:
        if self._view:
            self._tasks.start(self._push(self._view, client_port))

    def _begin(self, params: Initialize) -> None:
        self._view = self._admit(params.clientInfo.name.replace(_GENERIC_NAME, NAME))
        self._tools = Diffs(self._view, self.peer.notify, self._tasks)

    async def _list_tools(self, params: Params) -> object:
        listing = await super()._list_tools(params)
        self._has_listed.set()
        return listing

    async def _push(self, view: AgentView, client_port: int) -> None:
        """Send context updates. Only the latest is ever sent, so an agent that reads slowly builds up no queue."""
        context = Context(view)
        if self._find_process and (found := await self._find_process(client_port)):
            pid, folder = found
            view.pid = pid
            view.add_scopes([Scope(start=folder)])
        await self._has_listed.wait()  # Gemini CLI drops notifications until it has asked for the tools.
        while True:
            context.changed.clear()
            if (files := context.next_update()) is not None:
                await self.peer.notify("ide/contextUpdate", {"workspaceState": {"openFiles": files}})
            await asyncio.sleep(_DEBOUNCE)
            await context.changed.wait()
