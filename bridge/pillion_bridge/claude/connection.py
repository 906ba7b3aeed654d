"""The MCP session of Claude Code, or of any agent that speaks its IDE protocol."""

import asyncio
import contextlib
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from pillion.policy.settings.scope import Scope
from pillion.rpc import Method, Params, RpcError, Send
from pillion.tasks import wait_for_event
from pillion.workspace.editor_context import Mention, SelectedText
from pillion.workspace.view import AgentView
from pillion_bridge.claude.tools import Tools, selection_json
from pillion_bridge.mcp.session import Admit, McpSession
from pillion_bridge.mcp.toolset import Initialize

# Claude Code drops a selection that comes straight after the handshake, and nothing says when it is ready.
_FIRST_PUSH_DELAYS = (0.2, 1.0)
_INTRODUCTION_TIMEOUT = 2.0


class _Connected(Params):
    pid: int


class _Cancelled(Params):
    requestId: int | str


class _Root(Params):
    uri: str


class _Roots(Params):
    roots: list[_Root]


class ClaudeSession(McpSession):
    def __init__(self, send: Send, admit: Admit) -> None:
        methods: dict[str, Method[Any]] = {
            "notifications/initialized": Method(Params, self._initialized),
            "notifications/cancelled": Method(_Cancelled, self._cancelled),
            "notifications/roots/list_changed": Method(Params, self._learn_roots),
            "ide_connected": Method(_Connected, self._connected),
        }
        super().__init__(send, admit, methods)
        self._awaited: dict[str, asyncio.Event] = {}
        self._stirred = asyncio.Event()
        self._mentions: deque[Mention] = deque(maxlen=64)
        self._pushed: SelectedText | None = None
        self._pushed_in_turn = 0.0
        self._is_ready = False
        self._was_addressed = False

    def _begin(self, params: Initialize) -> None:
        view = self._view = self._admit(params.clientInfo.name)
        self._tools = Tools(view)
        expected = {"roots": "roots" in params.capabilities, "pid": params.clientInfo.name == "claude-code"}
        self._awaited = {what: asyncio.Event() for what, is_expected in expected.items() if is_expected}
        view.context_changed.connect(self._stirred.set)
        view.mentioned.connect(self._mention)
        self._tasks.start(self._push(view))

    async def _initialized(self, params: Params) -> None:
        self._tasks.start(self._greet())
        await self._learn_roots(params)

    async def _greet(self) -> None:
        assert self._view
        began = self._view.active_at
        for introduction in self._awaited.values():  # Its own rules depend on who and where it is.
            await wait_for_event(introduction, _INTRODUCTION_TIMEOUT)
        for delay in _FIRST_PUSH_DELAYS:
            await asyncio.sleep(delay)
            self._is_ready = True
            if self._view.active_at == began and not self._was_addressed and self._view.selection():
                self._pushed = None
            self._stirred.set()

    async def _learn_roots(self, _: Params) -> None:
        if self._view and "roots" in self._awaited:
            with contextlib.suppress(RpcError, ValidationError, TimeoutError):
                async with asyncio.timeout(10):
                    roots = _Roots.model_validate(await self.peer.call("roots/list", {})).roots
                folders = [unquote(root.uri[7:]) for root in roots if root.uri.startswith("file:///")]
                self._view.add_scopes([Scope(start=Path(folder)) for folder in folders if "\0" not in folder])
            self._awaited["roots"].set()

    async def _connected(self, params: _Connected) -> None:
        if self._view:
            self._view.identify(params.pid)
        if "pid" in self._awaited:
            self._awaited["pid"].set()

    async def _cancelled(self, params: _Cancelled) -> None:
        self.peer.cancel(params.requestId)

    def _mention(self, mention: Mention) -> None:
        self._mentions.append(mention)
        self._was_addressed = True
        self._stirred.set()

    async def _push(self, view: AgentView) -> None:
        """Only the latest selection is ever sent, so an agent that reads slowly builds up no queue."""
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            if not self._is_ready:
                continue
            await self._push_selection(view)
            while self._mentions:
                if not view.still_offers(mention := self._mentions.popleft()):
                    continue
                if mention.annotated:  # It stands in for a bare cursor, so moving about the file keeps it.
                    self._pushed, self._pushed_in_turn = replace(mention.annotated, text=""), view.active_at
                    await self.peer.notify("selection_changed", selection_json(mention.annotated))
                lines = {"lineStart": mention.lines[0], "lineEnd": mention.lines[1]} if mention.lines else {}
                await self.peer.notify("at_mentioned", {"filePath": str(mention.path), **lines})

    async def _push_selection(self, view: AgentView) -> None:
        selected, pushed = view.selection(), self._pushed
        if selected == pushed or (selected and pushed and self._is_old_news(selected, pushed, view)):
            return
        self._pushed, self._pushed_in_turn = selected, view.active_at
        if selected:
            view.gave(selected)
        await self.peer.notify("selection_changed", selection_json(selected))

    def _is_old_news(self, selected: SelectedText, pushed: SelectedText, view: AgentView) -> bool:
        if view.active_at != self._pushed_in_turn:
            # A prompt has used the selection up. One that has merely moved since must not come back with the next.
            return selected.made_at == pushed.made_at
        return selected.path == pushed.path and not selected.text and not pushed.text
