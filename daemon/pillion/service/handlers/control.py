"""What commands can ask of the daemon, as lines of JSON-RPC on the Unix socket."""

import asyncio
import os
from dataclasses import asdict
from pathlib import Path

from pillion import __version__, limits
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.policy.settings.scope import Scope
from pillion.rpc import REFUSED, Method, Params, Peer, in_lines
from pillion.service.handlers.hooks import HookHandlers
from pillion.service.handlers.launches import LaunchHandlers
from pillion.service.handlers.proposals import propose_all, read_patch
from pillion.service.handlers.reports import Json, context_report, workspace_report
from pillion.service.handlers.reviews import ReviewHandlers
from pillion.service.handlers.schedules import ScheduleHandlers
from pillion.service.handlers.sessions import SessionHandlers
from pillion.service.remote import Remote
from pillion.service.services import Services
from pillion.text.content import Text
from pillion.workspace.caller import Caller
from pillion.workspace.roots import find_root
from pillion.workspace.view import AgentView
from pillion.workspace.workspace import Workspace

_MAX_IN_FLIGHT = 16  # Each may hold a reply that the client has not read.


class _Folder(Params):
    folder: str | None = None


class _Context(Params):
    file: str | None = None


class _Latest(Params):
    count: int


class _Propose(Params):
    author: str
    file: str | None = None  # Without it, `text` is a unified diff.
    text: str | None = None  # Without it, `file` is to be deleted.


class ControlHandlers:
    """One command's connection. What the command waits for is withdrawn when it hangs up."""

    def __init__(self, services: Services, remote: Remote, caller: Caller, remote_name: str | None = None) -> None:
        self._registry = registry = services.registry
        self._bridges = services.bridges
        self._checking = services.checking
        self._remote = remote
        self._caller = caller
        self._cwd = caller.cwd
        self._sessions = SessionHandlers(services.host, caller, lambda cwd: find_root(cwd, registry.roots), remote_name)
        here = (lambda: None) if remote_name else self._root
        self._reviews = ReviewHandlers(services.reviews, registry, self._workspace, here, remote_name)
        self._launches = LaunchHandlers(registry, services.bridges, caller, self._root, self._report)
        self._hooks = HookHandlers(self._workspace, caller)
        self._schedules = ScheduleHandlers(services.host, caller, self._root)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:

        peer = Peer(
            in_lines(writer),
            {
                "status": Method(Params, self._status),
                "up": Method(_Folder, self._up),
                "down": Method(_Folder, self._down),
                "reconsider": Method(_Folder, self._reconsider),
                "context": Method(_Context, self._context),
                "sent": Method(_Latest, self._sent),
                "propose": Method(_Propose, self._propose),
                **self._reviews.methods,
                **self._remote.methods,
                **self._sessions.methods,
                **self._hooks.methods,
                **self._launches.methods,
                **self._schedules.methods,
            },
            _MAX_IN_FLIGHT,
        )
        try:
            while line := await reader.readline():
                await peer.receive(line)
        except ValueError:  # From `readline`.
            await peer.refuse(None, REFUSED, f"a line is longer than {limits.LINE_BYTES // limits.MB} MB, the limit.")
        finally:
            peer.close()
            self._sessions.close()
            self._hooks.close()
            self._launches.close()

    def _root(self, folder: str | None = None) -> Path:
        return find_root(self._cwd / folder) if folder else find_root(self._cwd, self._registry.roots)

    def _workspace(self, root: Path | None = None) -> Workspace:
        root = root or self._root()
        return self._registry.get(root) or self._registry.open_for(root, self._caller)

    def _report(self, workspace: Workspace) -> Json:
        return workspace_report(workspace, self._bridges[workspace], self._checking[workspace])

    async def _status(self, _: Params) -> Json:
        workspaces = [self._report(workspace) for workspace in self._registry]
        return {"pid": os.getpid(), "version": __version__, "workspaces": workspaces, "remote": self._remote.report()}

    async def _up(self, params: _Folder) -> Json:
        workspace = self._registry.open_for(self._root(params.folder), self._caller)
        return self._report(workspace)

    async def _down(self, params: _Folder) -> Json:
        named = real_path(self._cwd / (params.folder or "."))  # It may have been deleted.
        workspace = self._registry.get(named) or self._registry.get(self._root(params.folder))
        if workspace is None:
            return {"root": str(named), "was_open": False}
        report = self._report(workspace)
        self._registry.close(workspace)
        return report | {"was_open": True}

    async def _reconsider(self, params: _Folder) -> None:
        if workspace := self._registry.get(self._root(params.folder)):
            workspace.add_search_path(self._caller.search_path)
            self._checking[workspace].reconsider()
            for agent in workspace.agents:
                agent.context_changed()  # The built-in agent stops the project's MCP servers.

    async def _context(self, params: _Context) -> Json:
        preview = AgentView(workspace := self._workspace(), "preview", preview=True)
        preview.scopes = [Scope(self._cwd, self._caller.claude_folder)]
        return await context_report(preview, self._cwd / params.file if params.file else None, workspace.gate.fault())

    async def _sent(self, params: _Latest) -> list[Json]:
        return [asdict(entry) for entry in self._workspace().sent.latest(params.count)]

    async def _propose(self, params: _Propose) -> list[Json]:
        if params.file is None:
            workspace = self._workspace()
            wishes = read_patch(workspace, self._cwd, params.text or "")
            return await propose_all(workspace, params.author, wishes)
        path = self._cwd / params.file
        holding = [root for root in self._registry.roots if real_path(path).is_relative_to(root)]
        at_home = real_path(path).is_relative_to(self._root()) or not holding
        workspace = self._workspace(None if at_home else max(holding, key=lambda root: len(root.parts)))
        text = None
        if params.text is not None:
            text = Text.decode(Text(params.text).encode(), f"the new text for {params.file}")
        elif not os.path.lexists(path):
            raise PillionError(f"{params.file} does not exist.")
        return await propose_all(workspace, params.author, [(path, text, False)])
