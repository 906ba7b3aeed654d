"""What commands can ask of the daemon, as lines of JSON-RPC on the Unix socket."""

import asyncio
import contextlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pillion import __version__
from pillion.agent.host import Host
from pillion.errors import PillionError
from pillion.policy.scope import Scope
from pillion.policy.spellings import real_path
from pillion.service.bridges import Bridges
from pillion.service.checking import Checking
from pillion.service.hooks import HookControl
from pillion.service.reports import Json, context_report, review_report, workspace_report
from pillion.service.schedules import ScheduleControl
from pillion.service.scripted import propose_all, read_patch
from pillion.service.sessions import SessionControl
from pillion.store.tables import ReviewTable
from pillion.tasks import Signal
from pillion.text.content import Text
from pillion.workspace.answers import Answer, Choice
from pillion.workspace.caller import Caller
from pillion.workspace.registry import Registry
from pillion.workspace.review import State
from pillion.workspace.reviews import no_such_review, root_of_review
from pillion.workspace.roots import find_root
from pillion.workspace.view import AgentView
from pillion.workspace.workspace import Workspace
from pillion_bridge.rpc import Method, Params, Peer


class _Folder(Params):
    folder: str | None = None


class _Launch(Params):
    pid: int
    arguments: list[str]


class _Context(Params):
    file: str | None = None


class _Latest(Params):
    count: int


class _Listing(Params):
    closed: bool = False
    here: bool = False  # Never fall back to other workspaces.


class _Review(Params):
    id: str


class _Answer(_Review):
    choice: Literal["accept", "reject", "both"]
    hunk: int | None = None
    seen: Literal["open", "accepted", "rejected"] | None = None
    reason: str = ""


class _Redo(_Review):
    hunk: int | None = None


class _Edit(_Review):
    hunk: int
    text: str


class _Propose(Params):
    author: str
    file: str | None = None  # Without it, `text` is a unified diff.
    text: str | None = None  # Without it, `file` is to be deleted.


class Control:
    """One command's connection. What the command waits for is withdrawn when it hangs up."""

    def __init__(
        self,
        registry: Registry,
        bridges: Bridges,
        checking: Checking,
        reviews: ReviewTable,
        agent: Host,
        caller: Caller,
    ) -> None:
        self._registry = registry
        self._bridges = bridges
        self._reviews = reviews
        self._checking = checking
        self._caller = caller
        self._cwd = caller.cwd
        self._sessions = SessionControl(agent, caller, self._root)
        self._hooks = HookControl(self._workspace, caller)
        self._schedules = ScheduleControl(agent, caller, self._root)
        self._last_seen: object = None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def send(message: str) -> None:
            with contextlib.suppress(ConnectionError):
                writer.write(message.encode() + b"\n")
                await writer.drain()

        peer = Peer(
            send,
            {
                "status": Method(Params, self._status),
                "up": Method(_Folder, self._up),
                "down": Method(_Folder, self._down),
                "reconsider": Method(_Folder, self._reconsider),
                "launch": Method(_Launch, self._launch),
                "context": Method(_Context, self._context),
                "sent": Method(_Latest, self._sent),
                "propose": Method(_Propose, self._propose),
                "reviews/list": Method(_Listing, self._list),
                "reviews/next": Method(Params, self._next),
                "reviews/show": Method(_Review, self._show),
                "reviews/edit": Method(_Edit, self._edit),
                "reviews/answer": Method(_Answer, self._answer),
                "reviews/redo": Method(_Redo, self._redo),
                **self._sessions.methods,
                **self._hooks.methods,
                **self._schedules.methods,
            },
        )
        try:
            while line := await reader.readline():
                await peer.receive(line)
        finally:
            peer.close()
            self._sessions.close()
            self._hooks.close()

    def _root(self, folder: str | None = None) -> Path:
        return find_root(self._cwd / folder) if folder else find_root(self._cwd, self._registry.roots)

    def _workspace(self, root: Path | None = None) -> Workspace:
        root = root or self._root()
        return self._registry.get(root) or self._registry.open_for(root, self._caller)

    def _report(self, workspace: Workspace) -> Json:
        return workspace_report(workspace, self._bridges[workspace], self._checking[workspace])

    async def _status(self, _: Params) -> Json:
        workspaces = [self._report(workspace) for workspace in self._registry]
        return {"pid": os.getpid(), "version": __version__, "workspaces": workspaces}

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

    async def _launch(self, params: _Launch) -> Json:
        workspace = self._registry.open(self._root())
        workspace.add_search_path(self._caller.search_path)
        self._bridges.publish(workspace, self._caller.claude_folder)
        environment = {"CLAUDE_CONFIG_DIR": str(self._caller.claude_folder)}
        workspace.gate.expect(params.pid, Scope.of(self._cwd, environment, params.arguments))
        return self._report(workspace)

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

    def _in_sight(self) -> list[Workspace]:
        """The workspace that the command runs in. From anywhere else, all that are open."""
        root = self._root()
        if self._registry.get(root) or self._reviews.latest(root, 1):
            return [self._workspace(root)]
        return list(self._registry)

    async def _list(self, params: _Listing) -> list[Json]:
        return [
            review_report(workspace, review)
            for workspace in ([self._workspace()] if params.here else self._in_sight())
            for review in (workspace.reviews.history(50) if params.closed else workspace.reviews)
        ]

    async def _next(self, _: Params) -> list[Json]:
        """The open reviews with their text, as soon as they differ from what this connection saw last."""
        while True:
            workspaces, stirred = self._in_sight(), asyncio.Event()
            now = [review_report(place, review, with_text=True) for place in workspaces for review in place.reviews]
            if now != self._last_seen:
                self._last_seen = now
                return now

            def stir(_: object, event: asyncio.Event = stirred) -> None:
                event.set()

            with contextlib.ExitStack() as stack:
                signals: list[Signal[...]] = [self._registry.opened, *(one.reviews.changed for one in workspaces)]
                for signal in signals:
                    signal.connect(stir)
                    stack.callback(signal.disconnect, stir)
                await stirred.wait()

    def _holder(self, id: str) -> Workspace:
        if not (root := root_of_review(self._reviews, id)):
            raise no_such_review(id)
        return self._workspace(root)

    async def _show(self, params: _Review) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, workspace.reviews.find(params.id), with_text=True)

    async def _redo(self, params: _Redo) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, await workspace.answers.redo(params.id, params.hunk))

    async def _edit(self, params: _Edit) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, workspace.answers.edit(params.id, params.hunk, params.text), with_text=True)

    async def _answer(self, params: _Answer) -> Json:
        workspace = self._holder(params.id)
        seen = State(params.seen) if params.seen else None
        answer = Answer(params.id, Choice(params.choice), params.hunk, seen, params.reason)
        was = None if params.hunk is None else workspace.reviews.find(params.id).hunk(params.hunk).state
        return review_report(workspace, await workspace.answers.give(answer)) | {"was": was}
