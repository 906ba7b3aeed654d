"""The session protocol, for one client's connection. docs/session-protocol.md describes it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from pillion.agent.attachment import Attachment
from pillion.agent.host import Host
from pillion.agent.options import Options
from pillion.errors import PillionError, describe_invalid
from pillion.policy.calls import Mode
from pillion.service.reports import Json
from pillion.store.sessions import SessionRow
from pillion.workspace.caller import Caller
from pillion_bridge.rpc import Method, Params

if TYPE_CHECKING:
    from pillion.agent.session import Session
    from pillion.agent.sessions import Sessions

_PAGE = 500


class _Open(Params):
    environment: dict[str, str] | None = None
    options: dict[str, Any] = {}  # noqa: RUF012
    resume: str | None = None
    latest: bool = False
    id: str | None = None
    fork: bool = False


class _Session(Params):
    id: str


class _Prompt(_Session):
    text: str
    key: str


class _Events(_Session):
    after: int = 0
    seen: int | None = None


class _Answer(_Session):
    question: str
    key: str
    choice: str
    text: str | None = None
    answers: dict[str, str] | None = None


class _Set(_Session):
    mode: str | None = None
    model: str | None = None


class _Rewind(_Session):
    to: int
    files: bool
    conversation: bool


class _List(Params):
    all: bool = False


class SessionControl:
    def __init__(self, host: Host, caller: Caller, root: Callable[[], Path]) -> None:
        self._host = host
        self._caller = caller
        self._root = root
        self._attached: tuple[Session, Attachment] | None = None
        self.methods: dict[str, Method[Any]] = {
            "sessions/open": Method(_Open, self._open),
            "sessions/prompt": Method(_Prompt, self._prompt),
            "sessions/events": Method(_Events, self._events),
            "sessions/answer": Method(_Answer, self._answer),
            "sessions/interrupt": Method(_Session, self._interrupt),
            "sessions/set": Method(_Set, self._set),
            "sessions/rewind": Method(_Rewind, self._rewind),
            "sessions/read": Method(_Events, self._read),
            "sessions/list": Method(_List, self._list),
            "sessions/delete": Method(_Session, self._delete),
        }

    @property
    def _sessions(self) -> "Sessions":
        return self._host.sessions

    def close(self) -> None:
        if self._attached:
            self._sessions.detach(*self._attached)
        self._attached = None

    def _row(self, params: _Open) -> SessionRow:
        root, row = self._root(), None
        if params.resume is not None:
            row = self._sessions.find(root, params.resume)
        elif params.latest and not (row := next((one for one in self._sessions.table.latest(root) if one.title), None)):
            raise PillionError(f"there is no earlier session in {root}.")
        if row and not params.fork:
            if params.id:
                raise PillionError("--session-id names a new session, so it needs --fork-session here.")
            return row
        self._sessions.prune()
        return self._sessions.create(root, self._caller.cwd, params.id, row)

    async def _open(self, params: _Open) -> Json:
        try:
            options = Options.model_validate(params.options)
        except ValidationError as error:
            raise PillionError(f"invalid options: {describe_invalid(error)}") from None
        if params.environment is None:
            session, client = self._sessions.attach_borrowing(self._row(params), options, None)
            mode = options.mode or session.log.history.mode
        else:
            client = Attachment(options, params.environment)
            session, mode = self._sessions.attach(self._row(params), self._caller, client)
        self.close()
        self._attached = (session, client)
        await session.prepare()
        return {
            "id": session.id,
            "title": session.title,
            "cwd": str(session.cwd),
            "root": str(session.root),
            "model": session.log.history.model,
            "mode": mode,
            "tools": session.tools,
            "commands": session.commands,
            "seq": session.log.seq,
        }

    def _loaded(self, id: str) -> "Session":
        if not (session := self._sessions.loaded(id)):
            raise PillionError(f"session {id} is not open. Its workspace may have been closed.")
        return session

    async def _prompt(self, params: _Prompt) -> Json:
        if not self._attached or self._attached[0] is not self._loaded(params.id):
            raise PillionError(f"open session {params.id} on this connection before you prompt it.")
        return {"seq": self._attached[0].prompt(self._attached[1], params.text, params.key)}

    async def _events(self, params: _Events) -> Json:
        while (session := self._loaded(params.id)).log.seq <= params.after and session.log.revision == params.seen:
            await session.log.news()
        return {"events": session.log.after(params.after), "live": session.live()}

    async def _answer(self, params: _Answer) -> None:
        self._loaded(params.id).answer(
            params.question, params.key, params.choice, params.text or "", params.answers or {}
        )

    async def _interrupt(self, params: _Session) -> None:
        await self._loaded(params.id).interrupt()

    async def _set(self, params: _Set) -> None:
        if params.mode not in (None, *Mode):
            raise PillionError(f"there is no mode {params.mode!r}. There are: {', '.join(Mode)}.")
        self._loaded(params.id).set(Mode(params.mode) if params.mode else None, params.model)

    async def _rewind(self, params: _Rewind) -> Json:
        return await self._loaded(params.id).rewind(params.to, files=params.files, conversation=params.conversation)

    async def _read(self, params: _Events) -> Json:
        row = self._sessions.find(self._root(), params.id)
        bodies = self._sessions.table.events(row.id, params.after, _PAGE)
        return {"id": row.id, "title": row.title, "events": [json.loads(body) for body in bodies]}

    async def _list(self, params: _List) -> list[Json]:
        return [
            {
                "id": row.id,
                "title": row.title,
                "state": self._sessions.state(row),
                "cwd": str(row.cwd),
                "updated": row.updated,
            }
            for row in self._sessions.table.latest(None if params.all else self._root())
        ]

    async def _delete(self, params: _Session) -> None:
        self._sessions.delete(self._sessions.find(self._root(), params.id))
