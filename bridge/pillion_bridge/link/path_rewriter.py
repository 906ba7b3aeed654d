"""Stands between an agent at the far end and its session here, so that each sees only paths of its own machine.

Inward means from the agent to the session, and outward means from the session to the agent.
"""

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
    """What all the sessions on one link share."""

    paths: PathMap
    admit: Admit
    pid: int  # Of `pillion link`. A process id from the far end would name an unrelated process here.
    compare: Callable[[AgentView, Path], Awaitable[Recheck | None]]  # Raises if the file differs between the ends.


@dataclass(slots=True)
class _Call:
    """What is kept of a tool call until its answer goes out."""

    # The agent's own spelling of each path, by local name. Agents want a path back just as they sent it.
    spellings: dict[str, str] = field(default_factory=dict)
    recheck: Recheck | None = None


class _Refused(Exception):
    """A call that must not reach the session. The exception's text is the encoded reply."""


class PathRewriter:
    """Wraps a session and rewrites the messages in both directions.

    A transport uses it in place of the session. It is also its own `peer`, through `receive` and `answer`.
    """

    def __init__(self, session_class: type[ClaudeSession | GeminiSession], send: Send, link: LinkContext) -> None:
        self.peer = self
        self._send = send
        self._link = link
        self._paths = link.paths
        self._view: AgentView | None = None
        self._calls: dict[str, _Call] = {}  # By the `repr` of the request's id.
        self._diffs: dict[str, _Call] = {}  # Gemini's, by local name. Their answers go out as notifications.
        self._session = session_class(self._send_outward, self._admit)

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
        return await self._outward(reply) if reply else reply

    async def _send_outward(self, message: str) -> None:
        await self._send(await self._outward(message))

    def _admit(self, name: str) -> AgentView:
        self._view = self._link.admit(name)
        self._view.identify(self._link.pid)
        return self._view

    async def _inward(self, data: str | bytes) -> str | bytes:
        try:
            message = json.loads(data)
        except (ValueError, RecursionError):
            return data  # The session's peer reports the error.
        match message:
            case {"method": "tools/call", "params": {"arguments": dict(arguments)} as params}:
                try:
                    self._calls[repr(message.get("id"))] = await self._map_call(params.get("name"), arguments)
                except PillionError as error:
                    reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": self._refusal(params, error)}
                    raise _Refused(json.dumps(reply)) from None
            case {"method": "notifications/cancelled", "params": {"requestId": cancelled}}:
                self._calls.pop(repr(cancelled), None)
            case {"method": "ide_connected"}:
                message["params"] = {"pid": self._link.pid}
            case {"result": {"roots": list(roots)} as result}:
                result["roots"] = [{"uri": self._map_root(root)} for root in roots]
            case _:
                return data
        return json.dumps(message)

    async def _map_call(self, tool: object, arguments: dict[str, object]) -> _Call:
        """Rewrite a call's paths in place. For a diff, also check that the file is the same at both ends."""
        call = _Call()

        def inward(far_name: str) -> str:
            local_name = self._paths.inward(far_name)
            call.spellings[local_name] = far_name
            return local_name

        strings = {key: value for key, value in arguments.items() if isinstance(value, str)}
        arguments.update(map_path_fields(strings, inward))
        is_gemini = isinstance(self._session, GeminiSession)
        file = arguments.get("filePath" if is_gemini else "old_file_path")
        if not isinstance(file, str) or not self._view:
            return call
        if tool == "openDiff":
            call.recheck = await self._link.compare(self._view, local_path(file))
            if is_gemini:
                self._diffs[file] = call
        elif tool == "closeDiff":
            self._diffs.pop(file, None)
        return call

    def _refusal(self, params: dict[str, object], error: PillionError) -> dict[str, object]:
        """The tool result for a call that was refused here."""
        if not isinstance(self._session, GeminiSession):
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        # After an error, Gemini CLI fails the edit even if the user says yes in its terminal. So it is sent none.
        if params.get("name") == "closeDiff":
            return {"content": [{"type": "text", "text": json.dumps({"content": None})}], "isError": False}
        return {"content": [], "isError": False}

    def _map_root(self, root: Any) -> str:
        """The local URI of one of the agent's folders. One that cannot be mapped counts as the workspace's root."""
        try:
            return self._paths.inward(root["uri"])
        except (PillionError, LookupError, TypeError, AttributeError):
            return self._paths.here.as_uri()

    async def _outward(self, encoded: str) -> str:
        """Rewrite a message for the agent.

        An accepted diff carries the whole file as it is here. If the far end's copy has changed meanwhile, the
        acceptance becomes a rejection, so that the agent does not overwrite that change.
        """
        message = json.loads(encoded)
        call = _Call()
        if "method" not in message:
            call = self._calls.pop(repr(message.get("id")), call)
        match message:
            case {"method": "ide/diffAccepted" | "ide/diffRejected" as method, "params": {"filePath": file}}:
                call = self._diffs.pop(file, call)
                if method == "ide/diffAccepted" and call.recheck and not await call.recheck():
                    message |= {"method": "ide/diffRejected", "params": {"filePath": file}}
            case {"result": {"content": [{"text": "FILE_SAVED"} as verdict, contents]}}:
                if call.recheck and not await call.recheck():
                    verdict["text"] = "DIFF_REJECTED"
                    contents["text"] = ""
            case {"result": {"isError": True}} | {"error": _}:
                self._diffs = {file: diff for file, diff in self._diffs.items() if diff is not call}

        def outward(local_name: str) -> str:
            return call.spellings.get(local_name) or self._paths.outward(local_name)

        message = map_path_fields(message, outward)
        match message:
            # A result of one block is JSON or prose. A reviewed file's text is the second of two, and is never touched.
            case {"result": {"content": [{"text": str(text)} as block]}}:
                try:
                    block["text"] = json.dumps(map_path_fields(json.loads(text), outward), ensure_ascii=False)
                except ValueError:
                    block["text"] = self._paths.outward_in_prose(text)
        return json.dumps(message)
