"""The methods for commands that are about to become an outside agent, and for `pillion mcp`, which serves one."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pillion.policy.settings.scope import Scope
from pillion.protocol.reports import LaunchReport, WorkspaceReport
from pillion.rpc import Method, Params
from pillion.service.bridges import Bridges
from pillion.service.handlers.reports import Json
from pillion.workspace.caller import Caller
from pillion.workspace.registry import Registry
from pillion.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pillion_bridge.stdio.tools import ModelTools


class _Launch(Params):
    pid: int
    arguments: list[str]
    temporary: str | None = None  # Gemini CLI's temporary folder, if that is the agent.


class _Join(Params):
    name: str = "agent"
    pid: int | None = None


class _Key(Params):
    key: int


class _Call(_Key):
    name: str
    arguments: Any = None


class LaunchHandlers:
    """Prepares a workspace for an agent that is about to start, and runs the tools that `pillion mcp` offers."""

    def __init__(
        self,
        registry: Registry,
        bridges: Bridges,
        caller: Caller,
        root: Callable[[], Path],
        report: Callable[[Workspace], WorkspaceReport],
    ) -> None:
        self._registry = registry
        self._bridges = bridges
        self._caller = caller
        self._root = root
        self._report = report
        self._client = _Join()
        self._calls: dict[int, asyncio.Task[Any]] = {}
        self._workspace: Workspace | None = None  # The one that `_model_tools` belong to.
        self._model_tools: ModelTools | None = None
        self.methods: dict[str, Method[Any]] = {
            "launch": Method(_Launch, self._launch),
            "tools/join": Method(_Join, self._join),
            "tools/list": Method(Params, self._list_tools),
            "tools/call": Method(_Call, self._call_tool),
            "tools/cancel": Method(_Key, self._cancel),
        }

    def close(self) -> None:
        """Take the MCP client's agent out of its workspace."""
        if self._model_tools:
            self._model_tools.close()
        self._model_tools = None
        self._workspace = None

    def _open(self) -> Workspace:
        workspace = self._registry.open(self._root())
        workspace.add_search_path(self._caller.search_path)
        return workspace

    async def _launch(self, params: _Launch) -> LaunchReport:
        workspace = self._open()
        companion = self._bridges[workspace].gemini
        if params.temporary:
            self._bridges.publish_for_gemini(workspace, Path(params.temporary))
        else:
            self._bridges.publish(workspace, self._caller.claude_folder)
        environment = {"CLAUDE_CONFIG_DIR": str(self._caller.claude_folder)}
        workspace.gate.expect(params.pid, Scope.of(self._caller.cwd, environment, params.arguments))
        return {**self._report(workspace), "gemini_port": companion.port}

    async def _join(self, params: _Join) -> None:
        self._client = params

    def _tools(self) -> "ModelTools":
        """The client's tools. A workspace that was closed is opened again, since an MCP client does not reconnect."""
        from pillion_bridge.stdio.tools import ModelTools

        if self._workspace and self._workspace not in self._registry:
            self.close()
        if self._model_tools is None:
            workspace = self._open()
            view = workspace.admit(self._client.name)
            view.scopes.insert(0, Scope(self._caller.cwd, self._caller.claude_folder))
            view.pid = self._client.pid
            workspace.watched_paths_changed()
            self._model_tools = ModelTools(view)
            self._workspace = workspace
        return self._model_tools

    async def _list_tools(self, _: Params) -> Json:
        return {"tools": self._tools().listing()}

    async def _call_tool(self, params: _Call) -> Json:
        task = asyncio.current_task()
        assert task
        self._calls[params.key] = task
        try:
            return await self._tools().call(params.name, params.arguments)
        finally:
            self._calls.pop(params.key, None)

    async def _cancel(self, params: _Key) -> None:
        """Cancel a call that the client has given up on, so that feedback in its result does not count as delivered."""
        if task := self._calls.get(params.key):
            task.cancel()
