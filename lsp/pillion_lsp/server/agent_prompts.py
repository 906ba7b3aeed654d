"""Turns of the built-in agent that start in an editor, and show there."""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lsprotocol import types

from pillion.errors import PillionError
from pillion.sessions.client import SessionClient
from pillion.sessions.host import Host
from pillion.sessions.options import Options
from pillion.tasks import Tasks
from pillion.text.content import well_formed
from pillion.text.display import printable
from pillion.workspace.caller import Caller
from pillion.workspace.notices import Notice
from pillion.workspace.workspace import Workspace
from pillion_lsp.protocol import messages
from pillion_lsp.server.client import Client

if TYPE_CHECKING:
    from pillion.sessions.session import Session

_MAX_OFFERED_COMMAND_LENGTH = 120


class AgentPrompts:
    """An editor has one conversation in each workspace. It is an ordinary session, which a terminal can join."""

    def __init__(self, host: Host, client: Client, caller: Caller, tasks: Tasks) -> None:
        self._host = host
        self._client = client
        self._caller = caller
        self._session_client = SessionClient(Options(), caller.environment)
        self._tasks = tasks
        self._ids: dict[Workspace, str] = {}
        self._followed: dict[Workspace, Session] = {}

    def ask(self, workspace: Workspace, text: str) -> str:
        if session := self._followed.get(workspace):
            session.prompt(self._session_client, text, str(uuid.uuid4()))
            return session.id
        sessions = self._host.sessions
        row = sessions.table.get(self._ids.get(workspace, "")) or sessions.create(workspace.root, workspace.root)
        session, _ = sessions.attach(row, self._caller, self._session_client)
        try:
            cursor = session.prompt(self._session_client, text, str(uuid.uuid4()))
        except PillionError:
            sessions.detach(session, self._session_client)
            raise
        self._ids[workspace], self._followed[workspace] = session.id, session
        following = self._tasks.start(self._follow(session, cursor))
        following.add_done_callback(lambda _: sessions.detach(self._followed.pop(workspace), self._session_client))
        return session.id

    def commands(self, workspace: Workspace) -> Iterator[types.Command]:
        """Answers to the permission questions that a menu can show in full."""
        if session := self._followed.get(workspace):
            for id in session.log.history.open_questions:
                if what := _offerable(session.log.history.questions[id]):
                    for verb, choice in (("Allow", "yes"), ("Refuse", "no")):
                        yield types.Command(
                            f"{verb} {what}", messages.REPLY_COMMAND, arguments=[session.id, id, choice]
                        )

    def reply(self, session_id: str, question: str, choice: str) -> None:
        if not (session := next((one for one in self._followed.values() if one.id == session_id), None)):
            raise PillionError("that turn has ended.")
        session.answer(question, str(uuid.uuid4()), choice, "", {})

    async def _follow(self, session: "Session", cursor: int) -> None:
        token = await self._begin_progress()
        self._show(session, token, "running", "working")
        try:
            while self._host.sessions.loaded(session.id) is session:
                if not (events := session.log.after(cursor)):
                    await session.log.wait_for_change()
                for event in events:
                    cursor = event["seq"]
                    if shown := _describe(event, session.id):
                        self._show(session, token, *shown)
                if cursor == session.log.seq and not session.log.history.is_busy:
                    return
            self._show(session, token, "failed", "The workspace was closed.")
        finally:
            if token:
                self._client.notify(types.PROGRESS, types.ProgressParams(token, types.WorkDoneProgressEnd()))

    async def _begin_progress(self) -> str | None:
        if self._client.habits.has_plugin or not self._client.habits.shows_progress:
            return None
        if token := await self._client.progress_token():
            self._client.notify(types.PROGRESS, types.ProgressParams(token, types.WorkDoneProgressBegin("Pillion")))
        return token

    def _show(self, session: "Session", token: str | None, state: str, text: str) -> None:
        if self._client.habits.has_plugin:
            self._client.notify(messages.TURN, {"session": session.id, "state": state, "text": well_formed(text)})
        elif state != "running" or text == "working":
            self._client.tell(Notice("Pillion is working." if state == "running" else text, warning=state != "done"))
        if token and state in ("running", "waiting"):
            self._client.notify(types.PROGRESS, types.ProgressParams(token, types.WorkDoneProgressReport(message=text)))


def _offerable(question: dict[str, Any]) -> str | None:
    what = printable(f"{question['tool']}: {question['subject']}") if question["kind"] == "permission" else None
    return what if what and len(what) <= _MAX_OFFERED_COMMAND_LENGTH else None


def _describe(event: dict[str, Any], session_id: str) -> tuple[str, str] | None:
    """The turn's state after an event, and what to say about it."""
    match event:
        case {"type": "tool_start"}:
            return "running", printable(f"{event['name']} {event['subject']}"[:60])
        case {"type": "retry"}:
            return "running", f"trying again in {event['delay']:.0f} s"
        case {"type": "answer"}:
            return "running", "going on"
        case {"type": "question", "kind": "review"}:
            return "running", "waits for your review"
        case {"type": "question"} if what := _offerable(event):
            return "waiting", f"Answer in a code action: may Pillion use {what}"
        case {"type": "question"}:
            return "waiting", f"Pillion has a question: pillion attach {session_id[:8]}"
        case {"type": "turn_end", "outcome": "done"}:
            return "done", event["text"] or "Done."
        case {"type": "turn_end"}:
            return "failed", event["text"] if event["outcome"] == "error" else f"The turn ended: {event['outcome']}."
    return None
