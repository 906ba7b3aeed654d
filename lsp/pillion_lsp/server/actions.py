"""What the user can see and do over plain LSP: code actions, hovers, lenses and their commands."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from lsprotocol import types
from pydantic import NonNegativeInt
from pygls.lsp.server import LanguageServer

from pillion.errors import PillionError
from pillion.text.buffer import Span, last_line
from pillion.text.display import count, printable
from pillion.workspace.buffers.document import Document, Selection
from pillion.workspace.diagnostics.model import Diagnostic
from pillion.workspace.notices import Notice
from pillion.workspace.review.answers import Answer, Choice
from pillion.workspace.review.model import State
from pillion.workspace.review.placement import PlacedHunk, place
from pillion.workspace.workspace import Workspace
from pillion_lsp.protocol import convert, messages
from pillion_lsp.protocol.diagnostics import from_typed
from pillion_lsp.protocol.validation import validate
from pillion_lsp.server import hunks
from pillion_lsp.server.publisher import hunks_to_draw
from pillion_lsp.server.session import Session

_MAX_HUNKS_IN_A_MENU = 5
_MAX_FIXES_IN_A_MENU = 3
_LINES_AROUND = 30
_Point = tuple[NonNegativeInt, NonNegativeInt]
_AnswerArguments: Any = tuple[str, Choice, int | None, State | None]
_SendArguments: Any = tuple[str, tuple[_Point, _Point] | None, str | None]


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

        for name, run in {
            messages.ANSWER_COMMAND: self._answer,
            messages.SEND_COMMAND: self._send,
            messages.LOAD_COMMAND: self._load,
            messages.FIX_COMMAND: self._fix,
            messages.REPLY_COMMAND: self._reply,
        }.items():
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
        span = convert.clamped(document.buffer, convert.unclamped(params.range), self._client.habits.encoding)
        text = document.buffer.slice(span)
        selection = Selection(document, span, text) if len(text.replace("\r\n", "\n")) > 1 else None
        is_plain, revision = not self._client.habits.has_plugin, document.buffer.revision
        seen = from_typed(params.context.diagnostics, document.buffer, self._client.habits.encoding)
        if is_plain:
            document.reported.glimpse(document.in_utf16(span), seen, document.version)
        here = await _hunks_at(workspace, document, span[0][0], last_line(span))
        is_current = self._session.find(document.uri) == found and document.buffer.revision == revision
        if is_plain and is_current and not here and not params.context.only:
            workspace.documents.select(selection)
        commands = [
            command for one in here[:_MAX_HUNKS_IN_A_MENU] for command in hunks.hunk_commands(one.review, one.hunk)
        ]
        if is_plain or here:
            commands += hunks.review_commands(workspace.reviews.of(document.path))
        if (mirror := workspace.documents.mirror(document)) and mirror.is_stalled:
            commands.append(types.Command("Load changes from disk", messages.LOAD_COMMAND, arguments=[document.uri]))
        commands += self._session.asking.commands(workspace)
        commands += _fix_commands(workspace, document, span, seen)
        if is_plain:
            commands += _send_commands(workspace, document, span if selection else None)
        kinds = {messages.SEND_COMMAND: types.CodeActionKind.Refactor}
        actions = [
            types.CodeAction(command.title, kinds.get(command.command, types.CodeActionKind.QuickFix), command=command)
            for command in commands
        ]
        return [action for action in actions if not params.context.only or action.kind in params.context.only]

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        if self._client.habits.has_plugin or not (found := self._session.find(params.text_document.uri)):
            return None
        here = await _hunks_at(*found, params.position.line, params.position.line)
        text = "\n\n".join(hunks.hover(one.review, one.hunk) for one in here)
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if here else None

    async def _lenses(self, uri: str) -> list[types.CodeLens]:
        if self._client.habits.has_plugin or not (found := self._session.find(uri)):
            return []
        workspace, document = found
        return [
            types.CodeLens(types.Range(at := types.Position(one.lines(document)[0], 0), at), command)
            for one in await hunks_to_draw(workspace, document.path, document)
            for command in hunks.hunk_commands(one.review, one.hunk)
        ]

    async def _answer(self, arguments: list[Any]) -> None:
        answer = Answer(*validate(_AnswerArguments, [*arguments, None, None][: max(4, len(arguments))]))
        await self._session.holder(answer.review).answers.give(answer)

    async def _send(self, arguments: list[Any]) -> None:
        uri, span, name = validate(_SendArguments, [*arguments, None, None][: max(3, len(arguments))])
        workspace, document = self._session.require(uri)
        agent = workspace.agent_named(name)
        await agent.mention(document, span)
        what = count(last_line(span) - span[0][0] + 1, "line") if span else "the file"
        self._client.tell(Notice(f"Sent {what} to {agent.name}."))

    async def _fix(self, arguments: list[Any]) -> None:
        uri, line, problem = validate(tuple[str, int, str], arguments)
        workspace, document = self._session.require(uri)
        if document.path is None or (denial := document.denial(workspace.judge())):
            raise PillionError(
                f"this file is withheld: {denial.reason if document.path and denial else 'it has no name'}."
            )
        place = f'@"{document.path}"#L{max(line - _LINES_AROUND, 0) + 1}-{line + _LINES_AROUND + 1}'
        self._session.asking.ask(workspace, f"Fix this problem on line {line + 1} of {place}\n\n{problem}")

    async def _reply(self, arguments: list[Any]) -> None:
        self._session.asking.reply(*validate(tuple[str, str, str], arguments))

    async def _load(self, arguments: list[Any]) -> None:
        workspace, document = self._session.require(*validate(tuple[str], arguments))
        if mirror := workspace.documents.mirror(document):
            mirror.load_now()


async def _hunks_at(workspace: Workspace, document: Document, first: int, last: int) -> list[PlacedHunk]:
    """An insertion can be reached from the lines on both sides of it."""
    return [
        one
        for one in await place(workspace.reviews, document)
        if one.lines(document)[0] <= last and first <= max(one.lines(document)[1], one.start)
    ]


def _fix_commands(
    workspace: Workspace, document: Document, span: Span, seen: list[Diagnostic]
) -> Iterator[types.Command]:
    """Neovim passes no other server's diagnostics, so those that the daemon knows of count too."""
    is_allowed = document.path and not seen and not document.withheld(workspace.judge())
    known = workspace.diagnostics.of(document.path).batch.items if document.path and is_allowed else ()
    here = [item for item in known if item.span[0][0] <= last_line(span) and span[0][0] <= last_line(item.span)]
    for item in (seen or here)[:_MAX_FIXES_IN_A_MENU]:
        problem = f"{item.source}: {item.message}" if item.source else item.message
        title = f"Fix with Pillion: {printable(item.message.partition(chr(10))[0][:60])}"
        yield types.Command(title, messages.FIX_COMMAND, arguments=[document.uri, item.span[0][0], problem])


def _send_commands(workspace: Workspace, document: Document, span: Span | None) -> Iterator[types.Command]:
    agents = sorted(workspace.agents, key=lambda agent: -agent.active_at)
    for name in [agent.name for agent in agents] if len(agents) > 1 else [None]:
        title = f"Send to agent {name}" if name else "Send to agent"
        yield types.Command(title, messages.SEND_COMMAND, arguments=[document.uri, span, name])
