"""The session protocol, for one client's connection. docs/reference/session-protocol.md describes it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationError

from pillion.errors import PillionError, describe_invalid
from pillion.policy.calls import Mode
from pillion.policy.paths.identity import real_path
from pillion.rpc import Method, Params
from pillion.service.handlers.long_poll import any_of
from pillion.service.handlers.reports import Json
from pillion.sessions.client import SessionClient
from pillion.sessions.host import Host
from pillion.sessions.options import Options
from pillion.store.sessions import SessionRow
from pillion.text.content import well_formed
from pillion.workspace.caller import Caller

if TYPE_CHECKING:
    from pillion.sessions.history import Event
    from pillion.sessions.registry import Sessions
    from pillion.sessions.session import Session

_PAGE = 500
_LAST_SEQ = 2**62


class Opening(Params):
    environment: dict[str, str] | None = None
    options: dict[str, Any] = {}  # noqa: RUF012
    resume: str | None = None
    latest: bool = False
    id: str | None = None
    cwd: str | None = None
    fork: bool = False
    lazily: bool = False


class _Session(Params):
    id: str


class _Prompt(_Session):
    text: str
    key: str


class Following(_Session):
    after: int = Field(0, ge=0, le=_LAST_SEQ)
    seen: int | None = None


class Reading(_Session):
    after: int = Field(0, ge=0, le=_LAST_SEQ)
    before: int | None = Field(None, ge=1, le=_LAST_SEQ)
    count: int = Field(_PAGE, ge=1, le=_PAGE)


class _Answer(_Session):
    question: str
    key: str
    choice: str
    text: str | None = None
    answers: dict[str, str] | None = None


class Setting(_Session):
    mode: str | None = None
    model: str | None = None


class _Rewind(_Session):
    to: int
    files: bool
    conversation: bool


class _List(Params):
    all: bool = False


def session_report(sessions: "Sessions", row: SessionRow) -> Json:
    return {
        "id": row.id,
        "title": row.title,
        "state": sessions.state(row),
        "cwd": str(row.cwd),
        "root": str(row.root),
        "updated": row.updated,
    }


class SessionHandlers:
    """A client on another machine has a `remote_name`. It is in no one workspace, and its link may drop at any time."""

    def __init__(
        self, host: Host, caller: Caller, root: Callable[[Path], Path], remote_name: str | None = None
    ) -> None:
        self._host = host
        self._caller = caller
        self._root = root
        self._remote_name = remote_name
        self._is_lazy = bool(remote_name)
        self._attached: tuple[Session, SessionClient] | None = None
        self.methods: dict[str, Method[Any]] = {
            "sessions/open": Method(Opening, self.open),
            "sessions/prompt": Method(_Prompt, self._prompt),
            "sessions/events": Method(Following, self.events),
            "sessions/answer": Method(_Answer, self._answer),
            "sessions/interrupt": Method(_Session, self._interrupt),
            "sessions/set": Method(Setting, self.set),
            "sessions/rewind": Method(_Rewind, self._rewind),
            "sessions/read": Method(Reading, self.read),
            "sessions/list": Method(_List, self._list),
            "sessions/delete": Method(_Session, self._delete),
        }

    @property
    def _sessions(self) -> "Sessions":
        return self._host.sessions

    @property
    def _here(self) -> Path | None:
        return None if self._remote_name else self._root(self._caller.cwd)

    def close(self) -> None:
        if self._attached:
            self._sessions.detach(*self._attached)
        self._attached = None

    def stored(self, id: str) -> SessionRow:
        if not (row := self._sessions.table.get(id := well_formed(id))):
            raise PillionError(f"there is no session {id}. It may have been deleted.")
        return row

    def _row(self, params: Opening) -> SessionRow:
        table, row = self._sessions.table, None
        if params.resume is not None:
            row = self._sessions.find(self._here, params.resume)
        elif params.latest and not (row := next((one for one in table.latest(self._here) if one.title), None)):
            raise PillionError(f"there is no earlier session in {self._here or 'any workspace'}.")
        elif self._remote_name and params.id and (made := table.get(well_formed(params.id))):
            return made  # The reply was lost, so it asks again.
        if row and not params.fork:
            if params.id:
                raise PillionError("--session-id names a new session, so it needs --fork-session here.")
            return row
        self._sessions.prune()
        cwd = real_path(self._caller.cwd / (params.cwd or "."))
        return self._sessions.create(self._root(cwd), cwd, params.id, row)

    def _join(self, row: SessionRow, options: Options, environment: dict[str, str] | None) -> tuple["Session", Mode]:
        if environment is None:
            session, client = self._sessions.attach_borrowing(row, options, self._remote_name)
            mode = options.mode or session.log.history.mode
        else:
            client = SessionClient(options, environment, self._remote_name)
            session, mode = self._sessions.attach(row, self._caller, client)
        self.close()
        self._attached = (session, client)
        return session, mode

    async def open(self, params: Opening) -> dict[str, Any]:
        try:
            options = Options.model_validate(params.options)
        except ValidationError as error:
            raise PillionError(f"invalid options: {describe_invalid(error)}") from None
        row = self._row(params)
        self._is_lazy = params.lazily or bool(self._remote_name)
        if params.lazily and self._is_at_rest(row):
            self.close()  # Loading reads the whole log, and catching up must cost only what was missed.
            if params.environment is not None:
                self._sessions.lend(row, params.environment)
            return self.describe(row)
        session, mode = self._join(row, options, params.environment)
        await session.prepare()
        described = self.describe(row) | {"title": session.title, "mode": mode}
        return described | {"tools": session.tools, "commands": session.commands}

    def _is_at_rest(self, row: SessionRow) -> bool:
        is_busy = any(one.is_busy for one in (row, *self._sessions.table.children(row.id)))
        return bool(row.title) and not is_busy and not self._sessions.loaded(row.id)

    def describe(self, row: SessionRow) -> dict[str, Any]:
        """What can be said of a session without loading it."""
        known = {"id": row.id, "title": row.title, "cwd": str(row.cwd), "root": str(row.root), "parent": row.parent}
        if not (session := self._sessions.loaded(row.id)):
            return known | {"seq": self._sessions.table.last_seq(row.id), "questions": self._left_open(row)}
        history = session.log.history
        questions = [history.questions[id] for id in history.open_questions]
        return known | {"seq": session.log.seq, "questions": questions, "model": history.model, "mode": history.mode}

    def _left_open(self, row: SessionRow) -> "list[Event]":
        """The questions at the end of a turn that a restart cut short."""
        start = max(self._sessions.table.last_seq(row.id) - _PAGE, 0)
        events = self._page(row.id, start, _PAGE) if row.is_busy else []
        answered = {event["question"] for event in events if event["type"] == "answer"}
        return [event for event in events if event["type"] == "question" and event["id"] not in answered]

    def _loaded(self, id: str) -> "Session":
        if not (session := self._sessions.loaded(id)):
            raise PillionError(f"session {id} is not open. Its workspace may have been closed.")
        return session

    def _acted_on(self, id: str) -> "Session":
        if self._remote_name and not (self._attached and self._attached[0] is self._sessions.loaded(id)):
            self._join(self.stored(id), Options(), None)
        return self._loaded(id)

    async def _prompt(self, params: _Prompt) -> Json:
        session = self._acted_on(params.id)
        if not self._attached or self._attached[0] is not session:
            raise PillionError(f"open session {params.id} on this connection before you prompt it.")
        return {"seq": session.prompt(self._attached[1], params.text, params.key)}

    async def events(self, params: Following) -> dict[str, Any]:
        while True:
            if self._is_lazy and not self._sessions.loaded(params.id):
                row = self.stored(params.id)
                if (events := self._page(params.id, params.after, _PAGE)) or params.seen != 0:
                    live: Json = {"revision": 0, "state": self._sessions.state(row), "text": "", "selection": None}
                    return {"events": events, "live": live | {"questions": [one["id"] for one in self._left_open(row)]}}
                await any_of([self._host.stored])
            elif (session := self._loaded(params.id)).log.seq > params.after or session.log.revision != params.seen:
                return {"events": session.log.after(params.after), "live": session.live()}
            else:
                await session.log.wait_for_change()

    def _page(self, id: str, after: int, count: int) -> "list[Event]":
        return [json.loads(body) for body in self._sessions.table.events(id, after, count)]

    async def _answer(self, params: _Answer) -> None:
        self._acted_on(params.id).answer(
            params.question, params.key, params.choice, params.text or "", params.answers or {}, self._remote_name
        )

    async def _interrupt(self, params: _Session) -> None:
        await self._acted_on(params.id).interrupt()

    async def set(self, params: Setting) -> None:
        if params.mode not in (None, *Mode):
            raise PillionError(f"there is no mode {params.mode!r}. There are: {', '.join(Mode)}.")
        self._acted_on(params.id).set(Mode(params.mode) if params.mode else None, params.model)

    async def _rewind(self, params: _Rewind) -> Json:
        return await self._acted_on(params.id).rewind(params.to, files=params.files, conversation=params.conversation)

    async def read(self, params: Reading) -> dict[str, Any]:
        row, after, count = self._sessions.find(self._here, params.id), params.after, params.count
        if params.before is not None:
            last = min(params.before - 1, self._sessions.table.last_seq(row.id))
            after = max(after, last - count)
            count = max(last - after, 0)
        return {"id": row.id, "title": row.title, "events": self._page(row.id, after, count)}

    async def _list(self, params: _List) -> list[Json]:
        rows = self._sessions.table.latest(None if params.all else self._here)
        return [session_report(self._sessions, row) for row in rows]

    async def _delete(self, params: _Session) -> None:
        self._sessions.delete(self._sessions.find(self._here, params.id))
