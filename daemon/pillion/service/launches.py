"""Commands that are about to become an agent, or to speak for one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pillion.policy.scope import Scope
from pillion.service.bridges import Bridges
from pillion.service.reports import Json
from pillion.workspace.caller import Caller
from pillion.workspace.registry import Registry
from pillion.workspace.workspace import Workspace
from pillion_bridge.rpc import Method, Params


class _Launch(Params):
    pid: int
    arguments: list[str]


class LaunchControl:
    def __init__(
        self,
        registry: Registry,
        bridges: Bridges,
        caller: Caller,
        root: Callable[[], Path],
        report: Callable[[Workspace], Json],
    ) -> None:
        self._registry = registry
        self._bridges = bridges
        self._caller = caller
        self._root = root
        self._report = report
        self.methods: dict[str, Method[Any]] = {"launch": Method(_Launch, self._launch)}

    def close(self) -> None:
        """The command has hung up."""

    async def _launch(self, params: _Launch) -> Json:
        workspace = self._registry.open(self._root())
        workspace.add_search_path(self._caller.search_path)
        self._bridges.publish(workspace, self._caller.claude_folder)
        environment = {"CLAUDE_CONFIG_DIR": str(self._caller.claude_folder)}
        workspace.gate.expect(params.pid, Scope.of(self._caller.cwd, environment, params.arguments))
        return self._report(workspace)
