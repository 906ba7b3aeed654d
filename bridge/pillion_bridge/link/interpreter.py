"""Stands between an agent at the far end and its session here, so that each hears only paths of its own."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pillion.errors import PillionError
from pillion.workspace.view import AgentView
from pillion_bridge.connection import AgentConnection
from pillion_bridge.gemini.session import GeminiSession
from pillion_bridge.link.paths import Paths, local_path, with_places

Send = Callable[[str], Awaitable[None]]
Admit = Callable[[str], AgentView]


@dataclass(frozen=True, slots=True)
class Ends:
    paths: Paths
    admit: Admit
    pid: int  # Of `pillion link`. A process id from the far end would name some stranger here.
    compare: Callable[[AgentView, Path], Awaitable[None]]  # Raises if the file differs between the ends.


class Interpreter:
    """It has the shape of a session, and is its own peer."""

    def __init__(self, kind: type[AgentConnection | GeminiSession], send: Send, ends: Ends) -> None:
        self.peer = self
        self._send = send
        self._ends = ends
        self._paths = ends.paths
        self._view: AgentView | None = None
        self._session = kind(lambda message: send(self._outward(message)), self._admit)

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
        return reply and self._outward(reply)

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
                    texts = {key: value for key, value in arguments.items() if isinstance(value, str)}
                    arguments.update(with_places(texts, self._paths.inward))
                    if params.get("name") == "openDiff":
                        await self._compare(arguments)
                except PillionError as error:
                    result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
                    raise _Refused(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result})) from None
            case {"method": "ide_connected"}:
                message["params"] = {"pid": self._ends.pid}
            case {"result": {"roots": list(roots)} as result}:
                result["roots"] = [{"uri": self._start(root)} for root in roots]
            case _:
                return data
        return json.dumps(message)

    def _start(self, root: Any) -> str:
        try:
            return self._paths.inward(root["uri"])
        except (PillionError, LookupError, TypeError, AttributeError):
            return self._paths.here.as_uri()

    async def _compare(self, arguments: dict[str, object]) -> None:
        """Our answer is the file as it is here, with the accepted hunks. It would overwrite a different one."""
        named = {value for key in ("old_file_path", "filePath") if isinstance(value := arguments.get(key), str)}
        for path in map(local_path, named):
            if self._view:
                await self._ends.compare(self._view, path)

    def _outward(self, encoded: str) -> str:
        message = with_places(json.loads(encoded), self._paths.outward)
        match message:
            # A reviewed file's text comes as the second of two blocks, and is never touched.
            case {"result": {"content": [{"text": str(text)} as block]}}:
                try:
                    block["text"] = json.dumps(with_places(json.loads(text), self._paths.outward), ensure_ascii=False)
                except ValueError:
                    block["text"] = self._paths.in_words(text)
        return json.dumps(message)


class _Refused(Exception):
    """Its text is the reply."""
