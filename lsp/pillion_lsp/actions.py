"""What the user can see and do over plain LSP: code actions, hovers, lenses and their commands."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any

from lsprotocol import types
from pydantic import Field, TypeAdapter
from pygls.lsp.server import LanguageServer

from pillion.errors import PillionError
from pillion.text.buffer import Span
from pillion.text.display import count
from pillion.workspace.answers import Answer, Choice
from pillion.workspace.document import Diagnostic, Document, Related, Selection, Severity, last_line
from pillion.workspace.notices import Notice
from pillion.workspace.placement import Placed, place
from pillion.workspace.review import State
from pillion.workspace.reviews import no_such_review
from pillion.workspace.workspace import Workspace
from pillion_lsp import hunks, messages, places
from pillion_lsp.checked import checked
from pillion_lsp.session import Session

_MOST_HUNKS_IN_A_MENU = 5
_Count = Annotated[int, Field(ge=0)]
_ANSWER = TypeAdapter(tuple[str, Choice, int | None, State | None])
_SEND = TypeAdapter(tuple[str, tuple[tuple[_Count, _Count], tuple[_Count, _Count]] | None, str | None])
_LOAD = TypeAdapter(tuple[str])


class Actions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._client = session.client

    def register(self, server: LanguageServer) -> None:
        @server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
        async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
            return await self._code_actions(params)

        @server.feature(types.TEXT_DOCUMENT_HOVER)
        async def hover(params: types.HoverParams) -> types.Hover | None:
            return await self._hover(params)

        @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
        async def code_lens(params: types.CodeLensParams) -> list[types.CodeLens]:
            return await self._lenses(params.text_document.uri)

        for name, run in {messages.ANSWER: self._answer, messages.SEND: self._send, messages.LOAD: self._load}.items():
            server.command(name)(self._told_if_refused(run))

    def _told_if_refused(self, run: Callable[[list[Any]], Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def command(*arguments: Any) -> None:
            try:
                await run(list(arguments))
            except PillionError as error:
                self._client.tell(Notice(str(error), warning=True))

        return command

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        if not (found := self._session.find(params.text_document.uri)):
            return []
        workspace, document = found
        workspace.documents.focus(document)
        span = places.to_span(document.buffer, params.range, self._client.habits.encoding)
        text = document.buffer.slice(span)
        self._keep_diagnostics(workspace, document, span, params.context)
        here = await _hunks_at(workspace, document, span[0][0], last_line(span))
        is_selection = len(text.replace("\r\n", "\n")) > 1
        if not here and not params.context.only and self._session.find(document.uri) == found:
            workspace.documents.select(Selection(document, span, text) if is_selection else None)
        commands = [
            command for one in here[:_MOST_HUNKS_IN_A_MENU] for command in hunks.hunk_commands(one.review, one.hunk)
        ]
        commands += hunks.review_commands(workspace.reviews.of(document.path))
        if (mirror := workspace.documents.mirror(document)) and mirror.ahead:
            commands.append(types.Command("Load changes from disk", messages.LOAD, arguments=[document.uri]))
        commands += _send_commands(workspace, document, span if is_selection else None)
        if params.context.only and types.CodeActionKind.QuickFix not in params.context.only:
            return []
        kinds = {messages.SEND: types.CodeActionKind.Refactor}
        return [
            types.CodeAction(command.title, kinds.get(command.command, types.CodeActionKind.QuickFix), command=command)
            for command in commands
        ]

    def _keep_diagnostics(
        self, workspace: Workspace, document: Document, span: Span, context: types.CodeActionContext
    ) -> None:
        found = [
            to_diagnostic(document, diagnostic, self._client.habits.encoding)
            for diagnostic in context.diagnostics
            if not hunks.is_ours(diagnostic)
        ]
        workspace.documents.note_diagnostics(document, document.in_utf16(span), found)

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        if not (found := self._session.find(params.text_document.uri)):
            return None
        here = await _hunks_at(*found, params.position.line, params.position.line)
        text = "\n\n".join(hunks.hover(one.review, one.hunk) for one in here)
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if here else None

    async def _lenses(self, uri: str) -> list[types.CodeLens]:
        if not (found := self._session.find(uri)):
            return []
        workspace, document = found
        return [
            types.CodeLens(types.Range(at := types.Position(one.lines(document)[0], 0), at), command)
            for one in await place(workspace.reviews, document)
            for command in hunks.hunk_commands(one.review, one.hunk)
        ]

    async def _answer(self, arguments: list[Any]) -> None:
        answer = Answer(*checked(_ANSWER, [*arguments, None, None][: max(4, len(arguments))]))
        for workspace in self._session.workspaces:
            if workspace.reviews.has(answer.review):
                await workspace.answers.give(answer)
                return
        raise no_such_review(answer.review)

    async def _send(self, arguments: list[Any]) -> None:
        uri, span, name = checked(_SEND, [*arguments, None, None][: max(3, len(arguments))])
        workspace, document = self._open(uri)
        agents = [agent for agent in workspace.agents if name in (None, agent.name)]
        if not agents:
            raise PillionError("No agent is connected: run `pillion claude`.")
        agent = max(agents, key=lambda agent: agent.active_at)
        await agent.mention(document, span)
        what = count(last_line(span) - span[0][0] + 1, "line") if span else "the file"
        self._client.tell(Notice(f"Sent {what} to {agent.name}."))

    async def _load(self, arguments: list[Any]) -> None:
        workspace, document = self._open(*checked(_LOAD, arguments))
        if mirror := workspace.documents.mirror(document):
            mirror.load_now()

    def _open(self, uri: str) -> tuple[Workspace, Document]:
        if not (found := self._session.find(uri)):
            raise PillionError(f"{uri} is not open in a workspace.")
        return found


def to_diagnostic(document: Document, diagnostic: types.Diagnostic, encoding: str) -> Diagnostic:
    related = tuple(
        Related(path, one.location.range.start.line, one.message)
        for one in diagnostic.related_information or ()
        if (path := places.to_path(one.location.uri))
    )
    return Diagnostic(
        document.in_utf16(places.to_span(document.buffer, diagnostic.range, encoding)),
        diagnostic.message,
        Severity(diagnostic.severity or Severity.ERROR),
        diagnostic.source,
        None if diagnostic.code is None else str(diagnostic.code),
        related,
    )


async def _hunks_at(workspace: Workspace, document: Document, first: int, last: int) -> list[Placed]:
    """An insertion can be reached from the lines on both sides of it."""
    return [
        one
        for one in await place(workspace.reviews, document)
        if one.lines(document)[0] <= last and first <= max(one.lines(document)[1], one.start)
    ]


def _send_commands(workspace: Workspace, document: Document, span: Span | None) -> Iterator[types.Command]:
    agents = sorted(workspace.agents, key=lambda agent: -agent.active_at)
    for name in [agent.name for agent in agents] if len(agents) > 1 else [None]:
        title = f"Send to agent {name}" if name else "Send to agent"
        yield types.Command(title, messages.SEND, arguments=[document.uri, span, name])
