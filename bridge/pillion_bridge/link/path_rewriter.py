"""Stands between an agent at the far end and its session here, so that each hears only paths of its own."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pillion.errors import PillionError
from pillion.rpc import Send
from pillion.workspace.view import AgentView
from pillion_bridge.claude.connection import ClaudeSession
from pillion_bridge.gemini.session import GeminiSession
from pillion_bridge.link.paths import PathMap, local_path, map_path_fields
from pillion_bridge.mcp.session import Admit

Recheck = Callable[[], Awaitable[bool]]  # Whether an answer from here would still overwrite nothing at the far end.


@dataclass(frozen=True, slots=True)
class LinkContext:
    paths: PathMap
    admit: Admit
    pid: int  # Of `pillion link`. A process id from the far end would name some stranger here.
    compare: Callable[[AgentView, Path], Awaitable[Recheck | None]]  # Raises if the file differs between the ends.


@dataclass(slots=True)
class _Call:
    said: dict[str, str] = field(default_factory=dict)  # By local name. Agents want a name back just as they sent it.
    recheck: Recheck | None = None


class _Refused(Exception):
    """Its text is the reply."""


class PathRewriter:
    """It has the shape of a session, and is its own peer."""

    def __init__(self, kind: type[ClaudeSession | GeminiSession], send: Send, ends: LinkContext) -> None:
        self.peer = self
        self._send = send
        self._ends = ends
        self._paths = ends.paths
        self._view: AgentView | None = None
        self._calls: dict[str, _Call] = {}  # By request.
        self._diffs: dict[str, _Call] = {}  # Gemini's, by local name. Their verdicts come as notifications.
        self._session = kind(self._pass_on, self._admit)

    def close(self) -> None:
        self._session.close()

    def streaming(self, client_port: int) -> None:
        assert isinstance(self._session, GeminiSession)
        self._session.streaming(client_port)

    async def receive(self, data: bytes) -> None:
        try:
            await self._session.peer.receive(await self._inward(data))
        except _Refused as refused:
            await self._send(str(refused))

    async def answer(self, data: str | bytes) -> str | None:
        try:
            reply = await self._session.peer.answer(await self._inward(data))
        except _Refused as refused:
            return str(refused)
        return reply and await self._outward(reply)

    async def _pass_on(self, message: str) -> None:
        await self._send(await self._outward(message))

    def _admit(self, name: str) -> AgentView:
        self._view = self._ends.admit(name)
        self._view.identify(self._ends.pid)
        return self._view

    async def _inward(self, data: str | bytes) -> str | bytes:
        try:
            message = json.loads(data)
        except (ValueError, RecursionError):
            return data  # The peer has the words for that.
        match message:
            case {"method": "tools/call", "params": {"arguments": dict(arguments)} as params}:
                try:
                    self._calls[repr(message.get("id"))] = await self._take_call(params.get("name"), arguments)
                except PillionError as error:
                    reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": self._refusal(params, error)}
                    raise _Refused(json.dumps(reply)) from None
            case {"method": "notifications/cancelled", "params": {"requestId": cancelled}}:
                self._calls.pop(repr(cancelled), None)
            case {"method": "ide_connected"}:
                message["params"] = {"pid": self._ends.pid}
            case {"result": {"roots": list(roots)} as result}:
                result["roots"] = [{"uri": self._start(root)} for root in roots]
            case _:
                return data
        return json.dumps(message)

    async def _take_call(self, tool: object, arguments: dict[str, object]) -> _Call:
        call = _Call()

        def inward(named: str) -> str:
            call.said[mapped := self._paths.inward(named)] = named
            return mapped

        arguments.update(map_path_fields({key: one for key, one in arguments.items() if isinstance(one, str)}, inward))
        is_gemini = isinstance(self._session, GeminiSession)
        if isinstance(named := arguments.get("filePath" if is_gemini else "old_file_path"), str) and self._view:
            if tool == "openDiff":
                call.recheck = await self._ends.compare(self._view, local_path(named))
            if tool == "closeDiff":
                self._diffs.pop(named, None)
            elif tool == "openDiff" and is_gemini:
                self._diffs[named] = call
        return call

    def _refusal(self, params: dict[str, object], error: PillionError) -> dict[str, object]:
        if not isinstance(self._session, GeminiSession):
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        # After an error, Gemini CLI fails the edit even if the user says yes in its terminal. So it hears of none.
        nothing = [{"type": "text", "text": json.dumps({"content": None})}]
        return {"content": nothing if params.get("name") == "closeDiff" else [], "isError": False}

    def _start(self, root: Any) -> str:
        try:
            return self._paths.inward(root["uri"])
        except (PillionError, LookupError, TypeError, AttributeError):
            return self._paths.here.as_uri()

    async def _outward(self, encoded: str) -> str:
        """An accepted diff is the whole file as it is here, so it leaves only if the far end's is no newer."""
        message, call = json.loads(encoded), _Call()
        if "method" not in message:
            call = self._calls.pop(repr(message.get("id")), call)
        match message:
            case {"method": "ide/diffAccepted" | "ide/diffRejected" as method, "params": {"filePath": named}}:
                call = self._diffs.pop(named, call)
                if method == "ide/diffAccepted" and call.recheck and not await call.recheck():
                    message |= {"method": "ide/diffRejected", "params": {"filePath": named}}
            case {"result": {"content": [{"text": "FILE_SAVED"} as verdict, contents]}}:
                if call.recheck and not await call.recheck():
                    verdict["text"], contents["text"] = "DIFF_REJECTED", ""
            case {"result": {"isError": True}} | {"error": _}:
                self._diffs = {named: one for named, one in self._diffs.items() if one is not call}

        def outward(named: str) -> str:
            return call.said.get(named) or self._paths.outward(named)

        match message := map_path_fields(message, outward):
            # A reviewed file's text comes as the second of two blocks, and is never touched.
            case {"result": {"content": [{"text": str(text)} as block]}}:
                try:
                    block["text"] = json.dumps(map_path_fields(json.loads(text), outward), ensure_ascii=False)
                except ValueError:
                    block["text"] = self._paths.in_words(text)
        return json.dumps(message)
