"""Prompts that the user sends to the built-in agent from an editor, and the progress of their turns.

The editor is a session client like any other: it attaches a `SessionClient` through the registry, acts through the
`Session`, and follows the log. It knows nothing of the backend, and stays attached only while a turn is open.
"""

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from lsprotocol import types

from pillion.errors import PillionError
from pillion.protocol.events import Event, QuestionEvent
from pillion.protocol.plugins import PluginTurn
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
_TurnState = Literal["running", "waiting", "done", "failed"]


class AgentPrompts:
    """One editor's conversations. It has one in each workspace: an ordinary session, which a terminal can join."""

    def __init__(self, host: Host, client: Client, caller: Caller, tasks: Tasks) -> None:
        self._host = host
        self._client = client
        self._caller = caller
        self._session_client = SessionClient(Options(), caller.environment)
        self._tasks = tasks
        self._session_ids: dict[Workspace, str] = {}
        self._followed: dict[Workspace, Session] = {}

    def ask(self, workspace: Workspace, text: str) -> str:
        """Send a prompt, and return the id of its session."""
        if session := self._followed.get(workspace):
            session.prompt(self._session_client, text, str(uuid.uuid4()))
            return session.id
        sessions = self._host.sessions
        row = sessions.table.get(self._session_ids.get(workspace, "")) or sessions.create(
            workspace.root, workspace.root
        )
        session, _ = sessions.attach(row, self._caller, self._session_client)
        try:
            cursor = session.prompt(self._session_client, text, str(uuid.uuid4()))
        except PillionError:
            sessions.detach(session, self._session_client)
            raise
        self._session_ids[workspace] = session.id
        self._followed[workspace] = session
        following = self._tasks.start(self._follow(session, cursor))
        following.add_done_callback(lambda _: sessions.detach(self._followed.pop(workspace), self._session_client))
        return session.id

    def commands(self, workspace: Workspace) -> Iterator[types.Command]:
        """The code actions that answer open permission questions."""
        session = self._followed.get(workspace)
        if not session:
            return
        history = session.log.history
        for id in history.open_questions:
            if label := _menu_label(history.questions[id]):
                yield types.Command(f"Allow {label}", messages.REPLY_COMMAND, arguments=[session.id, id, "yes"])
                yield types.Command(f"Refuse {label}", messages.REPLY_COMMAND, arguments=[session.id, id, "no"])

    def reply(self, session_id: str, question: str, choice: str) -> None:
        for session in self._followed.values():
            if session.id == session_id:
                session.answer(question, str(uuid.uuid4()), choice, "", {})
                return
        raise PillionError("that turn has ended.")

    async def _follow(self, session: "Session", cursor: int) -> None:
        """Show the events after the seq `cursor`, until the session is idle or has been unloaded."""
        token = await self._begin_progress()
        self._show(session, token, "running", "working")
        try:
            while self._host.sessions.loaded(session.id) is session:
                events = session.log.after(cursor)
                if not events:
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
        if self._client.capabilities.has_plugin or not self._client.capabilities.shows_progress:
            return None
        if token := await self._client.progress_token():
            self._client.notify(types.PROGRESS, types.ProgressParams(token, types.WorkDoneProgressBegin("Pillion")))
        return token

    def _show(self, session: "Session", token: str | None, state: _TurnState, text: str) -> None:
        if self._client.capabilities.has_plugin:
            turn: PluginTurn = {"session": session.id, "state": state, "text": well_formed(text)}
            self._client.notify(messages.TURN, turn)
        elif state != "running":
            self._client.tell(Notice(text, warning=state != "done"))
        elif text == "working":  # Without a plugin, only the start of a turn gets a message, and not each step.
            self._client.tell(Notice("Pillion is working.", warning=True))
        if token and state in ("running", "waiting"):
            self._client.notify(types.PROGRESS, types.ProgressParams(token, types.WorkDoneProgressReport(message=text)))


def _menu_label(question: QuestionEvent) -> str | None:
    """The call that a permission question is about, if a menu can show it in full."""
    if question["kind"] != "permission":
        return None
    label = printable(f"{question['tool']}: {question['subject']}")
    return label if len(label) <= _MAX_OFFERED_COMMAND_LENGTH else None


def _describe(event: Event, session_id: str) -> tuple[_TurnState, str] | None:
    """The turn's state after an event, and what to say about it."""
    if event["type"] == "tool_start":
        return "running", printable(f"{event['name']} {event['subject']}"[:60])
    if event["type"] == "retry":
        return "running", f"trying again in {event['delay']:.0f} s"
    if event["type"] == "answer":
        return "running", "going on"
    if event["type"] == "question":
        if event["kind"] == "review":
            return "running", "waits for your review"
        if label := _menu_label(event):
            return "waiting", f"Answer in a code action: may Pillion use {label}"
        return "waiting", f"Pillion has a question: pillion attach {session_id[:8]}"
    if event["type"] == "turn_end":
        if event["outcome"] == "done":
            return "done", event["text"] or "Done."
        if event["outcome"] == "error":
            return "failed", event["text"]
        return "failed", f"The turn ended: {event['outcome']}."
    return None
