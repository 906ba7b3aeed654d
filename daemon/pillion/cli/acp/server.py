"""The methods that an ACP editor calls."""

import asyncio
import contextlib
import datetime
import os
import stat
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, run_agent, schema
from acp.connection import StreamDirection, StreamEvent

from pillion import __version__
from pillion.cli.acp.prompts import INVALID_PARAMS, folder, prompt_text, server_config
from pillion.cli.acp.session import AcpSession
from pillion.client.channel import Channel
from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path_or_same
from pillion.tasks import Tasks

_FAILED = -32603  # In ACP, -32000 would mean that the user must log in.
_NOT_FOUND = -32002
_OPENING = ("session/new", "session/load", "session/resume")
_PAGE = 100

Servers = Sequence[object] | None


def acp(args: Namespace) -> None:
    refuse_under_agent("`pillion acp`")
    if any(os.isatty(end) or stat.S_ISREG(os.fstat(end).st_mode) for end in (0, 1)):
        raise PillionError("`pillion acp` is for an editor to run, on pipes. In a terminal, run `pillion`.")
    asyncio.run(_serve({"model": args.model, "mode": args.permission_mode}))


async def _serve(options: dict[str, object]) -> None:
    server = Server(options)
    try:
        await run_agent(cast(Agent, server), observers=[server.observe])  # The SDK refuses the methods that it lacks.
    finally:
        server.close()


@contextlib.contextmanager
def _refusals(code: int = _FAILED) -> Iterator[None]:
    try:
        yield
    except PillionError as error:
        raise RequestError(code, str(error)) from None


def _call(method: str, **params: object) -> Any:
    link = DaemonConnection()
    try:
        return link.call(method, **params)
    finally:
        link.hang_up()


class Server:
    _editor: Client

    def __init__(self, options: dict[str, object]) -> None:
        self._options = options
        self._seats: dict[str, AcpSession] = {}
        self._serving: dict[str, tuple[object, str]] = {}  # By request: its method and session.
        self._tasks = Tasks()

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    def close(self) -> None:
        """Turns go on, as they do when a terminal is closed."""
        self._tasks.cancel()
        for seat in self._seats.values():
            seat.close()

    def observe(self, event: StreamEvent) -> None:
        """An editor drops updates for a session that it has not heard of, so they begin once our answer has left."""
        message, id = event.message, repr(event.message.get("id"))
        is_incoming = event.direction is StreamDirection.INCOMING
        match message:
            case {"method": "$/cancel_request", "params": {"requestId": cancelled}} if is_incoming:
                method, session = self._serving.get(repr(cancelled), ("", ""))
                if method == "session/prompt":  # The SDK only stops waiting, and the turn would go on unseen.
                    self._tasks.start(self.cancel(session))
            case {"method": method, "id": _, "params": dict(params)} if is_incoming:
                self._serving[id] = (method, str(params.get("sessionId")))
            case _ if not is_incoming and "method" not in message:
                method, session = self._serving.pop(id, ("", ""))
                if method in _OPENING and "result" in message:
                    self._seats[message["result"].get("sessionId", session)].follow()

    async def initialize(self, **_: object) -> schema.InitializeResponse:
        sessions = schema.SessionCapabilities(
            list=schema.SessionListCapabilities(),
            delete=schema.SessionDeleteCapabilities(),
            resume=schema.SessionResumeCapabilities(),
            close=schema.SessionCloseCapabilities(),
            additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
        )
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="pillion", title="Pillion", version=__version__),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=sessions,
            ),
            auth_methods=[],
        )

    async def new_session(
        self, cwd: str, mcp_servers: Servers, additional_directories: list[str] | None, **_: object
    ) -> schema.NewSessionResponse:
        seat = await self._sit(self._options, mcp_servers, additional_directories, cwd=folder(cwd))
        selectors = seat.selectors
        return schema.NewSessionResponse(
            session_id=seat.id, modes=selectors.modes(), config_options=selectors.options()
        )

    async def load_session(self, **params: Any) -> schema.LoadSessionResponse:
        selectors = (await self._rejoin(params, aloud=True)).selectors
        return schema.LoadSessionResponse(modes=selectors.modes(), config_options=selectors.options())

    async def resume_session(self, **params: Any) -> schema.ResumeSessionResponse:
        selectors = (await self._rejoin(params, aloud=False)).selectors
        return schema.ResumeSessionResponse(modes=selectors.modes(), config_options=selectors.options())

    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: object) -> schema.ListSessionsResponse:
        if cursor is not None and not (cursor.isdecimal() and len(cursor) < 10):
            raise RequestError(INVALID_PARAMS, "That cursor is not one of ours.")
        real, start = cwd and str(real_path_or_same(folder(cwd))), int(cursor or 0)
        rows = [row for row in await self._stored() if row["title"] and real in (None, row["cwd"])]
        sessions = [
            schema.SessionInfo(
                session_id=row["id"],
                cwd=cwd or row["cwd"],
                title=row["title"],
                updated_at=datetime.datetime.fromtimestamp(row["updated"], datetime.UTC).isoformat(),
            )
            for row in rows[start : start + _PAGE]
        ]
        more = str(start + _PAGE) if start + _PAGE < len(rows) else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=more)

    async def close_session(self, session_id: str, **_: object) -> None:
        seat = self._seat(session_id)
        del self._seats[session_id]
        try:
            await seat.cancel()
        finally:
            seat.close()

    async def delete_session(self, session_id: str, **_: object) -> None:
        if session_id in self._seats:
            await self.close_session(session_id)
        if any(row["id"] == session_id for row in await self._stored()):
            with _refusals():
                await asyncio.to_thread(_call, "sessions/delete", id=session_id)

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: object) -> schema.PromptResponse:
        with _refusals():
            return schema.PromptResponse(stop_reason=await self._seat(session_id).prompt(prompt_text(prompt)))

    async def cancel(self, session_id: str, **_: object) -> None:
        if seat := self._seats.get(session_id):
            await seat.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: object) -> None:
        await self.set_config_option("mode", session_id, mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: object
    ) -> schema.SetSessionConfigOptionResponse:
        seat = self._seat(session_id)
        if config_id not in ("mode", "model") or not isinstance(value, str) or not value.strip():
            raise RequestError(INVALID_PARAMS, "The options are `mode` and `model`, and each takes a name.")
        if config_id == "mode" and value not in (modes := seat.selectors.offered_modes):
            raise RequestError(INVALID_PARAMS, f"The mode {value} is not on offer. These are: {', '.join(modes)}.")
        with _refusals():
            await seat.choose(**{config_id: value})
        return schema.SetSessionConfigOptionResponse(config_options=seat.selectors.options())

    def _seat(self, id: str) -> AcpSession:
        if id not in self._seats:
            raise RequestError(_NOT_FOUND, f"Session {id} is not open here. Load it first.")
        return self._seats[id]

    async def _stored(self) -> list[dict[str, Any]]:
        with _refusals():
            return list(await asyncio.to_thread(_call, "sessions/list", all=True))

    async def _rejoin(self, params: dict[str, Any], *, aloud: bool) -> AcpSession:
        session_id = params["session_id"]
        if not any(row["id"] == session_id for row in await self._stored()):
            raise RequestError(_NOT_FOUND, f"There is no session {session_id}.")
        seat = await self._sit({}, params["mcp_servers"], params["additional_directories"], resume=session_id)
        with _refusals():
            await seat.catch_up(aloud=aloud)
        return seat

    async def _sit(
        self, options: dict[str, object], servers: Servers, folders: list[str] | None, **which: str
    ) -> AcpSession:
        options = options | {"add_dirs": list(map(folder, folders or ()))}
        if servers:
            options["mcp_config"] = [server_config(servers)]
        with _refusals():
            seat = AcpSession(await asyncio.to_thread(Channel.open, options, **which), self._editor)
        if earlier := self._seats.get(seat.id):
            earlier.close()
        self._seats[seat.id] = seat
        return seat
